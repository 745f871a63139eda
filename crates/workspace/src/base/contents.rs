//! Reads the content of a base's files, wherever it is stored.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use donegate_core::digest::Digest;
use donegate_store::blobs::{Blobs, with_digest};
use rustix::fs::Stat;

use super::Base;
use crate::change_set::{Change, ChangeSet};
use crate::disk::{Folder, paths};
use crate::error::{IoContext, Result};
use crate::store::{FILES, LocalStore, RemoteBase, RemoteFiles, Stack};

pub struct BaseReader<'a> {
    base: &'a Base,
    contents: Contents,
}

impl Base {
    pub fn reader(&self) -> Result<BaseReader<'_>> {
        Ok(BaseReader { base: self, contents: self.contents()? })
    }
}

impl BaseReader<'_> {
    /// The first bytes of a file that counts. They are not checked against the file's digest, which
    /// would mean reading it all, so never use them as evidence for a verdict.
    pub fn start_of(&self, path: &Path, limit: usize) -> Result<Option<Vec<u8>>> {
        let Some((path, blob)) = self.base.resolve(&ChangeSet::default(), path) else {
            return Ok(None);
        };
        let file = self.contents.in_layers(&path);
        let file = file.map_or_else(|| self.contents.open(&path, blob), Ok)?;
        read_start(file, &path, limit).map(Some)
    }
}

/// Finds content by digest. A base's files are in its layers until gc moves them to the blobs.
pub(crate) struct Contents {
    layers: Vec<Folder>,
    /// The layers left after gc freed part of the stack. They may hold outdated files.
    remains: Vec<Folder>,
    blobs: Blobs,
    remote: Option<RemoteFiles>,
}

impl Contents {
    pub(crate) fn new(store: &LocalStore, stack: &Stack) -> Self {
        let open = |name: &String| Folder::open(&store.layer(name).join(FILES)).ok();
        let (layers, remains) = match Vec::from_iter(stack.iter().filter_map(open)) {
            all if all.len() == stack.len() => (all, Vec::new()),
            some => (Vec::new(), some),
        };
        Self { layers, remains, blobs: store.blobs.clone(), remote: None }
    }

    pub(super) fn or_remote(self, base: Option<RemoteBase>) -> Self {
        Self { remote: base.map(RemoteFiles::new), ..self }
    }

    pub(super) fn in_layers(&self, path: &Path) -> Option<File> {
        self.layers.iter().find_map(|layer| layer.file(path).ok())
    }

    /// Stats `path` in the topmost layer that has it.
    pub(crate) fn stat(&self, path: &Path) -> Option<Stat> {
        let stat =
            |layer: &Folder| layer.holder(path).and_then(|(above, name)| above.stat(name)).ok();
        self.layers.iter().find_map(stat)
    }

    pub(crate) fn names(&self, folder: &Path) -> impl Iterator<Item = OsString> {
        let names = |layer: &Folder| layer.folder(folder).and_then(|open| open.names()).ok();
        self.layers.iter().filter_map(names).flatten().map(|(name, _)| name)
    }

    pub(crate) fn size(&self, path: &Path) -> Option<u64> {
        Some(self.stat(path)?.st_size as u64)
    }

    pub(crate) fn open(&self, path: &Path, blob: Digest) -> Result<File> {
        if let Ok(file) = self.blobs.open_local(blob) {
            return Ok(file);
        }
        let topmost = self.layers.iter().chain(&self.remains).find_map(|it| it.file(path).ok());
        let found = match (topmost.map(with_digest), &self.remote) {
            (Some(Ok((file, found))), _) if found == blob => Some(file),
            (_, Some(remote)) => remote.open(&self.blobs, path, blob)?,
            _ => None,
        };
        // A concurrent gc may have moved the file to the blobs.
        found.map_or_else(|| Ok(self.blobs.reader(blob)?), Ok)
    }

    pub(crate) fn read(&self, path: &Path, blob: Digest) -> Result<Vec<u8>> {
        read_start(self.open(path, blob)?, path, usize::MAX)
    }

    /// What git would store for a path: a file's content, or a link's target.
    pub(crate) fn bytes(&self, path: &Path, held: &Change) -> Result<Vec<u8>> {
        match held {
            Change::File { blob, .. } => self.read(path, *blob),
            Change::Link { target } => Ok(paths::bytes(target).to_vec()),
            Change::Deleted => Ok(Vec::new()),
        }
    }
}

pub(super) fn read_start(file: File, path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    file.take(limit as u64).read_to_end(&mut start).doing("read", path)?;
    Ok(start)
}
