//! Writes the files of a new layer, on all cores.

use std::collections::HashSet;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use donegate_store::blobs;
use rayon::prelude::*;

use super::hard_links::{Entry, HardLinks};
use super::usage::added_by;
use super::{FILES, GIT_LIST, LISTING, Session, Stack};
use crate::disk::copy::{Attributes, fill};
use crate::disk::{self, Folder, Scratch, hand_over, make_folder, paths, present, set_modified};
use crate::error::{IoContext, Result};
use crate::listing::{Item, Kind, Listing};

/// Past this many entries, the copy gets threads of its own.
const MANY_ENTRIES: usize = 1000;
/// Reading a small file that is not in memory is mostly waiting, so few cores get more threads.
const FEWEST_THREADS: usize = 8;

/// A layer that no base uses yet.
pub(super) struct Draft {
    scratch: Scratch,
    pub(super) files: PathBuf,
    /// The paths of the listing that it holds, if not all.
    part: Option<HashSet<PathBuf>>,
    /// What its files add to the disk.
    bytes: u64,
}

impl Draft {
    /// Copies `listing` or a `part` of it, which must have the folders of its paths. Fills in the
    /// digests, and takes out of `listing` what has vanished meanwhile.
    pub(super) fn write(
        session: &Session,
        latest: &Stack,
        source: &Folder,
        listing: &mut Listing,
        part: Option<HashSet<PathBuf>>,
    ) -> Result<Self> {
        let scratch = session.scratch()?;
        let files = scratch.path().join(FILES);
        make_folder(&files, 0o755).doing("create", &files)?;
        let mut draft = Self { scratch, files, part, bytes: 0 };
        let mut entries = Vec::from_iter(listing.iter_mut().filter(|(path, _)| draft.has(path)));
        let links = HardLinks::find(session.store, latest, source, &mut entries);
        let writer =
            Writer { source, files: &draft.files, links, owner: donegate_sandbox::owner() };

        let threads = rayon::current_num_threads().max(FEWEST_THREADS);
        let pool = (entries.len() > MANY_ENTRIES)
            .then(|| rayon::ThreadPoolBuilder::new().num_threads(threads).build());
        let written = match pool.and_then(Result::ok) {
            Some(pool) => pool.install(|| writer.all(&mut entries)),
            None => writer.all(&mut entries),
        }?;
        for outcome in written {
            match outcome {
                Written::Bytes(bytes) => draft.bytes += bytes,
                Written::Vanished(path) => drop(listing.remove(&path)),
            }
        }
        Ok(draft)
    }

    fn has(&self, path: &Path) -> bool {
        self.part.as_ref().is_none_or(|part| part.contains(path))
    }

    pub(super) fn publish(self, session: &Session, listing: &Listing) -> Result<String> {
        let (mut held, mut unsynced) = (Vec::new(), vec![Path::new("")]);
        for (path, item) in listing.iter().filter(|(path, _)| self.has(path)) {
            held.push((paths::bytes(path), item));
            // A folder's mtime is set last, since writing into the folder changes it.
            if item.kind == Kind::Folder {
                let to = self.files.join(path);
                set_modified(&to, item.stamp.modified).doing("set the time of", &to)?;
            }
            if !matches!(item.kind, Kind::Link(_)) {
                unsynced.push(path.as_path());
            }
        }
        let unsynced = unsynced.into_iter().map(|path| self.files.join(path));
        blobs::sync(&self.files, unsynced).doing("flush", &self.files)?;
        let top = self.scratch.path();
        disk::save(&top.join(LISTING), &held)?;
        disk::save(&top.join(GIT_LIST), &listing.git_files())?;
        let rest = ["", FILES, LISTING, GIT_LIST].map(|name| added_by(top, Path::new(name)));
        session.publish_layer(top, self.bytes + rest.iter().sum::<u64>())
    }
}

enum Written {
    /// What the entry adds to the disk.
    Bytes(u64),
    Vanished(PathBuf),
}

struct Writer<'a> {
    source: &'a Folder,
    files: &'a Path,
    links: HardLinks,
    owner: Option<(u32, u32)>,
}

impl Writer<'_> {
    /// Level by level, so that each folder exists before what it holds.
    fn all(&self, entries: &mut [Entry]) -> Result<Vec<Written>> {
        let depth = |path: &Path| path.iter().count();
        entries.sort_by_cached_key(|(path, _)| depth(path));
        let mut written = Vec::new();
        for level in entries.chunk_by_mut(|one, other| depth(one.0) == depth(other.0)) {
            let folders = level.chunk_by_mut(|one, other| one.0.parent() == other.0.parent());
            let folders = Vec::from_iter(folders).into_par_iter().map(|it| self.siblings(it));
            written.extend(folders.collect::<Result<Vec<_>>>()?.into_iter().flatten());
        }
        Ok(written)
    }

    /// Writes entries of one folder, which is opened once for them all.
    fn siblings(&self, entries: &mut [Entry]) -> Result<Vec<Written>> {
        let folder = entries.first().and_then(|it| it.0.parent()).unwrap_or(Path::new(""));
        // The source lacks the folders of some entries that are read from elsewhere.
        let (from, to) = (self.source.folder(folder).ok(), self.files.join(folder));
        let into = Folder::open(&to).doing("open", &to)?;
        entries.par_iter_mut().map(|it| self.entry(from.as_ref(), &into, it.0, it.1)).collect()
    }

    fn entry(
        &self,
        from: Option<&Folder>,
        into: &Folder,
        path: &Path,
        item: &mut Item,
    ) -> Result<Written> {
        let to = self.files.join(path);
        let is_shared = self.links.link(path, item, &to).doing("create", &to)?;
        match &item.kind {
            _ if is_shared => {}
            Kind::Folder => make_folder(&to, item.mode).doing("create", &to)?,
            Kind::Link(target) => {
                symlink(target, &to).and_then(|()| hand_over(&to)).doing("create", &to)?;
                set_modified(&to, item.stamp.modified).doing("set the time of", &to)?;
            }
            Kind::File => {
                let name = Path::new(path.file_name().unwrap_or_default());
                let opened = match from {
                    Some(folder) => item.open(folder, name),
                    None => item.open(self.source, path),
                };
                let Some(content) = present(opened).doing("read", path)? else {
                    return Ok(Written::Vanished(path.into()));
                };
                let (mode, modified) = (item.mode, item.stamp.modified);
                let attributes = Attributes { mode, modified, owner: self.owner };
                let file = into.create(name, mode).doing("write", &to)?;
                let (digest, bytes) =
                    fill(&file, &content, item.stamp.size, &attributes).doing("write", &to)?;
                item.digest = Some(digest);
                return Ok(Written::Bytes(bytes));
            }
        }
        Ok(Written::Bytes(added_by(self.files, path)))
    }
}
