//! PID 1 of a container. The engine has built the file system; the rest is as in the native sandbox.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::fs::Access;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::init::layers::WorkspaceKind;
use crate::init::serve::Server;
use crate::init::{confine, sys, tunnel};
use crate::protocol::{Plan, Ready, Step, StepError};
use crate::wire;

/// Returns whether it succeeded.
pub(in crate::init) fn main() -> bool {
    // gVisor lacks `close_range`, but an engine leaves no descriptors open.
    let _ = sys::reset_inherited_state();
    sys::ignore_broken_pipes();
    let Err(failure) = serve() else { return true };
    // Fails only if the other side has gone, and then there is nobody to report to.
    let _ = answer(&Err(failure));
    false
}

fn serve() -> Result<(), StepError> {
    let (input, output) = streams().step("take the standard streams")?;
    let mut input = File::from(input);
    let (plan, [inward, outward]): (Plan, [tunnel::Mac; 2]) =
        wire::receive(&mut input).step("read the plan")?;
    examine(&plan)?;
    rustix::process::umask(0o022.into());
    // Each command and connection takes several descriptors in this process.
    let files = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit { current: files.map(|most| most.min(1 << 16)), maximum: files },
    );
    let landlock = confine::confine_among_mounts(&plan)?;

    let (control, to_server) = UnixStream::pair().step("make a socket")?;
    let (disk, alarms) = UnixStream::pair().step("make a socket")?;
    let server = Server::start(&plan, WorkspaceKind::Copy { bytes: 0 }, &control, disk);
    let server = server.step("start serving")?;
    answer(&Ok(Ready { overlay: false, landlock })).step("report to the supervisor")?;
    let relay = move || {
        // The relay ends when the supervisor has gone, and the container ends with this process.
        let _ =
            tunnel::inside::relay(to_server, alarms, ((input.into(), inward), (output, outward)));
        sys::exit(true)
    };
    std::thread::Builder::new().spawn(relay).step("start the tunnel")?;
    let _ = server.run();
    Ok(())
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

fn streams() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok((io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?))
}

fn answer(ready: &Result<Ready, StepError>) -> io::Result<()> {
    File::from(streams()?.1).write_all(&wire::frame(ready)?)
}
