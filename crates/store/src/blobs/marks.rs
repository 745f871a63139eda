//! A readers-writer lock on an object store: many processes may write, or one may delete.
//!
//! Each process writes a marker object and then lists the markers, so of two that race at least one
//! sees the other. A writer then waits, and a sweeper gives up. Ages use the store's clock.
//!
//! ```text
//! marks/writer-ID      a process that may have stored what no log names yet
//! marks/sweeper-ID     a process that deletes
//! marks/generation-ID  renamed by each sweep, which voids what machines have cached
//! ```

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use donegate_core::digest::Digest;
use donegate_host::waiting::{self, Wait};
use parking_lot::Mutex;

use super::holds::Holds;
use super::remote::Object;
use super::{BlobError, Blobs, Remote, block_in_place};

const MARKS: &str = "marks";
const WRITER: &str = "writer-";
const SWEEPER: &str = "sweeper-";
const GENERATION: &str = "generation-";
const RENEWAL: Duration = Duration::from_secs(10);
/// A marker that has not been renewed for this long belongs to a dead process.
pub const MARK_LIFE: Duration = Duration::from_mins(1);
/// Covers the time between storing a blob and committing the row that names it.
const LINGER: Duration = Duration::from_secs(3);

fn new_key(kind: &str) -> String {
    let unique = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0);
    format!("{MARKS}/{kind}{unique:016x}")
}

fn put(remote: &Remote, key: &str) -> Result<(), BlobError> {
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let holder = format!("{} on {}", waiting::process(std::process::id()), host.trim());
    remote.write(key, holder.as_bytes())
}

/// All markers, as listed just after this process wrote its own.
struct Marks {
    own: String,
    all: Vec<Object>,
}

impl Marks {
    fn after_putting(remote: &Remote, key: &str) -> Result<Self, BlobError> {
        put(remote, key)?;
        Ok(Self { own: key.into(), all: remote.list(MARKS)? })
    }

    /// The keys of other processes' live markers.
    fn live(&self, kind: &str) -> Vec<&str> {
        let now = self.all.iter().find(|mark| mark.key == self.own).map(|mark| mark.modified);
        let lives = |mark: &&Object| now.is_none_or(|now| mark.modified + MARK_LIFE > now);
        let others = self.all.iter().filter(|it| it.key != self.own && it.name().starts_with(kind));
        others.filter(lives).map(|mark| mark.key.as_str()).collect()
    }

    /// Empty until the first sweep.
    fn generation(&self) -> String {
        let mut names =
            Vec::from_iter(self.all.iter().filter_map(|it| it.name().strip_prefix(GENERATION)));
        names.sort_unstable();
        if names.is_empty() { String::new() } else { Digest::of(names.concat()).short() }
    }
}

fn holder(remote: &Remote, key: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&remote.read(key).ok()??).into())
}

/// This process's marker. It is written on first use, and removed once the process is idle.
#[derive(Debug)]
pub(super) struct Writer {
    remote: Arc<Remote>,
    cache: PathBuf,
    holds: Arc<Holds>,
    key: String,
    turn: Mutex<Option<Turn>>,
}

#[derive(Debug)]
struct Turn {
    generation: String,
    used: Instant,
    /// Wall-clock time, which unlike `Instant` advances while the machine sleeps.
    renewed: SystemTime,
}

impl Turn {
    fn is_older_than(&self, age: Duration) -> bool {
        !self.renewed.elapsed().is_ok_and(|elapsed| elapsed < age)
    }
}

impl Writer {
    pub(super) fn new(remote: Arc<Remote>, cache: PathBuf, holds: Arc<Holds>) -> Arc<Self> {
        Arc::new(Self { remote, cache, holds, key: new_key(WRITER), turn: Mutex::default() })
    }

    /// Returns the generation. Afterwards, every cached blob is also in the object store.
    pub(super) fn enter(self: &Arc<Self>) -> Result<String, BlobError> {
        block_in_place(|| {
            let mut turn = self.turn.lock();
            if let Some(turn) = turn.as_mut().filter(|it| !it.is_older_than(MARK_LIFE / 2)) {
                turn.used = Instant::now();
                return Ok(turn.generation.clone());
            }
            let new = self.take_turn()?;
            let generation = new.generation.clone();
            if turn.replace(new).is_none() {
                let writer = Arc::downgrade(self);
                std::thread::spawn(move || Self::heartbeat(&writer));
            }
            Ok(generation)
        })
    }

