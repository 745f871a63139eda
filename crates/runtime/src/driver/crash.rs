//! Crash points, for the test that kills a run at each one in turn. A release build has none.

use donegate_host::environment::Environment;

/// Kills this process at the point that `DONEGATE_CRASH_AT` counts to.
#[cfg(debug_assertions)]
pub(super) fn point(env: &Environment) {
    use std::sync::atomic::{AtomicU32, Ordering};

    use rustix::process::{Signal, getpid, kill_process};

    static PASSED: AtomicU32 = AtomicU32::new(0);
    let Some(wanted) = env.get(std::ffi::OsStr::new("DONEGATE_CRASH_AT")) else { return };
    if *wanted == *(PASSED.fetch_add(1, Ordering::Relaxed) + 1).to_string() {
        let _ = kill_process(getpid(), Signal::KILL);
    }
}

#[cfg(not(debug_assertions))]
pub(super) fn point(_: &Environment) {}
