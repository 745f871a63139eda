//! Crash points, for the test that kills a run at each one in turn. A release build has none.

use std::sync::atomic::{AtomicU32, Ordering};

use donegate_host::environment::{Environment, variable};
use rustix::process::{Signal, getpid, kill_process};

/// Kills this process at the Nth crash point, where N is `DONEGATE_CRASH_AT`.
pub(crate) fn point(env: &Environment) {
    static PASSED: AtomicU32 = AtomicU32::new(0);
    if cfg!(debug_assertions)
        && let Some(wanted) = variable(env, "DONEGATE_CRASH_AT")
        && wanted == (PASSED.fetch_add(1, Ordering::Relaxed) + 1).to_string()
    {
        let _ = kill_process(getpid(), Signal::KILL);
    }
}
