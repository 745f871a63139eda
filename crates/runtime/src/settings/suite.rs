//! The task files of a suite, which may come from anyone.

use std::io;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_core::settings::{Settings, Tag};
use donegate_workspace::GitAddress;
use serde_json::{Value, json};

use super::error::{ErrorKind, Place, Result};
use super::layer::{self, Layer};
use super::repo::{self, REPO_FILE};
use super::stack::{Stack, Trust};
use super::trust::{self, Review, grants};
use super::{Sources, locate};

/// One task file, validated without the other layers.
#[derive(Clone, Debug)]
pub struct TaskFile {
    pub path: PathBuf,
    pub content: Digest,
    pub repo: PathBuf,
    pub hidden: Option<PathBuf>,
    pub tags: Vec<Tag>,
}

/// The `*.toml` in a folder, sorted, under the folder's canonical path.
pub fn task_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let unreadable = |error: io::Error| {
        let message = format!("cannot be read as a suite: {error}. Name a folder of task files");
        Place::file(folder).error(ErrorKind::Unreadable, message)
    };
    let mut files = Vec::new();
    for entry in folder.canonicalize().and_then(std::fs::read_dir).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        // Editors and archivers leave files such as `._a.toml` and `.#a.toml`.
        if name.ends_with(".toml") && !name.starts_with('.') && name != REPO_FILE {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

impl Sources {
    /// The sources for a suite's task. One that names no repository uses the project around it.
    #[must_use]
    pub fn for_suite_task(&self, path: &Path) -> Self {
        let cwd = path.parent().unwrap_or(path).into();
        Self { cwd, task: Some(path.into()), task_is_in_suite: true, repo: None, ..self.clone() }
    }

    /// Two layers: `repo` and `verify.hidden`, which any task may set, and then its other keys.
    pub(super) fn suite_layers(&self, path: &Path) -> Result<[(Layer, Trust); 2]> {
        let content = layer::read(path)?;
        let (named, rest) = self.split(path, &content)?;
        let trusted = trust::is_trusted(&self.home, path, Digest::of(&content));
        Ok([
            (named, Trust::Trusted),
            (rest, if trusted { Trust::Trusted } else { Trust::Untrusted }),
        ])
    }

    fn split(&self, path: &Path, content: &[u8]) -> Result<(Layer, Layer)> {
        let mut rest = self.prepared(Layer::of_toml(path, content)?)?;
        let mut value = json!({});
        let take = |table: Option<&mut Value>, key| table?.as_object_mut()?.remove(key);
        // Fetching uses the user's credentials, and so needs their trust.
        let is_address = rest.value["repo"].as_str().is_some_and(GitAddress::is_meant);
        if let Some(repo) = take(Some(&mut rest.value).filter(|_| !is_address), "repo") {
            value["repo"] = repo;
        }
        if let Some(hidden) = take(rest.value.get_mut("verify"), "hidden") {
            value["verify"]["hidden"] = hidden;
        }
        Ok((Layer { value, places: rest.places.clone(), folder: rest.folder.clone() }, rest))
    }
}

impl TaskFile {
    pub fn read(sources: &Sources, path: &Path) -> Result<Self> {
        let sources = Sources { release: None, ..sources.for_suite_task(path) };
        let content = layer::read(path)?;
        let (named, rest) = sources.split(path, &content)?;
        let repo = locate(&sources)?;
        if named.value["repo"].is_null() && repo == sources.cwd && !repo::is_project_top(&repo) {
            let message = "names no repository, and lies in none. Set `repo`";
            return Err(Place::file(path).error(ErrorKind::Missing, message));
        }
        let mut stack = Stack::on(&Settings::default())?;
        [named, rest].iter().try_for_each(|layer| stack.push(layer, Trust::Trusted))?;
        let Settings { verify, tags, .. } = stack.settings()?;
        let (path, content) = (path.into(), Digest::of(content));
        Ok(Self { path, content, repo, hidden: verify.hidden, tags })
    }
}

impl Review {
    /// Reviews every task in the folder. Empty if it is no suite, as when its `*.toml` are
    /// manifests.
    pub fn of_suite(sources: &Sources, folder: &Path) -> Result<Vec<Self>> {
        let files = task_files(folder)?;
        let has_goal = |file: &PathBuf| {
            let layer = layer::read(file).and_then(|content| Layer::of_toml(file, &content));
            layer.is_ok_and(|layer| layer.value["goal"].is_string())
        };
        if !files.iter().any(has_goal) {
            return Ok(Vec::new());
        }
        let earlier = sources.stack_below_repo()?.value;
        let review = |file: PathBuf| {
            let content = layer::read(&file)?;
            let grants = grants(&mut sources.split(&file, &content)?.1, &earlier);
            Ok(Self { file, grants, freezes: false, content: Digest::of(content) })
        };
        files.into_iter().map(review).collect()
    }
}
