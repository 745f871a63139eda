//! A sandbox in a container: the keeper runs the engine, and this program is the image's PID 1.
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

use super::tunnel::Seal;
use super::{copy, keeper, sys, tunnel};
use crate::isolation::last_words;
use crate::protocol::{Failure, Plan, Ready, Step};
use crate::{Container, Engine, Isolation, wire};

const TO_START: Duration = Duration::from_secs(120);
/// How long the container may take to end by itself when its input closes.
const TO_END: Duration = Duration::from_secs(10);

pub(super) fn keep(
    plan: &Plan,
    container: &Container,
    control: &UnixStream,
) -> Result<(), Failure> {
    sys::ignore_broken_pipes();
    let copied = copy::on_the_host(plan).step("copy the workspace")?;
    let workspace = File::open(plan.scratch.join("copy")).step("open the workspace")?;
    let step = format!("start a container with {}", container.engine.program());
    let seals = [Seal::new().step("make a key")?, Seal::new().step("make a key")?];
    let (engine, streams) = Running::start(plan, container).step(&step)?;
    let ready = match greet(plan, &seals, control, &streams) {
        Ok(ready) => ready?,
        Err(error) => {
            drop((streams, engine));
            let said = last_words(&fs::read(plan.scratch.join("engine.log")).unwrap_or_default());
            return Err(if said.is_empty() { error } else { io::Error::other(said) }).step(step);
        }
    };
    let (alarms, watcher) = UnixStream::pair().step("make a socket")?;
    wire::send(&alarms, &copied, &[]).step("watch the disk")?;
    keeper::watch_disk(plan, watcher)?;
    let ready = Ok::<_, Failure>(Ready { overlay: false, ..ready });
    wire::send(control, &ready, &[workspace.as_fd()]).step("report to the harness")?;
    let ((input, output), [inward, outward]) = (streams, seals);
    // The relay ends when either side has gone, and the harness learns of that from its socket.
    let _ = tunnel::outside::relay(control, alarms, ((input, outward), (output, inward)));
    Ok(())
}

/// Sends PID 1 the plan and the tunnel's keys, and waits for its answer.
fn greet(
    plan: &Plan,
    seals: &[Seal; 2],
    control: &UnixStream,
    (input, output): &(OwnedFd, OwnedFd),
) -> io::Result<Result<Ready, Failure>> {
    let mut plan = plan.clone();
    if let Isolation::Container(container) = &mut plan.isolation {
        container.env.clear();
    }
    io::Write::write_all(&mut File::from(output.try_clone()?), &wire::frame(&(plan, seals))?)?;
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
struct Running<'a> {
    container: &'a Container,
    name: String,
    process: Child,
}

impl<'a> Running<'a> {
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

impl Drop for Running<'_> {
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
