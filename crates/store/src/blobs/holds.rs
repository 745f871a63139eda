//! Protects from gc the blobs that a live run has stored but not yet named in its log.
//!
//! In a folder, each run has a journal of what its process stores, and a sweep spares all that
//! the journals name. In an object store, writers and a sweep take turns: see [`super::marks`].

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use donegate_core::digest::Digest;
use donegate_host::waiting::{Access, FileLock};
use parking_lot::Mutex;
use tempfile::NamedTempFile;

use super::{BlobError, Blobs};

const JOURNAL: &str = ".held-";

/// The runs that this process works for. A journal is valid only while it is locked.
#[derive(Debug, Default)]
pub(super) struct Holds(Mutex<HashMap<String, Option<NamedTempFile>>>);

impl Holds {
    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    fn note(&self, folder: &Path, digests: impl Iterator<Item = Digest>) -> io::Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let lines: String = digests.map(|digest| digest.to_string() + "\n").collect();
        let _no_sweep = FileLock::wait_for(File::open(folder)?, folder, Access::Shared)?;
        for slot in self.0.lock().values_mut() {
            if slot.is_none() {
                let journal = NamedTempFile::with_prefix_in(JOURNAL, folder)?;
                journal.as_file().lock()?;
                *slot = Some(journal);
            }
            slot.iter_mut().try_for_each(|journal| journal.write_all(lines.as_bytes()))?;
        }
        Ok(())
    }
}

/// While this lives, no run can store a blob.
pub struct Frozen {
    pub held: Vec<u8>,
    _lock: FileLock,
}

impl Blobs {
    /// What this process stores from here on is safe from a sweep until [`Blobs::release_hold`].
    pub fn hold_for(&self, owner: &str) {
        self.holds.0.lock().entry(owner.into()).or_default();
    }

    pub fn release_hold(&self, owner: &str) {
        self.holds.0.lock().remove(owner);
    }

    /// Call it before looking for these blobs or writing them.
    pub(super) fn protect(&self, digests: impl Iterator<Item = Digest>) -> Result<(), BlobError> {
        match &self.writer {
            Some(writer) => writer.enter().map(drop),
            None => self.holds.note(&self.folder, digests).map_err(|it| self.write_error(it)),
        }
    }

    pub fn freeze(&self) -> Result<Frozen, BlobError> {
        let freeze = || {
            let lock =
                FileLock::wait_for(File::open(&self.folder)?, &self.folder, Access::Exclusive)?;
            let mut held = Vec::new();
            for entry in fs::read_dir(&self.folder)? {
                let entry = entry?;
                if entry.file_name().as_encoded_bytes().starts_with(JOURNAL.as_bytes()) {
                    match read_if_live(&entry.path()) {
                        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                        // A full disk may have cut the journal's last line short.
                        read => held.extend(read?.into_iter().chain(*b"\n")),
                    }
                }
            }
            Ok(Frozen { held, _lock: lock })
        };
        freeze().map_err(|source| BlobError::Read { path: self.folder.clone(), source })
    }
}

fn read_if_live(journal: &Path) -> io::Result<Vec<u8>> {
    match FileLock::if_free(File::open(journal)?)? {
        Some(_abandoned) => fs::remove_file(journal).map(|()| Vec::new()),
        None => fs::read(journal),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_journal_has_what_is_stored_or_found_stored_while_its_run_lives() {
        let folder = tempfile::tempdir().unwrap();
        let [blobs, sweeping] = [(); 2].map(|()| Blobs::open(folder.path()).unwrap());
        let held = || String::from_utf8(sweeping.freeze().unwrap().held).unwrap();
        let old = blobs.put(b"old").unwrap();
        fs::write(folder.path().join(".held-by-the-dead"), old.to_string()).unwrap();
        assert_eq!(held().trim(), "");
        blobs.hold_for("run");
        let stored = [blobs.put(b"old").unwrap(), blobs.put_from(&b"new"[..]).unwrap()];
        assert_eq!(held().trim(), stored.map(|digest| digest.to_string()).join("\n"));
        blobs.release_hold("run");
        assert_eq!((held().trim(), fs::read_dir(folder.path()).unwrap().count()), ("", 2));
    }
}
