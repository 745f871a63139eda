//! Content-addressed storage for large content.

#[cfg(feature = "fleet")]
mod bucket;
mod holds;
mod marks;
mod remote;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use donegate_core::digest::Digest;
use donegate_host::environment::Environment;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest as _, Sha256};
use tempfile::{NamedTempFile, TempPath};

pub use holds::Frozen;
pub use marks::{MARK_LIFE, SweepTurn, Sweeper};
pub use remote::{BLOBS, Remote, URL, block_in_place, parallel_io};

/// A folder of blobs. A blob is durable before its digest is returned, so an event can never name
/// one that a crash has lost.
///
/// With an object store the folder is a cache: a blob enters it only once the store has it.
#[derive(Clone, Debug)]
pub struct Blobs {
    folder: PathBuf,
    remote: Option<Arc<Remote>>,
    holds: Arc<holds::Holds>,
    writer: Option<Arc<marks::Writer>>,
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
    #[error("{0}")]
    Setting(String),
    /// The store is out of reach or refuses this machine. Nothing is lost.
    #[error("cannot use the object store {store}: {cause}. {advice}")]
    Unavailable { store: String, cause: String, advice: &'static str },
    #[error(
        "the object store {store} has no {key}. Check DONEGATE_BLOBS_URL; `donegate copy-store` brings over what was stored without it"
    )]
    Missing { store: String, key: String },
    #[error(
        "cannot move data between the disk and the object store: {0}. Check that the disk has room; `donegate gc` frees some"
    )]
    Transfer(io::Error),
}

impl Blobs {
    pub fn open(folder: impl Into<PathBuf>) -> Result<Self, BlobError> {
        let blobs =
            Self { folder: folder.into(), remote: None, holds: Arc::default(), writer: None };
        fs::create_dir_all(&blobs.folder).map_err(|source| blobs.write_error(source))?;
        Ok(blobs)
    }

    /// The blobs of the object store that `env` names, if any, cached in the state folder.
    pub fn shared(home: &Path, env: &Environment) -> Result<Option<Self>, BlobError> {
        let Some(remote) = Remote::named_in(env)? else { return Ok(None) };
        // Each store gets its own cache, since a cached blob is taken to be in the store.
        let cache = home.join("shared").join(Digest::of(&remote.name).short());
        let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(&cache);
        made.map_err(|source| BlobError::Write { folder: cache.clone(), source })?;
        let (remote, blobs) = (Arc::new(remote), Self::open(cache.join("blobs"))?);
        let writer = marks::Writer::new(remote.clone(), blobs.folder.clone(), blobs.holds.clone());
        Ok(Some(Self { remote: Some(remote), writer: Some(writer), ..blobs }))
    }

    pub fn is_shared(&self) -> bool {
        self.remote.is_some()
    }

    pub fn remote(&self) -> Option<&Remote> {
        self.remote.as_deref()
    }

    pub fn put(&self, content: &[u8]) -> Result<Digest, BlobError> {
        let digest = Digest::of(content);
        self.protect([digest].into_iter())?;
        if self.open_local(digest).is_ok() { Ok(digest) } else { self.put_from(content) }
    }

    /// Stores a stream of any length in constant memory. A damaged copy is replaced.
    pub fn put_from(&self, content: impl Read) -> Result<Digest, BlobError> {
        let mut batch = self.batch();
        let digest = batch.put(content)?;
        batch.commit()?;
        Ok(digest)
    }

