//! The files that an action's commands receive: its arguments, and a copy of the run's tree.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use donegate_core::run::Action;
use donegate_workspace::remove;

use crate::execution::ActionContext;

/// The same paths for every step of an action, so that a preview may print them.
#[derive(Clone)]
pub(super) struct ActionFiles {
    folder: PathBuf,
}

impl ActionFiles {
    pub(super) fn of(home: &Path, action: &Action) -> Self {
        Self { folder: home.join("actions").join(&action.key) }
    }

    pub(super) fn arguments(&self) -> PathBuf {
        self.folder.join("arguments.json")
    }

    pub(super) fn tree(&self) -> PathBuf {
        self.folder.join("tree")
    }

    /// Writes the files again, since the last command may have changed them. Returns the symlinks
    /// that were left out.
    pub(super) fn write(&self, context: &ActionContext) -> io::Result<Vec<PathBuf>> {
        let ActionContext { config, action, base, changes } = context;
        let base = config.workspaces.open(*base).map_err(io::Error::other)?;
        self.remove()?;
        base.checkout(changes, &self.tree()).map_err(io::Error::other)?;
        fs::write(self.arguments(), action.arguments.to_string())?;
        sanitise(&self.tree().canonicalize()?, action.started_at)
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        remove::all(&self.folder).map_err(io::Error::other)
    }
}

/// Removes symlinks that do not resolve inside the tree: a command that packs the tree would follow
/// one to the user's own files. All other entries get the same mtime, so that a preview which lists
/// or packs the tree is reproducible.
fn sanitise(root: &Path, time: SystemTime) -> io::Result<Vec<PathBuf>> {
    let (mut unsafe_links, mut kept) = (Vec::new(), Vec::new());
    let mut walk = ignore::WalkBuilder::new(root);
    for entry in walk.standard_filters(false).sort_by_file_name(Ord::cmp).build() {
        let entry = entry.map_err(io::Error::other)?;
        if !entry.path_is_symlink() {
            kept.push(entry.into_path());
        } else if fs::read_link(entry.path())?.is_absolute()
            || !entry.path().canonicalize().is_ok_and(|real| real.starts_with(root))
        {
            unsafe_links.push(entry.into_path());
        }
    }
    unsafe_links.iter().try_for_each(fs::remove_file)?;
    kept.iter().try_for_each(|path| File::open(path)?.set_modified(time))?;
    Ok(unsafe_links.iter().filter_map(|path| Some(path.strip_prefix(root).ok()?.into())).collect())
}
