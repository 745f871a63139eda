//! The limit on memory. `RLIMIT_AS` will not do: node and Go reserve far more than they use.
//!
//! Processes are counted here too where the kernel cannot: `RLIMIT_NPROC` is for a whole user, so
//! it needs a user namespace, and gVisor ignores it.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::processes;
use crate::protocol::Plan;
use crate::{Ending, Isolation, Limits, wire};

const INTERVAL: Duration = Duration::from_millis(50);

/// Starts a watcher thread. Past a limit, it sends on the returned socket the tag of the command
/// that uses most, and waits for a reply that the command has ended.
pub(super) fn watch(plan: &Plan) -> io::Result<UnixStream> {
    let Limits { memory: limit, processes, .. } = plan.limits;
    let most_threads = (plan.isolation != Isolation::Native).then_some(u64::from(processes));
    let (ours, theirs) = UnixStream::pair()?;
    std::thread::Builder::new().spawn(move || -> io::Result<()> {
        let mut cost = Duration::ZERO;
        loop {
            // With thousands of processes, polling must not become the main load.
            std::thread::sleep((cost * 10).clamp(INTERVAL, 10 * INTERVAL));
            let started = Instant::now();
            // RSS is cheap to read but counts a shared page in each fork, so PSS confirms it.
            let over = largest_if_over(limit, resident).and_then(|_| {
                largest_if_over(limit, |process| {
                    proportional(process).or_else(|| resident(process))
                })
            });
            let crowded = most_threads.and_then(|most| largest_if_over(most, threads));
            let crowded = crowded.map(|tag| (tag, Ending::TooManyProcesses));
            let over = crowded.or(over.map(|tag| (tag, Ending::OutOfMemory)));
            cost = started.elapsed();
            if let Some(over) = over {
                wire::send(&ours, &over, &[])?;
                wire::receive::<()>(&ours)?;
            }
        }
    })?;
    Ok(theirs)
}

fn largest_if_over(limit: u64, measure: impl Fn(Pid) -> Option<u64>) -> Option<u64> {
    let mut by_command = BTreeMap::<u64, u64>::new();
    for (process, tag) in processes::all() {
        *by_command.entry(tag).or_default() += measure(process).unwrap_or(0);
    }
    let (largest, _) = by_command.iter().max_by_key(|(_, bytes)| **bytes)?;
    (by_command.values().sum::<u64>() > limit).then_some(*largest)
}

/// Both measures leave out file-backed pages, since the kernel can drop those.
fn resident(process: Pid) -> Option<u64> {
    let apart = sum_of(process, "status", &["RssAnon:", "RssShmem:", "VmSwap:"]);
    // gVisor reports only the total.
    Some(apart.or_else(|| sum_of(process, "status", &["VmRSS:"]))? << 10)
}

fn threads(process: Pid) -> Option<u64> {
    sum_of(process, "status", &["Threads:"])
}

fn proportional(process: Pid) -> Option<u64> {
    let shares = sum_of(process, "smaps_rollup", &["Pss_Anon:", "Pss_Shmem:", "SwapPss:"]);
    // gVisor has no PSS. This at least leaves out file-backed pages, such as PID 1's program.
    Some(shares.or_else(|| sum_of(process, "smaps", &["Anonymous:"]))? << 10)
}

fn sum_of(process: Pid, file: &str, fields: &[&str]) -> Option<u64> {
    let text = fs::read(format!("/proc/{process}/{file}")).ok()?;
    let text = String::from_utf8_lossy(&text);
    let numbers = text.lines().filter_map(|line| {
        let mut words = line.split_whitespace();
        fields.contains(&words.next()?).then(|| words.next()?.parse::<u64>().ok())?
    });
    numbers.reduce(u64::saturating_add)
}
