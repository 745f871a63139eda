//! A sandbox in a container: the supervisor runs the engine, and this program is the image's PID 1.
//!
//! The workspace is a copy. An engine's daemon cannot see our mounts, and an overlay that it made
//! would lack `userxattr` and the help of [`super::renames`].

mod arguments;
mod binds;
pub(super) mod guest;

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::tunnel::Mac;
use super::{copy, supervisor, sys, tunnel};
use crate::isolation::stderr_tail;
use crate::protocol::{Plan, Ready, Step, StepError};
use crate::{Container, Engine, Isolation, wire};

const TO_START: Duration = Duration::from_secs(120);
/// How long the container may take to end by itself when its input closes.
const TO_END: Duration = Duration::from_secs(10);

pub(super) fn supervise(
    plan: &Plan,
    container: &Container,
    control: &UnixStream,
) -> Result<(), StepError> {
    sys::ignore_broken_pipes();
    let copied = copy::on_the_host(plan).step("copy the workspace")?;
    let workspace = File::open(plan.scratch.join("copy")).step("open the workspace")?;
    let step = format!("start a container with {}", container.engine.program());
    let macs = [Mac::new().step("make a key")?, Mac::new().step("make a key")?];
    let (engine, streams) = EngineProcess::start(plan, container).step(&step)?;
    let ready = match handshake(plan, &macs, control, &streams) {
        Ok(ready) => ready?,
        Err(error) => {
            drop((streams, engine));
            let log = stderr_tail(&fs::read(plan.scratch.join("engine.log")).unwrap_or_default());
            return Err(if log.is_empty() { error } else { io::Error::other(log) }).step(step);
        }
    };
    let (alarms, watcher) = UnixStream::pair().step("make a socket")?;
    wire::send(&alarms, &copied, &[]).step("watch the disk")?;
    supervisor::watch_disk(plan, watcher)?;
    let ready = Ok::<_, StepError>(Ready { overlay: false, ..ready });
    wire::send(control, &ready, &[workspace.as_fd()]).step("report to the harness")?;
    let ((input, output), [inward, outward]) = (streams, macs);
    // The relay ends when either side has gone, and the harness learns of that from its socket.
    let _ = tunnel::outside::relay(control, alarms, ((input, outward), (output, inward)));
    Ok(())
}

/// Sends PID 1 the plan and the tunnel's keys, and waits for its answer.
fn handshake(
    plan: &Plan,
    macs: &[Mac; 2],
    control: &UnixStream,
    (input, output): &(OwnedFd, OwnedFd),
) -> io::Result<Result<Ready, StepError>> {
    let mut plan = plan.clone();
    if let Isolation::Container(container) = &mut plan.isolation {
        container.env.clear();
    }
    io::Write::write_all(&mut File::from(output.try_clone()?), &wire::frame(&(plan, macs))?)?;
    let mut events = [PollFd::new(input, PollFlags::IN), PollFd::new(control, PollFlags::RDHUP)];
    wait(&mut events, TO_START)?;
    if events[0].revents().is_empty() {
        return Err(io::ErrorKind::TimedOut.into());
    }
    wire::receive(File::from(input.try_clone()?))
}

fn wait(events: &mut [PollFd], at_most: Duration) -> io::Result<usize> {
    let at_most = Timespec::try_from(at_most).map_err(io::Error::other)?;
    Ok(rustix::io::retry_on_intr(|| poll(events, Some(&at_most)))?)
}

/// The engine's process. Dropping it, after its streams, waits until the container is gone.
struct EngineProcess<'a> {
    container: &'a Container,
    name: String,
    process: Child,
}

impl<'a> EngineProcess<'a> {
    /// Also returns the container's output and its input.
    fn start(plan: &Plan, container: &'a Container) -> io::Result<(Self, (OwnedFd, OwnedFd))> {
        use std::hash::{BuildHasher, RandomState};
        let name = format!("donegate-{:016x}", RandomState::new().hash_one(()));
        let ((their_input, output), (input, their_output)) = (io::pipe()?, io::pipe()?);
        let process = container
            .command()
            .args(arguments::to_run(plan, container, &name)?)
            .current_dir(&*plan.scratch)
            .stdin(their_input)
            .stdout(their_output)
            .stderr(File::create(plan.scratch.join("engine.log"))?)
            .spawn()?;
        Ok((Self { container, name, process }, (input.into(), output.into())))
    }

    fn ends_by_itself(&mut self) -> io::Result<bool> {
        let ended = pidfd_open(Pid::from_child(&self.process), PidfdFlags::empty())?;
        wait(&mut [PollFd::new(&ended, PollFlags::IN)], TO_END)?;
        Ok(self.process.try_wait()?.is_some_and(|status| status.success()))
    }
}

impl Drop for EngineProcess<'_> {
    fn drop(&mut self) {
        if self.ends_by_itself().unwrap_or(false) {
            return;
        }
        let mut remove = self.container.command();
        remove.args(["rm", "--force", "--volumes"]).stdout(Stdio::null()).stderr(Stdio::null());
        remove.args((self.container.engine == Engine::Podman).then_some("--time=0"));
        // These fail if the container was never created, or the engine has exited.
        let _ = remove.arg(&self.name).status();
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
