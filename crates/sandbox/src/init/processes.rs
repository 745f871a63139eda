//! Telling which command a process belongs to.
//!
//! A process can leave its group, its session and its parent, and an ordinary user has no cgroup to
//! hold it in. But it keeps its resource limits, and Linux does not use `RLIMIT_LOCKS`, so that
//! limit carries a tag for free. A process that changes its tag on purpose escapes only its
//! command's time limit: every other limit still covers it, and it ends with the sandbox.

use std::collections::HashMap;
use std::io;
use std::sync::LazyLock;

use rustix::process::{Pid, Resource, Rlimit, Signal, getpid, getrlimit, kill_process, setrlimit};

use super::sys;

/// The limit that carries the tag. gVisor refuses `RLIMIT_LOCKS`, and `RLIMIT_RSS` is unused too.
static TAG_LIMIT: LazyLock<Resource> =
    LazyLock::new(|| match setrlimit(Resource::Locks, getrlimit(Resource::Locks)) {
        Ok(()) => Resource::Locks,
        Err(_) => Resource::Rss,
    });

/// Large, so that a program which reads the tag as a limit finds it ample. Later tags count up.
pub(super) fn first_tag() -> u64 {
    let ample = if *TAG_LIMIT == Resource::Locks { 1 << 30 } else { 1 << 50 };
    getrlimit(*TAG_LIMIT).maximum.map_or(ample, |maximum| maximum / 2)
}

/// Tags the children that this process starts from now on.
pub(super) fn tag_next_children(tag: u64) -> io::Result<()> {
    Ok(setrlimit(*TAG_LIMIT, Rlimit { current: Some(tag), ..getrlimit(*TAG_LIMIT) })?)
}

/// Every process of the sandbox except this one, with its tag.
pub(super) fn all() -> impl Iterator<Item = (Pid, u64)> {
    let own = match getpid().is_init() {
        true => visible().filter(|process| !process.is_init()).collect(),
        false => descendants(),
    };
    own.into_iter()
        .filter_map(|process| Some((process, sys::soft_limit(process, *TAG_LIMIT).ok()?)))
}

/// Kills every process below this one, and returns whether there was any.
pub(super) fn kill_all() -> bool {
    if getpid().is_init() {
        return sys::kill_all_others();
    }
    let killed = descendants().into_iter().map(|process| kill_process(process, Signal::KILL));
    killed.filter(Result::is_ok).count() > 0
}

fn visible() -> impl Iterator<Item = Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

/// Without a PID namespace the server and the supervisor are subreapers, so this finds orphans too.
fn descendants() -> Vec<Pid> {
    let mut children = HashMap::<Option<Pid>, Vec<Pid>>::new();
    visible().for_each(|process| children.entry(parent(process)).or_default().push(process));
    let (mut found, mut next) = (Vec::new(), vec![getpid()]);
    while let Some(process) = next.pop() {
        let below = children.remove(&Some(process)).unwrap_or_default();
        found.extend(&below);
        next.extend(below);
    }
    found
}

fn parent(process: Pid) -> Option<Pid> {
    let status = std::fs::read(format!("/proc/{process}/stat")).ok()?;
    // The process's name comes first, in parentheses, and may hold any character.
    let after_name = std::str::from_utf8(status.rsplit(|byte| *byte == b')').next()?).ok()?;
    Pid::from_raw(after_name.split_whitespace().nth(1)?.parse().ok()?)
}
