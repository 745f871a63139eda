//! A task in the making, which no eval sees until it is whole.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use donegate_runtime::runs::RunError;
use donegate_runtime::settings::REPO_FILE;
use donegate_store::blobs::Blobs;
use donegate_workspace::{Base, Change, ChangeSet};
use serde_json::Value;

use super::{Destination, Halt, Made, Reason};
use crate::{ControlError, Result};

const LONGEST_NAME: usize = 100;

/// Its folder goes when it is dropped, unless it was kept.
pub(super) struct Draft {
    name: String,
    folder: PathBuf,
    /// Suites pass over a name that starts with a dot.
    pub(super) file: PathBuf,
    pub(super) made: Made,
    is_kept: bool,
    _lock: File,
}

impl Draft {
    pub(super) fn begin(to: &Destination, name: &str, origin: &str) -> Result<Self, Halt> {
        let is_plain = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
        let is_reserved = format!("{name}.toml").eq_ignore_ascii_case(REPO_FILE);
        let fits = (1..=LONGEST_NAME).contains(&name.len());
        if !fits || is_reserved || name.starts_with('.') || !name.chars().all(is_plain) {
            return Err(Reason::Unsupported.because(format!(
                "{name:?} cannot name a task. Use up to {LONGEST_NAME} letters, digits, `-` and `_`"
            )));
        }
        let failed = ControlError::file(&to.suite);
        let suite = fs::create_dir_all(&to.suite).and_then(|()| to.suite.canonicalize());
        let suite = suite.map_err(&failed)?;
        let (folder, file) = (suite.join(name), suite.join(format!(".{name}.toml")));
        let (done, was_cut_off) = (suite.join(format!("{name}.toml")), file.exists());
        if done.exists() || (folder.symlink_metadata().is_ok() && !was_cut_off) {
            return Err(Reason::AlreadyThere.because(name));
        }
        let lock = File::options().append(true).create(true).open(&file).map_err(&failed)?;
        match lock.try_lock() {
            Ok(()) if done.exists() => return Err(Reason::AlreadyThere.because(name)),
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                let holder = donegate_host::waiting::holder(&file);
                let holder = holder.as_deref().unwrap_or("this one");
                return Err(
                    Reason::AlreadyThere.because(format!("another process is making it: {holder}"))
                );
            }
            Err(TryLockError::Error(error)) => return Err(failed(error).into()),
        }
        drop(fs::remove_dir_all(&folder));
        let made = Made {
            name: name.into(),
            file: done.to_string_lossy().into(),
            origin: origin.into(),
            tags: to.tags_for(name),
            validated: false,
            notes: Vec::new(),
        };
        let draft = Self { name: name.into(), folder, file, made, is_kept: false, _lock: lock };
        fs::create_dir(&draft.folder).map_err(&failed)?;
        Ok(draft)
    }

    pub(super) fn repo(&self) -> PathBuf {
        self.folder.join("repo")
    }

    pub(super) fn hidden(&self) -> PathBuf {
        self.folder.join("hidden")
    }

    /// Writes the task's file. `settings` need not name its folders or tags.
    pub(super) fn write(&self, settings: &Value) -> Result<()> {
        let mut settings = settings.clone();
        settings["repo"] = format!("{}/repo", self.name).into();
        if self.hidden().is_dir() {
            settings["verify"]["hidden"] = format!("{}/hidden", self.name).into();
        }
        if !self.made.tags.is_empty() {
            settings["tags"] = serde_json::to_value(&self.made.tags)?;
        }
        let text = toml::to_string(&settings).map_err(ControlError::bug)?;
        let origin = donegate_core::text::one_line(&self.made.origin, 200);
        let written = fs::write(&self.file, format!("# From {origin}\n{text}"));
        written.map_err(ControlError::file(&self.file))
    }

    /// Only regular files, since the verifier would follow a link. Says whether there was one.
    pub(super) fn write_hidden(&self, blobs: &Blobs, files: &ChangeSet) -> Result<bool> {
        for (path, held) in files.changes() {
            if let Change::File { blob, executable } = held {
                let content = blobs.get(*blob).map_err(RunError::from)?;
                put(&self.hidden().join(path), &content, *executable)?;
            }
        }
        Ok(self.hidden().is_dir())
    }

    /// Keeps the change that the verifier has passed.
    pub(super) fn write_solution(&mut self, base: &Base, solution: &ChangeSet) -> Result<()> {
        let mut patch = Vec::new();
        base.diff(solution, &mut patch).map_err(RunError::from)?;
        self.made.validated = true;
        put(&self.folder.join("solution.patch"), &patch, false)
    }

    pub(super) fn keep(mut self) -> Result<Made> {
        let done = self.file.with_file_name(format!("{}.toml", self.name));
        fs::rename(&self.file, &done).map_err(ControlError::file(&done))?;
        self.is_kept = true;
        Ok(self.made.clone())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // While the file is there, the next try knows the folder for a draft's and removes it.
        if !self.is_kept && (fs::remove_dir_all(&self.folder).is_ok() || !self.folder.exists()) {
            drop(fs::remove_file(&self.file));
        }
    }
}

pub(super) fn put(path: &Path, content: &[u8], executable: bool) -> Result<()> {
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        fs::write(path, content)?;
        let mode = fs::metadata(path)?.permissions().mode();
        let mode = if executable { mode | (mode & 0o444) >> 2 } else { mode };
        fs::set_permissions(path, fs::Permissions::from_mode(mode))
    };
    write().map_err(ControlError::file(path))
}
