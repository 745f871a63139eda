//! A task that is being created. No eval sees it until it is complete.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use donegate_runtime::runs::RunError;
use donegate_runtime::settings::REPO_FILE;
use donegate_store::blobs::Blobs;
use donegate_workspace::{Base, Change, ChangeSet};
use serde_json::Value;

use super::{Destination, NewTask, Reason, TaskResult};
use crate::{ControlError, Result};

const LONGEST_NAME: usize = 100;

/// Its folder goes when it is dropped, unless it was kept.
pub(super) struct Draft<'a> {
    pub(super) to: &'a Destination<'a>,
    folder: PathBuf,
    /// This name starts with a dot, so that suites skip the file.
    pub(super) file: PathBuf,
    pub(super) made: NewTask,
    is_kept: bool,
    _lock: File,
}

impl<'a> Draft<'a> {
    pub(super) fn begin(to: &'a Destination<'a>, name: &str, origin: &str) -> TaskResult<Self> {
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
                let why = format!("another process is making it: {holder}");
                return Err(Reason::AlreadyThere.because(why));
            }
            Err(TryLockError::Error(error)) => return Err(failed(error).into()),
        }
        drop(fs::remove_dir_all(&folder));
        let made = NewTask {
            name: name.into(),
            file: done.to_string_lossy().into(),
            origin: origin.into(),
            tags: to.tags_for(name),
            validated: false,
            notes: Vec::new(),
        };
        let draft = Self { to, folder, file, made, is_kept: false, _lock: lock };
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
        settings["repo"] = format!("{}/repo", self.made.name).into();
        if self.hidden().is_dir() {
            settings["verify"]["hidden"] = format!("{}/hidden", self.made.name).into();
        }
        if !self.made.tags.is_empty() {
            settings["tags"] = serde_json::to_value(&self.made.tags)?;
        }
        let text = toml::to_string(&settings).map_err(ControlError::bug)?;
        let origin = donegate_core::text::one_line(&self.made.origin, 200);
        let written = fs::write(&self.file, format!("# From {origin}\n{text}"));
        written.map_err(ControlError::file(&self.file))
    }

    /// Writes only regular files, since the verifier would follow a link. Returns whether it wrote
    /// any.
    pub(super) fn write_hidden(&self, blobs: &Blobs, files: &ChangeSet) -> Result<bool> {
        for (path, held) in files.changes() {
            if let Change::File { blob, executable } = held {
                let content = blobs.get(*blob)?;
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

    pub(super) fn keep(mut self) -> Result<NewTask> {
        let done = self.file.with_file_name(format!("{}.toml", self.made.name));
        fs::rename(&self.file, &done).map_err(ControlError::file(&done))?;
        self.is_kept = true;
        Ok(self.made.clone())
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        // Remove the file last: it tells the next try that the folder is a draft's, and may be
        // removed.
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
