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
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use donegate_core::digest::Digest;
use donegate_host::environment::Environment;
use donegate_host::environment::variable;
use tokio::runtime::{Handle, RuntimeFlavor};

use super::{BlobError, with_digest};
use crate::database::URL_VARIABLE as DATABASE_URL;

pub const URL: &str = donegate_host::environment::BLOBS_URL;
/// The folder of objects that are named by their digests.
pub const BLOBS: &str = "blobs";
/// How many objects move at a time.
const LANES: usize = 8;

/// Its calls block, and try again for a while before they fail.
pub(super) trait Objects: Send + Sync {
    fn has(&self, key: &str) -> Result<bool, Fault>;
    /// The object shows whole or not at all, and is durable on return.
    fn put(&self, key: &str, content: &mut dyn Read) -> Result<(), Fault>;
    /// False if there is no such object.
    fn get(&self, key: &str, to: &mut dyn io::Write) -> Result<bool, Fault>;
    fn list(&self, folder: &str) -> Result<Vec<Object>, Fault>;
    /// It is no error if some are gone already.
    fn remove(&self, keys: &[String]) -> Result<(), Fault>;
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
pub(super) enum Fault {
    Store { cause: String, advice: &'static str },
    Disk(io::Error),
}

pub struct Remote {
    pub(super) objects: Box<dyn Objects>,
    /// Tells it from other stores, and holds no secret.
    pub(super) name: String,
    /// Where a `file://` store lies.
    pub(super) folder: Option<PathBuf>,
}

impl std::fmt::Debug for Remote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl Remote {
    /// The one that the variables name, if any. Nothing is sent yet.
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

    /// Stores a file under its digest.
    pub fn send(&self, area: &str, digest: Digest, mut file: &File) -> Result<(), BlobError> {
        // Asking first costs a round trip, which is all that a small file costs.
        let is_large = file.metadata().is_ok_and(|it| it.len() > 64 << 10);
        let key = format!("{area}/{digest}");
        if is_large && self.has(&key)? {
            return Ok(());
        }
        self.call(|objects| {
            file.rewind().map_err(Fault::Disk)?;
            objects.put(&key, &mut file)
        })
    }

    /// Fills an empty file, checks it against the digest, and winds it back.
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

    fn call<T>(&self, call: impl FnOnce(&dyn Objects) -> Result<T, Fault>) -> Result<T, BlobError> {
        aside(|| call(&*self.objects)).map_err(|fault| match fault {
            Fault::Disk(error) => BlobError::Transfer(error),
            Fault::Store { cause, advice } => {
                BlobError::Unavailable { store: self.name.clone(), cause, advice }
            }
        })
    }
}

/// Waits on the network without holding up the other tasks of an async caller, such as the
/// renewal of a lease.
pub fn aside<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

/// Does `work` on several items at a time, and starts no more after a failure. The order is kept.
pub fn in_lanes<I: Sync, T: Send, E: Send>(
    items: &[I],
    work: impl Fn(&I) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    if items.len() < 2 {
        return items.iter().map(work).collect();
    }
    let next = AtomicUsize::new(0);
    let lane = || {
        let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let outcomes = places.map_while(|place| Some((place, work(items.get(place)?))));
        let stop_on_failure = |(_, outcome): &(usize, Result<T, E>)| {
            if outcome.is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
        };
        Vec::from_iter(outcomes.inspect(stop_on_failure))
    };
    let mut outcomes = aside(|| {
        std::thread::scope(|scope| {
            let lanes = Vec::from_iter((0..LANES.min(items.len())).map(|_| scope.spawn(lane)));
            let ended = lanes.into_iter().map(|lane| lane.join());
            Vec::from_iter(
                ended.flat_map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
            )
        })
    });
    outcomes.sort_by_key(|(place, _)| *place);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}
