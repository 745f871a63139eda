//! Lists and stats a source's folders in parallel, ahead of the scan that classifies them.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use donegate_host::parallel::parallel_map;
use rayon::prelude::*;
use rustix::fs::{Access, AtFlags};

use crate::disk::{Folder, paths};
use crate::listing::{Hidden, Item, Kind};

/// With fewer folders, handing them to other threads takes longer than listing them.
const FEWEST_FOLDERS: usize = 4;
/// Past these bounds the scan lists folders itself, and so can enforce the source limits.
const MOST_ENTRIES_AHEAD: usize = 1_000_000;
const MOST_LEVELS_AHEAD: usize = 16;

pub(crate) type Listed = io::Result<Vec<Entry>>;

pub(crate) struct Entry {
    pub(crate) name: OsString,
    pub(crate) found: io::Result<Option<Item>>,
    /// A folder's entries, if they have been listed already.
    pub(crate) inside: Option<Listed>,
}

pub(crate) struct Lister {
    started: SystemTime,
    is_root: bool,
    entries: AtomicUsize,
}

/// A source, listed ahead of its scan.
pub(crate) struct Prelisted {
    pub(super) lister: Lister,
    pub(crate) top: Listed,
}

impl Prelisted {
    pub(crate) fn of(root: &Folder, hidden: &Hidden) -> Self {
        let (started, is_root) = (SystemTime::now(), rustix::process::geteuid().is_root());
        let lister = Lister { started, is_root, entries: AtomicUsize::new(0) };
        Self { top: lister.list_below(root, Path::new(""), hidden), lister }
    }
}

impl Lister {
    pub(crate) fn list(&self, folder: &Folder) -> Listed {
        Ok(parallel_map(&folder.names()?, |(name, _)| Entry {
            name: name.clone(),
            found: self.find(folder, name.as_ref()),
            inside: None,
        }))
    }

    fn list_below(&self, folder: &Folder, path: &Path, hidden: &Hidden) -> Listed {
        let mut entries = self.list(folder)?;
        self.entries.fetch_add(entries.len(), Ordering::Relaxed);
        if path.iter().nth(MOST_LEVELS_AHEAD).is_some() {
            return Ok(entries);
        }
        let is_folder = |it: &&mut Entry| {
            matches!(&it.found, Ok(Some(item)) if item.kind == Kind::Folder)
                && !paths::is_git_name(&it.name)
        };
        let descend = |entry: &mut Entry| {
            let path = path.join(&entry.name);
            if !hidden.covers(&path) && self.entries.load(Ordering::Relaxed) <= MOST_ENTRIES_AHEAD {
                let child = folder.folder(entry.name.as_ref()).ok();
                entry.inside = child.map(|child| self.list_below(&child, &path, hidden));
            }
        };
        match Vec::from_iter(entries.iter_mut().filter(is_folder)) {
            few if few.len() < FEWEST_FOLDERS => few.into_iter().for_each(descend),
            many => many.into_par_iter().for_each(descend),
        }
        Ok(entries)
    }

    fn find(&self, folder: &Folder, name: &Path) -> io::Result<Option<Item>> {
        let item = Item::find(folder, name, self.started)?;
        if !self.is_root && item.as_ref().is_some_and(|item| item.kind == Kind::File) {
            rustix::fs::accessat(folder, name, Access::READ_OK, AtFlags::empty())?;
        }
        Ok(item)
    }
}
