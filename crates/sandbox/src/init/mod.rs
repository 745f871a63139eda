//! The processes that a sandbox consists of: the supervisor outside, and PID 1 inside.

mod commands;
mod confine;
mod container;
mod copy;
mod disk;
mod files;
mod host_mounts;
mod landlock_only;
mod layers;
mod memory;
mod mounts;
mod processes;
mod renames;
mod root;
mod serve;
mod supervisor;
mod sys;
mod syscalls;
mod tunnel;

use crate::protocol::{GUEST, MARKER};

/// Runs before `main` in every program that links this crate, test binaries included, so that
/// none of them has to know that it doubles as the sandbox.
#[used]
#[unsafe(link_section = ".init_array")]
static DIVERT: extern "C" fn() = divert;

extern "C" fn divert() {
    if let Some(role) = std::env::var_os(MARKER) {
        sys::exit(if role == GUEST { container::guest::main() } else { supervisor::main() });
    }
}
