//! Large bodies, stored once under their digest.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest as _, Sha256};

/// A folder of blobs. A blob is on disk for good before its digest is returned, so an event can
/// never name one that a crash took away.
#[derive(Clone, Debug)]
pub struct Blobs {
    folder: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum BlobError {
    #[error("cannot store data in {}: {source}", folder.display())]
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
        let store = || {
            let mut draft = tempfile::NamedTempFile::with_prefix_in(".draft-", &self.folder)?;
            let digest = copy_and_digest(content, &mut draft)?;
            draft.as_file().sync_data()?;
            draft.persist(self.path(digest))?;
            File::open(&self.folder)?.sync_all()?;
            Ok(digest)
        };
        store().map_err(|source| self.write_error(source))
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
        match open_and_digest(&path) {
            Ok((file, found)) if found == digest => Ok(file),
            Ok(_) => Err(BlobError::Damaged { path }),
            Err(source) => Err(BlobError::Read { path, source }),
        }
    }

    fn path(&self, digest: Digest) -> PathBuf {
        self.folder.join(digest.to_string())
    }

    fn write_error(&self, source: io::Error) -> BlobError {
        BlobError::Write { folder: self.folder.clone(), source }
    }
}

fn open_and_digest(path: &Path) -> io::Result<(File, Digest)> {
    let mut file = File::open(path)?;
    let digest = copy_and_digest(&file, io::sink())?;
    file.rewind()?;
    Ok((file, digest))
}

/// Copies a stream, and gives the digest of what passed.
pub fn copy_and_digest(mut from: impl Read, to: impl Write) -> io::Result<Digest> {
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
    io::copy(&mut from, &mut tee)?;
    Ok(Digest::from(<[u8; 32]>::from(tee.0.finalize())))
}