    /// For storing many blobs with one round of fsyncs.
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
            _ if self.is_shared() => {
                let mut content = Vec::new();
                let read = self.reader(digest)?.read_to_end(&mut content);
                read.map(|_| content).map_err(|source| BlobError::Read { path, source })
            }
            Ok(_) => Err(BlobError::Damaged { path }),
            Err(source) => Err(BlobError::Read { path, source }),
        }
    }

    pub fn get_json<T: DeserializeOwned>(&self, digest: Digest) -> Result<T, BlobError> {
        serde_json::from_slice(&self.get(digest)?)
            .map_err(|source| BlobError::Format { path: self.path(digest), source })
    }

    pub fn reader(&self, digest: Digest) -> Result<File, BlobError> {
        match (self.open_local(digest), self.remote()) {
            (Err(_), Some(remote)) => {
                let failed = |source| self.write_error(source);
                let (file, draft) = self.draft().map_err(failed)?.into_parts();
                let file = remote.fetch(BLOBS, digest, file)?;
                draft.persist(self.path(digest)).map_err(|it| failed(it.error))?;
                Ok(file)
            }
            (found, _) => found,
        }
    }

    /// Downloads the blobs that the cache lacks, in parallel.
    pub fn prefetch(&self, digests: impl Iterator<Item = Digest>) -> Result<(), BlobError> {
        if !self.is_shared() {
            return Ok(());
        }
        let wanted = Vec::from_iter(digests.filter(|digest| !self.path(*digest).exists()));
        parallel_io(&wanted, |digest| self.reader(*digest).map(drop)).map(drop)
    }

    /// As [`Blobs::reader`], from this machine's folder alone.
    pub fn open_local(&self, digest: Digest) -> Result<File, BlobError> {
        let path = self.path(digest);
        match File::open(&path).and_then(with_digest) {
            Ok((file, found)) if found == digest => Ok(file),
            Ok(_) => Err(BlobError::Damaged { path }),
            Err(source) => Err(BlobError::Read { path, source }),
        }
    }

    pub fn has(&self, digest: Digest) -> bool {
        self.path(digest).is_file()
    }

    pub fn sizes(&self) -> Result<HashMap<Digest, u64>, BlobError> {
        let size = |entry: fs::DirEntry| {
            let digest = entry.file_name().to_str()?.parse::<Digest>().ok()?;
            Some((digest, entry.metadata().map_or(0, |it| it.len())))
        };
        let all = fs::read_dir(&self.folder).and_then(|all| {
            all.filter_map(|entry| entry.map(size).transpose()).collect::<io::Result<_>>()
        });
        all.map_err(|source| BlobError::Read { path: self.folder.clone(), source })
    }

    /// The bytes stored under the digest, unverified. Empty if there are none.
    pub fn unchecked(&self, digest: Digest) -> Result<Vec<u8>, BlobError> {
        if let Some(remote) = self.remote() {
            return Ok(remote.read(&format!("{BLOBS}/{digest}"))?.unwrap_or_default());
        }
        match fs::read(self.path(digest)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            read => read.map_err(|source| BlobError::Read { path: self.path(digest), source }),
        }
    }

    /// Hard-links a durable, immutable file as a blob. Call [`Blobs::finish_adopting`] afterwards.
    pub fn adopt(&self, file: &Path, digest: Digest) -> Result<(), BlobError> {
        // A damaged copy would make the link fail.
        let _ = fs::remove_file(self.path(digest));
        if fs::hard_link(file, self.path(digest)).is_ok() {
            return Ok(());
        }
        self.put_from(File::open(file).map_err(|it| self.write_error(it))?).map(drop)
    }

    pub fn finish_adopting(&self) -> Result<(), BlobError> {
        let finish = || {
            // An adopted file keeps its mode, so the folder must keep other users out.
            let folder = File::open(&self.folder)?;
            folder.set_permissions(fs::Permissions::from_mode(0o700))?;
            folder.sync_all()
        };
        finish().map_err(|source| self.write_error(source))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        [self.folder()].into_iter().chain(self.remote().and_then(|it| it.folder.as_deref()))
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::with_prefix_in(".draft-", &self.folder)
    }

    pub fn path(&self, digest: Digest) -> PathBuf {
        self.folder.join(digest.to_string())
    }

    fn write_error(&self, source: io::Error) -> BlobError {
        BlobError::Write { folder: self.folder.clone(), source }
    }
}

/// Blobs being written. None can be read, or named in an event, before [`Batch::commit`].
pub struct Batch<'a> {
    blobs: &'a Blobs,
    drafts: Vec<(TempPath, Digest)>,
}

impl Batch<'_> {
    pub fn put(&mut self, content: impl Read) -> Result<Digest, BlobError> {
        let write = || {
            let mut draft = self.blobs.draft()?;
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
        blobs.protect(drafts.iter().map(|(_, digest)| *digest))?;
        if let Some(remote) = blobs.remote() {
            // A cached blob is verified when it is read, so it needs no fsync.
            let new = Vec::from_iter(drafts.iter().filter(|it| !blobs.path(it.1).exists()));
            parallel_io(&new, |(draft, digest)| {
                remote.send(BLOBS, *digest, &File::open(draft).map_err(BlobError::Transfer)?)
            })?;
            return drafts.into_iter().try_for_each(|(draft, digest)| {
                draft.persist(blobs.path(digest)).map_err(|it| blobs.write_error(it.error))
            });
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
pub fn sync(
    folder: &Path,
    mut paths: impl ExactSizeIterator<Item = impl AsRef<Path>>,
) -> io::Result<()> {
    // Flushing the whole disk also waits for other programs' writes, so it pays only in bulk.
    if paths.len() > 256 {
        return Ok(rustix::fs::syncfs(File::open(folder)?)?);
    }
    while paths.len() > 0 {
        let files = paths.by_ref().take(16).map(File::open).collect::<io::Result<Vec<_>>>()?;
        sync_together(&files)?;
    }
    Ok(())
}

/// Fsyncs that wait side by side share a commit of the journal, and a flush of the disk's cache.
fn sync_together(files: &[File]) -> io::Result<()> {
    let Some((first, others)) = files.split_first() else { return Ok(()) };
    std::thread::scope(|scope| {
        let start = |index: usize| {
            std::thread::Builder::new().spawn_scoped(scope, move || others[index].sync_all())
        };
        let threads = Vec::from_iter((0..others.len()).map(start));
        first.sync_all()?;
        others.iter().zip(threads).try_for_each(|(file, thread)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_no_thread) => file.sync_all(),
        })
    })
}

pub fn digest_of(content: impl Read) -> io::Result<Digest> {
    copy_and_digest(content, io::sink())
}

pub fn with_digest(mut file: File) -> io::Result<(File, Digest)> {
    let digest = digest_of(&file)?;
    file.rewind()?;
    Ok((file, digest))
}

pub fn copy_and_digest(from: impl Read, mut to: impl Write) -> io::Result<Digest> {
    let (mut from, mut hash) = (BufReader::with_capacity(1 << 16, from), Sha256::new());
    loop {
        let bytes = match from.fill_buf() {
            Ok([]) => return Ok(Digest::from(<[u8; 32]>::from(hash.finalize()))),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            read => read?,
        };
        hash.update(bytes);
        to.write_all(bytes)?;
        from.consume(from.buffer().len());
    }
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
