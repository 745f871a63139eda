//! How the supervisor starts a guest's PID 1, and then stands in for it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use super::{Direction, Mac, outside};
use crate::init::supervisor;
use crate::protocol::{Plan, Ready, Step, StepError};
use crate::{Isolation, wire};

const TO_START: Duration = Duration::from_secs(120);

/// A guest that has said that it is ready.
pub(in crate::init) struct Guest {
    landlock: bool,
    streams: (Direction, Direction),
}

/// Sends PID 1 the plan and the tunnel's keys, and waits for its answer.
pub(in crate::init) fn handshake(
    plan: &Plan,
    control: &UnixStream,
    (input, output): (OwnedFd, OwnedFd),
) -> io::Result<Result<Guest, StepError>> {
    let mut plan = plan.clone();
    if let Isolation::Container(container) = &mut plan.isolation {
        container.env.clear();
    }
    let macs = [Mac::new()?, Mac::new()?];
    let mut output = File::from(output);
    output.write_all(&wire::frame(&(plan, &macs))?)?;
    let answer = Answer { input: &input, control, until: Instant::now() + TO_START };
    let ready: Result<Ready, StepError> = wire::receive(answer)?;
    let [inward, outward] = macs;
    let streams = ((input, outward), (output.into(), inward));
    Ok(ready.map(|ready| Guest { landlock: ready.landlock, streams }))
}

/// A guest that stops in the middle of its answer must not hold the supervisor.
struct Answer<'a> {
    input: &'a OwnedFd,
    control: &'a UnixStream,
    until: Instant,
}

impl Read for Answer<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut events =
            [PollFd::new(self.input, PollFlags::IN), PollFd::new(self.control, PollFlags::RDHUP)];
        supervisor::wait(&mut events, self.until.saturating_duration_since(Instant::now()))?;
        if events[0].revents().is_empty() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(rustix::io::read(self.input, buffer)?)
    }
}

impl Guest {
    /// Tells the harness that the sandbox is ready, and relays until either side has gone. The
    /// workspace's copy took `copied` bytes.
    pub(in crate::init) fn serve(
        self,
        plan: &Plan,
        copied: u64,
        control: &UnixStream,
    ) -> Result<(), StepError> {
        let workspace = File::open(plan.scratch.join("copy")).step("open the workspace")?;
        let (alarms, watcher) = UnixStream::pair().step("make a socket")?;
        wire::send(&alarms, &copied, &[]).step("watch the disk")?;
        supervisor::watch_disk(plan, watcher)?;
        let ready = Ok::<_, StepError>(Ready { overlay: false, landlock: self.landlock });
        wire::send(control, &ready, &[workspace.as_fd()]).step("report to the harness")?;
        // However it ends, the harness learns of that from its socket.
        let _ = outside::relay(control, alarms, self.streams);
        Ok(())
    }
}
