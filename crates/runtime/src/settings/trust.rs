//! The record of the repository files that the user has trusted, by location and content.

use std::io;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use serde_json::Value;

use super::checks::{finish, models_in_use};
use super::error::{ErrorKind, Key, Place, Result, SettingsError};
use super::layer::Layer;
use super::repo::{self, REPO_FILE};
use super::safe::unsafe_settings;
use super::schema::{Schema, strings, walk};
use super::stack::{Stack, Trust};
use super::{Sources, frozen, repo_layer};

/// A settings or task file, read once so that the user trusts exactly what they were shown.
#[derive(Debug)]
pub struct Review {
    pub file: PathBuf,
    /// What the file does only once it is trusted.
    pub grants: Vec<Grant>,
    /// Whether it has commands that run outside the sandbox, from a copy of the repository.
    pub freezes: bool,
    pub(super) content: Digest,
}

#[derive(Debug, PartialEq, serde::Serialize)]
pub struct Grant {
    pub line: Option<usize>,
    pub key: String,
    pub value: Value,
    /// Entries of earlier layers that the value takes away.
    pub drops: Vec<String>,
}

impl Review {
    /// Reads and checks the repository's file.
    pub fn of(sources: &Sources) -> Result<Self> {
        let repo = super::locate(sources)?;
        let file = repo.join(REPO_FILE);
        let advice = "does not exist. Run `donegate init` to write one";
        let absent = || Place::file(&file).error(ErrorKind::Missing, advice);
        let content = repo::read_file(&repo)?.ok_or_else(absent)?;
        let mut layer = repo_layer(sources, &repo, &content)?;
        let mut stack = Stack::on(&Default::default())?;
        sources.user_layer()?.iter().try_for_each(|user| stack.push(user, Trust::Trusted))?;
        let grants = grants(&mut layer, &stack.value);
        stack.push(&layer, Trust::Trusted)?;
        // Which models exist depends on the variables and the task of each run.
        for (key, _) in models_in_use(&mut stack.value) {
            remove(&mut stack.value, &key);
        }
        finish(stack, &sources.env)?;
        let freezes = frozen::is_needed(&mut layer);
        Ok(Self { file, grants, freezes, content: Digest::of(content) })
    }

    pub fn is_trusted(&self, home: &Path) -> bool {
        is_trusted(home, &self.file, self.content)
    }

    pub fn trust(&self, home: &Path) -> Result<()> {
        let repo = self.file.parent().filter(|_| self.freezes);
        let copy = repo.map(|repo| frozen::copy(home, repo, &versions(home, &self.file)));
        let copy = copy.transpose().map_err(|error| {
            let message = format!("cannot be copied for its commands to run from: {error}");
            Place::file(repo.unwrap_or(home)).error(ErrorKind::Unwritable, message)
        })?;
        record(home, &self.file, self.content, copy.as_deref())
    }

    /// Forgets every trusted version of the file.
    pub fn revoke(&self, home: &Path) -> Result<()> {
        forget(home, &self.file)
    }
}

fn remove(settings: &mut Value, key: &Key) {
    let Some((name, tables)) = key.0.split_last() else { return };
    let table = tables.iter().try_fold(settings, |value, name| value.get_mut(name));
    table.and_then(Value::as_object_mut).and_then(|table| table.remove(name));
}

pub(super) fn grants(layer: &mut Layer, earlier: &Value) -> Vec<Grant> {
    let mut found: Vec<(Key, Value, Vec<String>)> = Vec::new();
    for excess in unsafe_settings(layer, earlier) {
        leaves(excess.key, excess.value, &mut found);
    }
    let mut visit = |schema: Schema, key: &Key, value: &mut Value| {
        let replaces = schema.mark("x-safe") == "add" && !schema.has("x-adds-up");
        let before = key.0.iter().fold(earlier, |value, name| &value[name]);
        let dropped = strings(before).into_iter().filter(|entry| !strings(value).contains(entry));
        let drops: Vec<String> = dropped.filter(|_| replaces).map(Into::into).collect();
        let new_model = schema.has("x-model")
            && strings(value).iter().any(|name| earlier["models"][name].is_null());
        if new_model || !drops.is_empty() {
            found.push((key.clone(), value.clone(), drops));
        }
        Ok::<(), std::convert::Infallible>(())
    };
    let Ok(()) = walk(Schema::root(), &Key::default(), &mut layer.value, &mut visit);
    let grants = found.into_iter().map(|(key, value, drops)| {
        let line = if let Place::File { line, .. } = layer.places.of(&key) { line } else { None };
        Grant { line, key: key.to_string(), value, drops }
    });
    let mut grants: Vec<Grant> = grants.collect();
    grants.sort_by_key(|grant| grant.line);
    grants
}

fn leaves(key: Key, value: Value, found: &mut Vec<(Key, Value, Vec<String>)>) {
    match value {
        Value::Object(table) if !table.is_empty() => {
            table.into_iter().for_each(|(name, value)| leaves(key.child(name), value, found));
        }
        value => found.push((key, value, Vec::new())),
    }
}

/// This folder has a file for each trusted version, so that switching branches does not ask again.
/// Each is empty, or names the folder beside it that holds the frozen copy.
fn versions(home: &Path, file: &Path) -> PathBuf {
    home.join("trusted").join(Digest::of(file.as_os_str().as_encoded_bytes()).to_string())
}

pub(super) fn is_trusted(home: &Path, file: &Path, content: Digest) -> bool {
    versions(home, file).join(content.to_string()).is_file()
}

/// Says how far the repository's layer is trusted, and has its commands run from the trusted copy.
pub(super) fn apply(home: &Path, file: &Path, content: &[u8], layer: &mut Layer) -> Trust {
    let folder = versions(home, file);
    match std::fs::read_to_string(folder.join(Digest::of(content).to_string())) {
        Ok(_) if !frozen::is_needed(layer) => Trust::Trusted,
        Ok(copy) if !copy.is_empty() && folder.join(&copy).is_dir() => {
            frozen::run_from(layer, &folder.join(copy));
            Trust::Trusted
        }
        _ => Trust::Untrusted,
    }
}

pub(super) fn record(home: &Path, file: &Path, content: Digest, copy: Option<&str>) -> Result<()> {
    let folder = versions(home, file);
    let made =
        donegate_host::privacy::make_private(home).and_then(|()| std::fs::create_dir_all(&folder));
    made.and_then(|()| std::fs::write(folder.join(content.to_string()), copy.unwrap_or_default()))
        .map_err(|e| unwritable(home, &e))
}

/// Forgets every trusted version of the repository's file, and returns the file's path.
pub fn revoke_trust(sources: &Sources) -> Result<PathBuf> {
    let file = super::locate(sources)?.join(REPO_FILE);
    forget(&sources.home, &file).map(|()| file)
}

fn forget(home: &Path, file: &Path) -> Result<()> {
    match std::fs::remove_dir_all(versions(home, file)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(unwritable(home, &error)),
        _ => Ok(()),
    }
}

fn unwritable(home: &Path, error: &io::Error) -> SettingsError {
    let message = format!(
        "cannot record trust: {error}. Make the folder writable, or set DONEGATE_HOME to another"
    );
    Place::file(home).error(ErrorKind::Unwritable, message)
}
