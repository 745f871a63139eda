//! The processes that a sandbox consists of: the supervisor outside, and PID 1 inside.

mod commands;
mod confine;
mod container;
mod copy;
mod disk;
mod files;
mod guest;
mod host_mounts;
mod landlock_only;
mod layers;
mod memory;
mod microvm;
mod mounts;
mod processes;
mod program;
mod renames;
mod root;
mod serve;
mod supervisor;
mod sys;
mod syscalls;
mod tunnel;

use crate::protocol::{GUEST, MARKER, MICROVM_GUEST};

/// Runs before `main` in every program that links this crate, test binaries included, so that
/// none of them has to know that it doubles as the sandbox.
#[used]
#[unsafe(link_section = ".init_array")]
static DIVERT: extern "C" fn() = divert;

extern "C" fn divert() {
    if let Some(role) = std::env::var_os(MARKER) {
        sys::exit(match role.to_str() {
            Some(GUEST) => container::guest::main(),
            Some(MICROVM_GUEST) => microvm::guest::main(),
            _ => supervisor::main(),
        });
    }
}
