//! Large bodies, stored once under their digest.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest as _, Sha256};
use tempfile::{NamedTempFile, TempPath};

/// A folder of blobs. A blob is on disk for good before its digest is returned, so an event can
/// never name one that a crash took away.
#[derive(Clone, Debug)]
pub struct Blobs {
    folder: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum BlobError {
    #[error("cannot store data in {}: {source}. Check that the disk has room; `donegate gc` frees some", folder.display())]
    Write { folder: PathBuf, source: io::Error },
    #[error("cannot read the stored blob {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("the stored blob {} is damaged: its content does not match its name", path.display())]
    Damaged { path: PathBuf },
    #[error("the stored blob {} is not in the expected format: {source}", path.display())]
    Format { path: PathBuf, source: serde_json::Error },
}

impl Blobs {
    pub fn open(folder: impl Into<PathBuf>) -> Result<Self, BlobError> {
        let blobs = Self { folder: folder.into() };
        fs::create_dir_all(&blobs.folder).map_err(|source| blobs.write_error(source))?;
        Ok(blobs)
    }

    pub fn put(&self, content: &[u8]) -> Result<Digest, BlobError> {
        let digest = Digest::of(content);
        if self.reader(digest).is_ok() { Ok(digest) } else { self.put_from(content) }
    }

    /// Stores a stream of any length in constant memory. A damaged copy is replaced.
    pub fn put_from(&self, content: impl Read) -> Result<Digest, BlobError> {
        let mut batch = self.batch();
        let digest = batch.put(content)?;
        batch.commit()?;
        Ok(digest)
    }

    /// For many blobs at once, which then share the wait for the disk.
    pub fn batch(&self) -> Batch<'_> {
        Batch { blobs: self, drafts: Vec::new() }
    }

    pub fn put_json(&self, value: &impl Serialize) -> Result<Digest, BlobError> {
        self.put(&serde_json::to_vec(value).map_err(|error| self.write_error(error.into()))?)
    }

    pub fn get(&self, digest: Digest) -> Result<Vec<u8>, BlobError> {
        let path = self.path(digest);
        match fs::read(&path) {
            Ok(content) if Digest::of(&content) == digest => Ok(content),
            Ok(_) => Err(BlobError::Damaged { path }),
            Err(source) => Err(BlobError::Read { path, source }),
        }
    }

    pub fn get_json<T: DeserializeOwned>(&self, digest: Digest) -> Result<T, BlobError> {
        serde_json::from_slice(&self.get(digest)?)
            .map_err(|source| BlobError::Format { path: self.path(digest), source })
    }

    /// The blob as an open file, already checked against its digest.
    pub fn reader(&self, digest: Digest) -> Result<File, BlobError> {
        let path = self.path(digest);
        match File::open(&path).and_then(with_digest) {
            Ok((file, found)) if found == digest => Ok(file),
            Ok(_) => Err(BlobError::Damaged { path }),
            Err(source) => Err(BlobError::Read { path, source }),
        }
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    fn path(&self, digest: Digest) -> PathBuf {
        self.folder.join(digest.to_string())
    }

    fn write_error(&self, source: io::Error) -> BlobError {
        BlobError::Write { folder: self.folder.clone(), source }
    }
}

/// Blobs on their way in. None can be read, or named in an event, before [`Batch::commit`].
pub struct Batch<'a> {
    blobs: &'a Blobs,
    drafts: Vec<(TempPath, Digest)>,
}

impl Batch<'_> {
    pub fn put(&mut self, content: impl Read) -> Result<Digest, BlobError> {
        let write = || {
            let mut draft = NamedTempFile::with_prefix_in(".draft-", &self.blobs.folder)?;
            let digest = copy_and_digest(content, &mut draft)?;
            Ok((draft.into_temp_path(), digest))
        };
        let (draft, digest) = write().map_err(|source| self.blobs.write_error(source))?;
        self.drafts.push((draft, digest));
        Ok(digest)
    }

    pub fn commit(self) -> Result<(), BlobError> {
        let Self { blobs, drafts } = self;
        if drafts.is_empty() {
            return Ok(());
        }
        let publish = || {
            sync(&blobs.folder, drafts.iter().map(|(draft, _)| draft))?;
            for (draft, digest) in drafts {
                draft.persist(blobs.path(digest))?;
            }
            File::open(&blobs.folder)?.sync_all()
        };
        publish().map_err(|source| blobs.write_error(source))
    }
}

/// Waits until `paths`, all on the disk of `folder`, would survive a loss of power.
pub(crate) fn sync(
    folder: &Path,
    mut paths: impl ExactSizeIterator<Item = impl AsRef<Path>>,
) -> io::Result<()> {
    // Flushing the whole disk also waits for other programs' writes, so it pays only in bulk.
    if paths.len() > 256 {
        return Ok(rustix::fs::syncfs(File::open(folder)?)?);
    }
    paths.try_for_each(|path| File::open(path)?.sync_all())
}

/// The file, wound back to its start, with the digest of its content.
pub(crate) fn with_digest(mut file: File) -> io::Result<(File, Digest)> {
    let digest = copy_and_digest(&file, io::sink())?;
    file.rewind()?;
    Ok((file, digest))
}

/// Copies a stream, and gives the digest of what passed.
pub fn copy_and_digest(from: impl Read, to: impl Write) -> io::Result<Digest> {
    struct Tee<W>(Sha256, W);

    impl<W: Write> Write for Tee<W> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let written = self.1.write(bytes)?;
            self.0.update(&bytes[..written]);
            Ok(written)
        }

        fn flush(&mut self) -> io::Result<()> {
            self.1.flush()
        }
    }

    let mut tee = Tee(Sha256::new(), to);
    io::copy(&mut BufReader::with_capacity(1 << 16, from), &mut tee)?;
    Ok(Digest::from(<[u8; 32]>::from(tee.0.finalize())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_is_named_and_storing_again_repairs_it() {
        let folder = tempfile::tempdir().unwrap();
        let blobs = Blobs::open(folder.path()).unwrap();
        let digest = blobs.put(b"whole").unwrap();
        fs::write(blobs.path(digest), "torn").unwrap();
        assert!(matches!(blobs.get(digest), Err(BlobError::Damaged { .. })));
        assert!(matches!(blobs.reader(digest), Err(BlobError::Damaged { .. })));
        blobs.put(b"whole").unwrap();
        assert_eq!(blobs.get(digest).unwrap(), b"whole");
    }

    #[test]
    fn a_batch_shows_at_its_commit_and_leaves_nothing_without_one() {
        let folder = tempfile::tempdir().unwrap();
        let blobs = Blobs::open(folder.path()).unwrap();
        blobs.batch().put(&b"dropped"[..]).unwrap();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
        let mut batch = blobs.batch();
        let digest = batch.put(&b"kept"[..]).unwrap();
        assert!(blobs.get(digest).is_err());
        batch.commit().unwrap();
        assert_eq!(blobs.get(digest).unwrap(), b"kept");
    }
}
