//! The processes that a sandbox consists of: the keeper outside, and PID 1 inside.

mod commands;
mod confine;
mod container;
mod copy;
mod disk;
mod files;
mod keeper;
mod layers;
mod memory;
mod mounts;
mod processes;
mod renames;
mod root;
mod serve;
mod sys;
mod syscalls;
mod trees;
mod tunnel;
mod unmounted;

use crate::protocol::{GUEST, MARKER};

/// Runs before `main` in every program that links this crate, test binaries included, so that
/// none of them has to know that it doubles as the sandbox.
#[used]
#[unsafe(link_section = ".init_array")]
static DIVERT: extern "C" fn() = divert;

extern "C" fn divert() {
    if let Some(role) = std::env::var_os(MARKER) {
        sys::exit(if role == GUEST { container::guest::main() } else { keeper::main() });
    }
}
