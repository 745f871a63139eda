//! PID 1 of a container, which is reached through its standard streams.

use std::io;
use std::os::fd::AsFd;

use rustix::fs::Access;

use crate::init::{guest, sys};
use crate::protocol::{Plan, Step, StepError};

/// Returns whether it succeeded.
pub(in crate::init) fn main() -> bool {
    // gVisor lacks `close_range`, but an engine leaves no descriptors open.
    let _ = sys::reset_inherited_state();
    match (io::stdin().as_fd().try_clone_to_owned(), io::stdout().as_fd().try_clone_to_owned()) {
        (Ok(input), Ok(output)) => guest::main(input.into(), output.into(), examine),
        _ => false,
    }
}

/// Checks the container, since an engine's configuration can overrule its command line.
fn examine(plan: &Plan) -> Result<(), StepError> {
    if !rustix::process::getpid().is_init() {
        return Err(io::Error::other("the engine started another first")).step("become PID 1");
    }
    rustix::fs::access(&*plan.workspace, Access::WRITE_OK).step(format_args!(
        "write to the workspace as uid {} of the container",
        rustix::process::getuid().as_raw()
    ))
}
