//! Asking the disk what a source's folders hold, on all cores. The scan decides what that means.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::time::SystemTime;

use rayon::prelude::*;
use rustix::fs::{Access, AtFlags};

use super::folder::Folder;
use super::listing::{Item, Kind};
use crate::spread::spread;

/// For fewer folders, handing them over takes longer than listing them.
const FEWEST_FOLDERS: usize = 4;

pub(super) type Listed = io::Result<Vec<Entry>>;

pub(super) struct Entry {
    pub(super) name: OsString,
    pub(super) found: io::Result<Option<Item>>,
    /// Of a folder, if it has been listed already.
    pub(super) inside: Option<Listed>,
}

#[derive(Clone, Copy)]
pub(super) struct Lister {
    started: SystemTime,
    is_root: bool,
}

impl Lister {
    pub(super) fn new() -> Self {
        Self { started: SystemTime::now(), is_root: rustix::process::geteuid().is_root() }
    }

    /// Sorted by name.
    pub(super) fn list(self, folder: &Folder) -> Listed {
        let entry = |name: &OsString| Entry {
            name: name.clone(),
            found: self.find(folder, name.as_ref()),
            inside: None,
        };
        Ok(spread(&folder.names()?, |(name, _)| entry(name)))
    }

    /// Lists the wanted folders among `entries` side by side.
    pub(super) fn look_ahead(
        self,
        folder: &Folder,
        entries: &mut [Entry],
        is_wanted: impl Fn(&OsStr) -> bool,
    ) {
        let is_folder =
            |it: &Entry| matches!(&it.found, Ok(Some(item)) if item.kind == Kind::Folder);
        let folders =
            Vec::from_iter(entries.iter_mut().filter(|it| is_folder(it) && is_wanted(&it.name)));
        if folders.len() >= FEWEST_FOLDERS {
            folders.into_par_iter().for_each(|entry| {
                entry.inside = folder.folder(entry.name.as_ref()).ok().map(|it| self.list(&it));
            });
        }
    }

    fn find(self, folder: &Folder, name: &Path) -> io::Result<Option<Item>> {
        let item = Item::find(folder, name, self.started)?;
        if !self.is_root && item.as_ref().is_some_and(|item| item.kind == Kind::File) {
            rustix::fs::accessat(folder, name, Access::READ_OK, AtFlags::empty())?;
        }
        Ok(item)
    }
}
