//! The object store that machines share.
//!
//! ```text
//! blobs/DIGEST     a blob, or a pack of a base's files
//! bases/ID         the blobs that describe a base
//! inputs/RUN       what a run took from the machine that started it
//! shelves/RUN/     ignored files and HOME, until the run ends
//! marks/           who writes or deletes just now
//! ```

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use donegate_core::digest::Digest;
use donegate_host::environment::{Environment, variable};
use rayon::prelude::*;
use tokio::runtime::{Handle, RuntimeFlavor};

use super::{BlobError, with_digest};
use crate::database::URL_VARIABLE as DATABASE_URL;

pub const URL: &str = donegate_host::environment::BLOBS_URL;
pub const BLOBS: &str = "blobs";
const WORKERS: usize = 8;

/// An object store. Calls block, and retry for a while before they fail.
pub(super) trait Objects: Send + Sync {
    fn has(&self, key: &str) -> Result<bool, Failure>;
    /// Atomic, and durable on return.
    fn put(&self, key: &str, content: &mut dyn Read) -> Result<(), Failure>;
    /// False if there is no such object.
    fn get(&self, key: &str, to: &mut dyn io::Write) -> Result<bool, Failure>;
    fn list(&self, folder: &str) -> Result<Vec<Object>, Failure>;
    /// It is no error if some are gone already.
    fn remove(&self, keys: &[String]) -> Result<(), Failure>;
}

#[cfg_attr(not(feature = "fleet"), allow(dead_code))]
pub struct Object {
    pub key: String,
    pub size: u64,
    /// By the store's clock.
    pub modified: SystemTime,
}

impl Object {
    pub fn name(&self) -> &str {
        self.key.rsplit('/').next().unwrap_or_default()
    }

    pub fn digest(&self) -> Option<Digest> {
        self.name().parse().ok()
    }
}

#[cfg_attr(not(feature = "fleet"), expect(dead_code))]
pub(super) enum Failure {
    Store { cause: String, advice: &'static str },
    Disk(io::Error),
}

pub struct Remote {
    pub(super) objects: Box<dyn Objects>,
    /// Identifies the store, and holds no secret.
    pub(super) name: String,
    pub(super) folder: Option<PathBuf>,
}

impl std::fmt::Debug for Remote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl Remote {
    /// The object store that `env` names, if any. No request is sent yet.
    pub(super) fn named_in(env: &Environment) -> Result<Option<Self>, BlobError> {
        match variable(env, URL) {
            #[cfg(feature = "fleet")]
            Some(url) => super::bucket::open(url, env).map(Some).map_err(BlobError::Setting),
            #[cfg(not(feature = "fleet"))]
            Some(_) => Err(BlobError::Setting(format!(
                "this donegate was built without the `fleet` feature, which {URL} needs. Unset the variable, or use the default build"
            ))),
            None if variable(env, DATABASE_URL).is_some() => Err(BlobError::Setting(format!(
                "{DATABASE_URL} is set and {URL} is not, so other machines would see runs without their files. Set it to s3://BUCKET/PREFIX or file:///FOLDER"
            ))),
            None => Ok(None),
        }
    }

    pub fn read(&self, key: &str) -> Result<Option<Vec<u8>>, BlobError> {
        let mut content = Vec::new();
        Ok(self.call(|objects| objects.get(key, &mut content))?.then_some(content))
    }

    pub fn write(&self, key: &str, mut content: &[u8]) -> Result<(), BlobError> {
        self.call(|objects| objects.put(key, &mut content))
    }

    pub fn has(&self, key: &str) -> Result<bool, BlobError> {
        self.call(|objects| objects.has(key))
    }

    pub fn require(&self, key: &str) -> Result<(), BlobError> {
        let missing = || BlobError::Missing { store: self.name.clone(), key: key.into() };
        self.has(key)?.then_some(()).ok_or_else(missing)
    }

    pub fn remove_all(&self, folder: &str) -> Result<(), BlobError> {
        self.remove(&Vec::from_iter(self.list(folder)?.into_iter().map(|object| object.key)))
    }

    pub fn list(&self, folder: &str) -> Result<Vec<Object>, BlobError> {
        self.call(|objects| objects.list(folder))
    }

    pub fn remove(&self, keys: &[String]) -> Result<(), BlobError> {
        self.call(|objects| objects.remove(keys))
    }

    pub fn send(&self, area: &str, digest: Digest, mut file: &File) -> Result<(), BlobError> {
        // Checking first costs a round trip, as much as uploading a small file.
        let is_large = file.metadata().is_ok_and(|it| it.len() > 64 << 10);
        let key = format!("{area}/{digest}");
        if is_large && self.has(&key)? {
            return Ok(());
        }
        self.call(|objects| {
            file.rewind().map_err(Failure::Disk)?;
            objects.put(&key, &mut file)
        })
    }

    /// Downloads into an empty file, verifies the digest, and rewinds the file.
    pub fn fetch(&self, area: &str, digest: Digest, mut to: File) -> Result<File, BlobError> {
        let key = format!("{area}/{digest}");
        if !self.call(|objects| objects.get(&key, &mut to))? {
            return Err(BlobError::Missing { store: self.name.clone(), key });
        }
        match to.rewind().and_then(|()| with_digest(to)).map_err(BlobError::Transfer)? {
            (file, found) if found == digest => Ok(file),
            _ => Err(BlobError::Damaged { path: Path::new(&self.name).join(key) }),
        }
    }

    fn call<T>(
        &self,
        call: impl FnOnce(&dyn Objects) -> Result<T, Failure>,
    ) -> Result<T, BlobError> {
        block_in_place(|| call(&*self.objects)).map_err(|error| match error {
            Failure::Disk(error) => BlobError::Transfer(error),
            Failure::Store { cause, advice } => {
                BlobError::Unavailable { store: self.name.clone(), cause, advice }
            }
        })
    }
}

/// Runs blocking work without stalling an async caller's other tasks, such as lease renewal.
pub fn block_in_place<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

/// Does `work` on several items at a time, and starts no more after a failure. The order is kept.
pub fn parallel_io<I: Sync, T: Send, E: Send>(
    items: &[I],
    work: impl Fn(&I) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    // The work waits on the network, so it needs more threads than rayon's global pool has.
    let pool = || rayon::ThreadPoolBuilder::new().num_threads(WORKERS.min(items.len())).build();
    match (items.len() > 1).then(pool) {
        Some(Ok(pool)) => block_in_place(|| {
            pool.install(|| items.par_iter().with_max_len(1).map(&work).collect())
        }),
        _ => items.iter().map(work).collect(),
    }
}
