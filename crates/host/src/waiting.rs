//! Waiting for a lock, and saying who holds it.
//!
//! The notice is a `tracing` warning, which the command line prints and a server logs. The kernel
//! knows the holders, so a lock writes nothing and works on a full disk.

use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use donegate_core::text::one_line;

/// A shorter wait gets no notice.
pub const NOTICE_DELAY: Duration = Duration::from_secs(1);

/// Warns, at most once, that a wait is taking long.
pub struct Wait {
    next_look: Option<Instant>,
}

impl Wait {
    pub fn begin() -> Self {
        Self { next_look: Some(Instant::now() + NOTICE_DELAY) }
    }

    /// Call this at each retry. `holder` returns `None` if there is nobody to name.
    pub fn tell(&mut self, what: impl Display, holder: impl FnOnce() -> Option<String>) {
        if self.next_look.is_some_and(|due| due <= Instant::now()) {
            self.next_look = Some(Instant::now() + NOTICE_DELAY);
            if let Some(holder) = holder() {
                tell(what, &holder);
                self.next_look = None;
            }
        }
    }

    pub fn tell_of_file(&mut self, path: &Path) {
        self.tell(format_args!("the lock {}", path.display()), || holder(path));
    }
}

pub fn tell(what: impl Display, holder: &str) {
    let notice = one_line(&format!("Waiting for {what}, which is held by {holder}"), 2000);
    tracing::warn!("{notice}");
}

/// Describes the processes that have a lock on the file. `None` if only this process does.
pub fn holder(path: &Path) -> Option<String> {
    match holding(path, "lock:") {
        // The holder may belong to another user, or be in another container.
        processes if processes.is_empty() => Some("another process".into()),
        processes => others(processes),
    }
}

/// The other processes that have a write lock on some part of the file.
pub fn writer(path: &Path) -> Option<String> {
    others(holding(path, " WRITE "))
}

fn others(mut processes: Vec<u32>) -> Option<String> {
    processes.retain(|id| *id != std::process::id());
    let names = Vec::from_iter(processes.into_iter().take(5).map(process));
    (!names.is_empty()).then(|| names.join(" and "))
}

/// Searches open descriptors, since the process that took a lock may have left it to its children.
fn holding(path: &Path, mark: &str) -> Vec<u32> {
    let Ok(path) = path.canonicalize() else { return Vec::new() };
    let names = |folder: &str| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok())
    };
    let holds = |id: &u32| {
        names(&format!("/proc/{id}/fd")).any(|file| {
            fs::read_link(format!("/proc/{id}/fd/{file}")).is_ok_and(|open| open == path)
                && fs::read_to_string(format!("/proc/{id}/fdinfo/{file}"))
                    .is_ok_and(|facts| facts.contains(mark))
        })
    };
    names("/proc").filter(holds).collect()
}

/// Only the program and its subcommand are shown, since other arguments may hold a secret.
pub fn process(id: u32) -> String {
    let line = fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default();
    let line = String::from_utf8_lossy(&line);
    let mut words = line.split('\0');
    let program = words.next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    let subcommand = words.find(|word| *word != "--json").filter(|word| {
        program == "donegate" && word.starts_with(|first: char| first.is_ascii_lowercase())
    });
    let command = format!("{program} {}", subcommand.unwrap_or_default());
    format!("process {id} ({})", one_line(command.trim(), 40))
}

#[derive(Clone, Copy)]
pub enum Access {
    Shared,
    Exclusive,
}

/// A file lock, released on drop or when its process dies.
pub struct FileLock(File);

impl FileLock {
    /// Blocks until `file` is locked. `path` names it in the notice.
    pub fn wait_for(file: File, path: &Path, access: Access) -> io::Result<Self> {
        if try_lock(&file, access)? {
            return Ok(Self(file));
        }
        let (waiting, ended) = mpsc::channel::<()>();
        let mut wait = Wait::begin();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                while ended.recv_timeout(NOTICE_DELAY) == Err(RecvTimeoutError::Timeout) {
                    wait.tell_of_file(path);
                }
            });
            let _waiting = waiting;
            match access {
                Access::Shared => file.lock_shared(),
                Access::Exclusive => file.lock(),
            }
        })?;
        Ok(Self(file))
    }

    pub fn if_free(file: File) -> io::Result<Option<Self>> {
        Ok(try_lock(&file, Access::Exclusive)?.then(|| Self(file)))
    }
}

fn try_lock(file: &File, access: Access) -> io::Result<bool> {
    let tried = match access {
        Access::Shared => file.try_lock_shared(),
        Access::Exclusive => file.try_lock(),
    };
    match tried {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough while a child of another thread is between fork and exec.
        let _ = self.0.unlock();
    }
}
