//! What an action's commands are handed: its arguments and the run's files.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use donegate_core::run::Action;
use donegate_workspace::{Base, ChangeSet, remove};

/// The same paths for every step of an action, so that a preview may print them.
#[derive(Clone)]
pub(super) struct Files {
    folder: PathBuf,
}

impl Files {
    pub(super) fn of(home: &Path, action: &Action) -> Self {
        Self { folder: home.join("actions").join(&action.key) }
    }

    pub(super) fn arguments(&self) -> PathBuf {
        self.folder.join("arguments.json")
    }

    pub(super) fn tree(&self) -> PathBuf {
        self.folder.join("tree")
    }

    /// Writes them afresh, since the last command may have changed them. Gives the links that
    /// were left out.
    pub(super) fn write(
        &self,
        base: &Base,
        tree: &ChangeSet,
        action: &Action,
    ) -> io::Result<Vec<PathBuf>> {
        self.remove()?;
        base.checkout(tree, &self.tree()).map_err(io::Error::other)?;
        fs::write(self.arguments(), action.arguments.to_string())?;
        make_inert(&self.tree().canonicalize()?, action.started_at)
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        remove::all(&self.folder).map_err(io::Error::other)
    }
}

/// Removes the links that do not lead to something in the tree: a command that packs the tree
/// would follow one to the user's own files. All else gets one time, so that a preview which
/// lists or packs the tree comes out the same each time.
fn make_inert(root: &Path, time: SystemTime) -> io::Result<Vec<PathBuf>> {
    let (mut strays, mut kept) = (Vec::new(), Vec::new());
    let mut walk = ignore::WalkBuilder::new(root);
    for entry in walk.standard_filters(false).sort_by_file_name(Ord::cmp).build() {
        let entry = entry.map_err(io::Error::other)?;
        if !entry.path_is_symlink() {
            kept.push(entry.into_path());
        } else if fs::read_link(entry.path())?.is_absolute()
            || !entry.path().canonicalize().is_ok_and(|real| real.starts_with(root))
        {
            strays.push(entry.into_path());
        }
    }
    strays.iter().try_for_each(fs::remove_file)?;
    kept.iter().try_for_each(|path| File::open(path)?.set_modified(time))?;
    Ok(strays.iter().filter_map(|path| Some(path.strip_prefix(root).ok()?.into())).collect())
}
