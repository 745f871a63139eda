//! Before gc frees a layer, the files that a patch can touch move from it to the blobs.
//!
//! They are hard-linked, which takes no space. A base keeps the names of its layers, and reads each
//! file from a remaining layer or else from the blobs.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_store::blobs::with_digest;

use crate::change_set::Change;
use crate::error::{IoContext, Result, StorageError};
use crate::store::{FILES, Stack, WorkspaceStore};

pub(crate) struct Rescue<'a> {
    workspaces: &'a WorkspaceStore,
    files: HashMap<String, HashSet<PathBuf>>,
    /// The blobs whose digests have been verified.
    whole: HashSet<Digest>,
}

impl<'a> Rescue<'a> {
    pub(crate) fn new(workspaces: &'a WorkspaceStore) -> Self {
        Self { workspaces, files: HashMap::new(), whole: HashSet::new() }
    }

    /// Takes out of `evicted` the layers of a base whose files could not be saved.
    pub(crate) fn all(
        &mut self,
        stacks: &BTreeMap<Digest, Stack>,
        evicted: &mut BTreeSet<String>,
        problems: &mut Vec<StorageError>,
    ) -> Result<()> {
        let blobs = self.workspaces.blobs();
        // The object store has every base that a run names.
        if blobs.is_shared() || evicted.is_empty() {
            return Ok(());
        }
        let mut safe = HashSet::new();
        for (id, stack) in stacks {
            let going = Vec::from_iter(stack.iter().filter(|name| evicted.contains(*name)));
            if !going.is_empty()
                && let Err(problem) = self.base(*id, &going, &mut safe)
            {
                evicted.retain(|name| !stack.contains(name));
                problems.push(problem);
            }
        }
        Ok(blobs.finish_adopting()?)
    }

    fn base(&mut self, id: Digest, going: &[&String], safe: &mut HashSet<Digest>) -> Result<()> {
        let top = |name: &str| self.workspaces.store.layer(name).join(FILES);
        for name in going {
            if !self.files.contains_key(*name) {
                self.files.insert((*name).clone(), files_in(&top(name))?);
            }
        }
        let base = self.workspaces.open(id)?;
        let (contents, blobs) = (base.contents()?, base.blobs());
        for (path, held) in base.record().files.iter() {
            let Change::File { blob, .. } = *held else { continue };
            let has_it = |name: &&&String| self.files[name.as_str()].contains(path);
            let Some(layer) = going.iter().find(has_it).filter(|_| !safe.contains(&blob)) else {
                continue;
            };
            if !(blobs.has(blob) && (self.whole.contains(&blob) || blobs.open_local(blob).is_ok()))
            {
                let file = top(layer).join(path);
                if File::open(&file).and_then(with_digest).doing("read", &file)?.1 != blob {
                    // Either a higher layer has the base's version, or the file is damaged.
                    contents.open(path, blob)?;
                    continue;
                }
                blobs.adopt(&file, blob)?;
            }
            self.whole.insert(blob);
            safe.insert(blob);
        }
        Ok(())
    }
}

/// The regular files below `top`, as relative paths. Unreadable folders are skipped: only a set-up
/// command makes them, so they hold no file that counts.
pub(crate) fn files_in(top: &Path) -> Result<HashSet<PathBuf>> {
    let mut files = HashSet::new();
    for entry in walkdir::WalkDir::new(top) {
        match entry.map_err(io::Error::from) {
            Ok(entry) if entry.file_type().is_file() => {
                files.extend(entry.path().strip_prefix(top).ok().map(PathBuf::from));
            }
            Ok(_) => {}
            Err(error) => match error.kind() {
                io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => {}
                _ => return Err(error).doing("list", top),
            },
        }
    }
    Ok(files)
}