    fn take_turn(&self) -> Result<Turn, BlobError> {
        let (remote, mut wait) = (&self.remote, Wait::begin());
        loop {
            let renewed = SystemTime::now();
            let marks = Marks::after_putting(remote, &self.key)?;
            let Some(&sweeper) = marks.live(SWEEPER).first() else {
                let generation = marks.generation();
                invalidate_cache(&self.cache, &generation).map_err(BlobError::Transfer)?;
                return Ok(Turn { generation, used: Instant::now(), renewed });
            };
            wait.tell(format_args!("the object store {remote:?}"), || holder(remote, sweeper));
            std::thread::sleep(Duration::from_millis(250));
        }
    }

    fn heartbeat(writer: &Weak<Self>) {
        loop {
            std::thread::sleep(LINGER / 3);
            let Some(writer) = writer.upgrade() else { return };
            let mut slot = writer.turn.lock();
            let Some(turn) = slot.as_mut() else { return };
            if !writer.holds.is_empty() {
                turn.used = Instant::now();
            }
            if turn.used.elapsed() > LINGER {
                *slot = None;
                // If this fails, the marker expires by itself.
                let _ = writer.remote.remove(std::slice::from_ref(&writer.key));
                return;
            }
            // After a failure, the next blob tries again and reports it.
            if turn.is_older_than(RENEWAL)
                && let Ok(renewed) = writer.take_turn()
            {
                *turn = Turn { used: turn.used, ..renewed };
            }
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if self.turn.lock().is_some() {
            let _ = self.remote.remove(std::slice::from_ref(&self.key));
        }
    }
}

/// Empties a cache that was filled before the last sweep.
fn invalidate_cache(cache: &Path, generation: &str) -> io::Result<()> {
    let memo = cache.with_file_name("generation");
    if fs::read_to_string(&memo).unwrap_or_default() == generation {
        return Ok(());
    }
    empty(cache)?;
    fs::write(memo, generation)
}

fn empty(cache: &Path) -> io::Result<()> {
    for entry in fs::read_dir(cache)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            match fs::remove_file(entry.path()) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                removed => removed?,
            }
        }
    }
    Ok(())
}

/// The right to delete objects. While this lives, no process writes any.
pub struct Sweeper {
    blobs: Blobs,
    marks: Marks,
    renewal: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

/// The result of asking for the right to delete.
pub enum SweepTurn {
    /// Holds `None` if there is no object store.
    Granted(Option<Sweeper>),
    HeldBy(String),
}

impl Blobs {
    /// Identifies the last sweep. Call it before assuming that the object store has something.
    pub fn generation(&self) -> Result<String, BlobError> {
        self.writer.as_ref().map_or_else(|| Ok(String::new()), Writer::enter)
    }

    pub fn sweep_turn(&self) -> Result<SweepTurn, BlobError> {
        let Some(remote) = self.remote.clone() else { return Ok(SweepTurn::Granted(None)) };
        let marks = Marks::after_putting(&remote, &new_key(SWEEPER))?;
        let mut sweeper = Sweeper { blobs: self.clone(), marks, renewal: None };
        let others = [WRITER, SWEEPER].map(|kind| sweeper.marks.live(kind)).concat();
        if let Some(other) = others.first() {
            let holder = holder(&remote, other).unwrap_or_else(|| "another process".into());
            return Ok(SweepTurn::HeldBy(holder));
        }
        let ((stop, stopped), key) = (mpsc::channel(), sweeper.marks.own.clone());
        let renew = move || {
            while stopped.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                let _ = put(&remote, &key);
            }
        };
        sweeper.renewal = Some((stop, std::thread::spawn(renew)));
        Ok(SweepTurn::Granted(Some(sweeper)))
    }
}

impl Sweeper {
    /// First invalidates every machine's cache, and removes the markers of dead processes.
    pub fn delete(&self, keys: &[String]) -> Result<(), BlobError> {
        let Some(remote) = self.blobs.remote() else { return Ok(()) };
        remote.write(&new_key(GENERATION), b"")?;
        let old = self.marks.all.iter().filter(|mark| mark.key != self.marks.own);
        remote.remove(&Vec::from_iter(old.map(|mark| mark.key.clone())))?;
        // One area at a time, so that after a crash every listed base still has its blobs.
        for area in keys.chunk_by(|a, b| a.split('/').next() == b.split('/').next()) {
            remote.remove(area)?;
        }
        empty(self.blobs.folder()).map_err(BlobError::Transfer)
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.renewal.take() {
            drop(stop);
            let _ = thread.join();
        }
        if let Some(remote) = self.blobs.remote() {
            let _ = remote.remove(std::slice::from_ref(&self.marks.own));
        }
    }
}
