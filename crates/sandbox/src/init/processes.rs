//! Telling which command a process belongs to.
//!
//! A process can leave its group, its session and its parent, and an ordinary user has no cgroup to
//! hold it in. But it keeps its resource limits, and Linux does not use `RLIMIT_LOCKS`. So that
//! limit carries a tag, at no cost to a command's start. A process that changes its tag on purpose
//! outlives its command's time limit, and nothing else: every other limit and ending covers it.

use std::io;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};

use super::sys;

/// Large, so that a program which reads it as a limit finds it ample, and with room above it.
pub(super) fn first_tag() -> u64 {
    getrlimit(Resource::Locks).maximum.map_or(1 << 30, |maximum| maximum / 2)
}

/// Tags the children that this process starts from now on.
pub(super) fn tag_next_children(tag: u64) -> io::Result<()> {
    let limit = Rlimit { current: Some(tag), ..getrlimit(Resource::Locks) };
    Ok(setrlimit(Resource::Locks, limit)?)
}

/// Every process but PID 1, with its tag.
pub(super) fn all() -> impl Iterator<Item = (Pid, u64)> {
    std::fs::read_dir("/proc").into_iter().flatten().filter_map(|entry| {
        let process = Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?)?;
        (!process.is_init()).then_some((process, sys::locks_limit(process).ok()?))
    })
}
