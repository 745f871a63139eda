//! A sandbox in a container: the supervisor runs the engine, and this program is the image's PID 1.
//!
//! The workspace is a copy. An engine's daemon cannot see our mounts, and an overlay that it made
//! would lack `userxattr` and the help of [`super::renames`].

mod arguments;
mod binds;
pub(super) mod guest;

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::{copy, supervisor, sys, tunnel};
use crate::isolation::stderr_tail;
use crate::protocol::{Plan, Step, StepError};
use crate::{Container, Engine};

/// How long the container may take to end by itself when its input closes.
const TO_END: Duration = Duration::from_secs(10);

pub(super) fn supervise(
    plan: &Plan,
    container: &Container,
    control: &UnixStream,
) -> Result<(), StepError> {
    sys::ignore_broken_pipes();
    let copied = copy::on_the_host(plan).step("copy the workspace")?;
    let step = format!("start a container with {}", container.engine.program());
    let (engine, streams) = EngineProcess::start(plan, container).step(&step)?;
    match tunnel::handshake(plan, control, streams) {
        Ok(guest) => guest?.serve(plan, copied, control),
        Err(error) => {
            drop(engine);
            let log = stderr_tail(&fs::read(plan.scratch.join("engine.log")).unwrap_or_default());
            Err(if log.is_empty() { error } else { io::Error::other(log) }).step(step)
        }
    }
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
        supervisor::wait(&mut [PollFd::new(&ended, PollFlags::IN)], TO_END)?;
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
