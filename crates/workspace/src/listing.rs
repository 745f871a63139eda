//! Everything that a base is to hold, and where each part comes from.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use donegate_core::digest::Digest;
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use super::folder::{self, Folder, Stamp};
use super::paths::{self, PathMap, raw};
use super::tree::{Change, Files};

pub(super) type Listing = PathMap<Item>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Kind {
    Folder,
    File,
    Link(#[serde(with = "raw")] PathBuf),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Item {
    pub(super) kind: Kind,
    pub(super) mode: u32,
    pub(super) stamp: Stamp,
    /// Whether an equal stamp proves equal content.
    pub(super) settled: bool,
    /// Of a file, once it is known.
    pub(super) digest: Option<Digest>,
    /// Where a file lies, if not at its own path in the source.
    #[serde(skip)]
    pub(super) origin: Option<PathBuf>,
    /// Whether a change to it belongs in the patch.
    #[serde(skip)]
    pub(super) counts: bool,
}

impl Item {
    /// `None` for a socket, pipe or device. `started` is a time before this look at the disk.
    pub(super) fn find(
        folder: &Folder,
        name: &Path,
        started: SystemTime,
    ) -> io::Result<Option<Self>> {
        let stat = folder.stat(name)?;
        // The copy has another owner, who must be able to use it as the first one could.
        let (kind, granted) = match folder::kind(&stat) {
            FileType::Directory => (Kind::Folder, 0o700),
            FileType::RegularFile => (Kind::File, 0o400),
            FileType::Symlink => (Kind::Link(folder.link(name)?), 0),
            _ => return Ok(None),
        };
        let stamp = Stamp::of(&stat);
        let (mode, settled) = (stat.st_mode & 0o777 | granted, stamp.is_settled(started));
        Ok(Some(Self { kind, mode, stamp, settled, ..Self::folder() }))
    }

    /// The item for a file or link outside the source.
    pub(super) fn at(origin: &Path) -> io::Result<Self> {
        let (folder, name) = Folder::beside(origin)?;
        let item = Self::find(&folder, name, SystemTime::now())?.ok_or(rustix::io::Errno::NOENT)?;
        Ok(Self { origin: Some(origin.into()), ..item })
    }

    pub(super) fn folder() -> Self {
        let stamp = Stamp::default();
        Self {
            kind: Kind::Folder,
            mode: 0o755,
            stamp,
            settled: false,
            digest: None,
            origin: None,
            counts: false,
        }
    }

    pub(super) fn open(&self, source: &Folder, path: &Path) -> io::Result<File> {
        match &self.origin {
            Some(origin) => Folder::beside(origin).and_then(|(folder, name)| folder.file(name)),
            None => source.file(path),
        }
    }

    /// Whether a copy of `other` would do for this one, content aside.
    pub(super) fn looks_like(&self, other: &Self) -> bool {
        let outline = |item: &Self| (item.mode, item.stamp.size, item.stamp.modified);
        self.kind == other.kind && outline(self) == outline(other)
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.looks_like(other) && self.digest == other.digest
    }

    pub(super) fn content(&self) -> Option<Change> {
        match &self.kind {
            Kind::Link(target) => Some(Change::Link { target: target.clone() }),
            _ => Some(Change::File {
                blob: self.digest?,
                executable: folder::is_executable(self.mode),
            }),
        }
    }
}

impl Listing {
    /// Puts a file or link in, at the cost of whatever is in its way.
    pub(super) fn place(&mut self, path: PathBuf, item: Item) {
        let below: Vec<PathBuf> = self.under(&path).map(|(below, _)| below.clone()).collect();
        for below in below {
            self.remove(&below);
        }
        for parent in paths::parents(&path) {
            if self.get(parent).is_some_and(|held| held.kind == Kind::Folder) {
                break;
            }
            self.insert(parent.into(), Item::folder());
        }
        self.insert(path, item);
    }

    pub(super) fn counted(&self) -> Files {
        contents(self.iter().filter(|(_, item)| item.counts))
    }

    pub(super) fn git_files(&self) -> Files {
        contents(self.under(Path::new(".git")))
    }
}

fn contents<'a>(items: impl Iterator<Item = (&'a PathBuf, &'a Item)>) -> Files {
    items.filter_map(|(path, item)| Some((path.clone(), item.content()?))).collect()
}
