//! The list of what a base will hold, and the rules that decide it.

pub(crate) mod admission;
pub(crate) mod hidden;
mod ignore;
mod settings_files;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use donegate_core::digest::Digest;
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use crate::change_set::{Change, Files};
use crate::disk::{Folder, PathMap, Stamp, folder, paths, raw};
pub(crate) use admission::{Admission, ENVIRONMENT_DEPTH};
pub(crate) use hidden::Hidden;
pub(crate) use ignore::{IgnoreRules, MAX_RULES_BYTES, is_scratch};
pub(crate) use settings_files::SETTINGS_FILE;

/// Where the base of a package keeps the rest of its repository, which a sandbox shows around the
/// package. No patch can name a path in `.git`, and all that stores a base stores this with it.
pub(crate) const AROUND: &str = ".git/donegate-around";

pub(crate) type Listing = PathMap<Item>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    #[default]
    Folder,
    File,
    Link(#[serde(with = "raw")] PathBuf),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Item {
    pub(crate) kind: Kind,
    pub(crate) mode: u32,
    pub(crate) stamp: Stamp,
    /// Whether an equal stamp proves equal content. See [`Stamp::is_settled`].
    pub(crate) settled: bool,
    pub(crate) digest: Option<Digest>,
    /// Where the file is read from, if not from its own path in the source.
    #[serde(skip)]
    pub(crate) origin: Option<PathBuf>,
    /// Whether a change to this path belongs in the patch.
    #[serde(skip)]
    pub(crate) counts: bool,
}

impl Item {
    /// `None` for a socket, pipe or device. `now` must be taken before this call.
    pub(crate) fn find(folder: &Folder, name: &Path, now: SystemTime) -> io::Result<Option<Self>> {
        let stat = folder.stat(name)?;
        // The copy has another owner, who needs the access that the user had.
        let (kind, granted) = match folder::kind(&stat) {
            FileType::Directory => (Kind::Folder, 0o700),
            FileType::RegularFile => (Kind::File, 0o400),
            FileType::Symlink => (Kind::Link(folder.link(name)?), 0),
            _ => return Ok(None),
        };
        let stamp = Stamp::of(&stat);
        let (mode, settled) = (stat.st_mode & 0o777 | granted, stamp.is_settled(now));
        Ok(Some(Self { kind, mode, stamp, settled, ..Self::folder() }))
    }

    /// The item for a file or link outside the source.
    pub(crate) fn at(origin: &Path) -> io::Result<Self> {
        let (folder, name) = Folder::beside(origin)?;
        let item = Self::find(&folder, name, SystemTime::now())?.ok_or(rustix::io::Errno::NOENT)?;
        Ok(Self { origin: Some(origin.into()), ..item })
    }

    pub(crate) fn folder() -> Self {
        Self { kind: Kind::Folder, mode: 0o755, ..Self::default() }
    }

    pub(crate) fn open(&self, source: &Folder, path: &Path) -> io::Result<File> {
        match &self.origin {
            Some(origin) => Folder::beside(origin).and_then(|(folder, name)| folder.file(name)),
            None => source.file(path),
        }
    }

    /// Whether the kind, mode, size and mtime are equal.
    pub(crate) fn looks_like(&self, other: &Self) -> bool {
        let outline = |item: &Self| (item.mode, item.stamp.size, item.stamp.modified);
        self.kind == other.kind && outline(self) == outline(other)
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.looks_like(other) && self.digest == other.digest
    }

    pub(crate) fn content(&self) -> Option<Change> {
        let executable = folder::is_executable(self.mode);
        match &self.kind {
            Kind::Link(target) => Some(Change::Link { target: target.clone() }),
            _ => Some(Change::File { blob: self.digest?, executable }),
        }
    }
}

impl Listing {
    /// Inserts a file or symlink, replacing whatever is in its way.
    pub(crate) fn place(&mut self, path: PathBuf, item: Item) {
        for below in Vec::from_iter(self.under(&path).map(|(below, _)| below.clone())) {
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

    pub(crate) fn counted(&self) -> Files {
        contents(self.iter().filter(|(path, item)| item.counts && !path.starts_with(AROUND)))
    }

    /// What is watched outside the patch: git's own files, and those around a package that count.
    pub(crate) fn git_files(&self) -> Files {
        contents(self.iter().filter(|(path, item)| {
            if path.starts_with(AROUND) { item.counts } else { paths::is_in_git(path) }
        }))
    }
}

fn contents<'a>(items: impl Iterator<Item = (&'a PathBuf, &'a Item)>) -> Files {
    items.filter_map(|(path, item)| Some((path.clone(), item.content()?))).collect()
}

/// What a source holds, without any `.git`.
#[derive(Clone)]
pub(crate) struct Scan {
    pub(crate) listing: Listing,
    pub(crate) rules: IgnoreRules,
    pub(crate) hidden: Hidden,
    pub(crate) included: Vec<String>,
    pub(crate) notes: Notes,
}

/// The paths that a scan treated specially. A folder stands for all that it holds.
#[derive(Clone, Default)]
pub(crate) struct Notes {
    /// Ignored, and in the base.
    pub(crate) ignored: PathMap<()>,
    /// Ignored or secret by its name, and absent unless `workspace.include` names it.
    pub(crate) left_out: Vec<PathBuf>,
    pub(crate) unreadable: PathMap<()>,
    pub(crate) hidden: Vec<PathBuf>,
}
