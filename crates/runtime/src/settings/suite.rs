//! The task files of a suite, which may come from anyone.

use std::io;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_core::settings::{Settings, Tag};
use donegate_workspace::GitAddress;
use serde_json::{Value, json};

use super::error::{ErrorKind, Place, SettingsError};
use super::layer::{self, Layer};
use super::repo::{self, REPO_FILE};
use super::stack::{Stack, Trust};
use super::trust::{self, Grant, grants};
use super::{Sources, locate};

/// One task file, checked on its own.
#[derive(Clone, Debug)]
pub struct TaskFile {
    pub path: PathBuf,
    pub content: Digest,
    pub repo: PathBuf,
    pub hidden: Option<PathBuf>,
    pub tags: Vec<Tag>,
}

/// The `*.toml` in a folder, sorted, under the folder's canonical path.
pub fn task_files(folder: &Path) -> Result<Vec<PathBuf>, SettingsError> {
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
    /// For a task of a suite. One that names no repository is about the project around it.
    #[must_use]
    pub fn for_suite_task(&self, path: &Path) -> Self {
        let cwd = path.parent().unwrap_or(path).into();
        Self { cwd, task: Some(path.into()), task_is_in_suite: true, repo: None, ..self.clone() }
    }

    /// What any task may name, and then the rest.
    pub(super) fn suite_layers(&self, path: &Path) -> Result<[(Layer, Trust); 2], SettingsError> {
        let content = layer::read(path)?;
        let (named, rest) = self.split(path, &content)?;
        let trusted = trust::is_trusted(&self.home, path, Digest::of(&content));
        Ok([
            (named, Trust::Trusted),
            (rest, if trusted { Trust::Trusted } else { Trust::Untrusted }),
        ])
    }

    fn split(&self, path: &Path, content: &[u8]) -> Result<(Layer, Layer), SettingsError> {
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
    pub fn read(sources: &Sources, path: &Path) -> Result<Self, SettingsError> {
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

/// A task file as it was read once, so that what is shown is what is trusted.
#[derive(Debug)]
pub struct TaskReview {
    pub file: PathBuf,
    pub grants: Vec<Grant>,
    content: Digest,
}

impl TaskReview {
    /// Of every task in the folder. None if it is no suite, as when its `*.toml` are manifests.
    pub fn of_suite(sources: &Sources, folder: &Path) -> Result<Vec<Self>, SettingsError> {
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
            Ok(Self { file, grants, content: Digest::of(content) })
        };
        files.into_iter().map(review).collect()
    }

    pub fn is_trusted(&self, home: &Path) -> bool {
        trust::is_trusted(home, &self.file, self.content)
    }

    pub fn trust(&self, home: &Path) -> Result<(), SettingsError> {
        trust::record(home, &self.file, self.content, None)
    }

    /// Forgets every version of the file.
    pub fn revoke(&self, home: &Path) -> Result<(), SettingsError> {
        trust::forget(home, &self.file)
    }
}
