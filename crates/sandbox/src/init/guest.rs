//! PID 1 of a container or a microVM. The file system is there already, and the rest is as in the
//! native sandbox.

use std::fs::File;
use std::io::Write;
use std::os::unix::net::UnixStream;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::layers::WorkspaceKind;
use super::serve::Server;
use super::{confine, sys, tunnel};
use crate::protocol::{Plan, Ready, Step, StepError};
use crate::wire;

type SetUp = fn(&Plan) -> Result<(), StepError>;

/// Serves the supervisor at the other end of the two streams. Returns whether it succeeded.
pub(super) fn main(input: File, mut output: File, set_up: SetUp) -> bool {
    sys::ignore_broken_pipes();
    let Err(failure) = serve(input, &output, set_up) else { return true };
    // Fails only if the other side has gone, and then there is nobody to report to.
    let _ = wire::frame(&Err::<Ready, _>(failure)).and_then(|frame| output.write_all(&frame));
    false
}

fn serve(mut input: File, output: &File, set_up: SetUp) -> Result<(), StepError> {
    let mut output = output.try_clone().step("take the streams")?;
    let (plan, [inward, outward]): (Plan, [tunnel::Mac; 2]) =
        wire::receive(&mut input).step("read the plan")?;
    set_up(&plan)?;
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
    let ready = wire::frame(&Ok::<_, StepError>(Ready { overlay: false, landlock }));
    ready.and_then(|frame| output.write_all(&frame)).step("report to the supervisor")?;
    let streams = ((input.into(), inward), (output.into(), outward));
    let relay = move || {
        // The relay ends when the supervisor has gone, and the guest ends with this process.
        let _ = tunnel::inside::relay(to_server, alarms, streams);
        sys::exit(true)
    };
    std::thread::Builder::new().spawn(relay).step("start the tunnel")?;
    let _ = server.run();
    Ok(())
}
