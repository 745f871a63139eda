//! A sandbox in a microVM: QEMU and virtiofsd run in a native sandbox, whose files the guest mounts.
//!
//! ```text
//! supervisor ── jail (PID 1 of a native sandbox) ── virtiofsd, QEMU
//!     └─ tunnel, over a virtio serial port ───────────── guest's PID 1 ── commands
//! ```
//!
//! So the host's kernel enforces the view, and code that takes over the guest's kernel, or even
//! QEMU, is still in a sandbox. The workspace is a copy, since [`super::renames`] would replace
//! folders that the guest holds open.

mod arguments;
pub(super) mod guest;
mod initramfs;
mod jail;

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use rustix::event::{PollFd, PollFlags};

use self::jail::Jail;
use super::{supervisor, sys, tunnel};
use crate::isolation::stderr_tail;
use crate::protocol::{Plan, Step, StepError};
use crate::{Microvm, wire};

/// KVM can be present and yet hang, as under some hypervisors.
const TO_BOOT_WITH_KVM: Duration = Duration::from_secs(20);
const TO_BOOT_EMULATED: Duration = Duration::from_secs(180);

/// How much of the end of the guest's console is kept.
const KEPT: usize = 4096;

pub(super) fn supervise(
    plan: &Plan,
    microvm: &Microvm,
    control: &UnixStream,
) -> Result<(), StepError> {
    sys::ignore_broken_pipes();
    let (channel, their_channel) = UnixStream::pair().step("make a socket")?;
    // A guest that never reads its plan must not hold the supervisor, and with it the monitor.
    channel.set_write_timeout(Some(TO_BOOT_EMULATED)).step("make a socket")?;
    let (log, their_log) = io::pipe().step("make a pipe")?;
    let jail = Jail::prepare(plan, microvm, their_channel, their_log)?;
    let Some((namespaces, to_jail)) = supervisor::fork_namespaces(plan, |to_supervisor| {
        jail.main(to_supervisor);
        Ok(())
    })?
    else {
        return Ok(());
    };
    let log = std::thread::Builder::new().spawn(|| tail(log)).step("read the console")?;
    let copied: Result<u64, StepError> = wire::receive(&to_jail).step("start the monitor")?;
    let copied = copied?;
    let streams = channel.try_clone().map(|twin| (OwnedFd::from(twin), OwnedFd::from(channel)));
    let streams = streams.step("make a socket")?;
    if let Err(cause) = wait_for_boot(microvm, control, &streams.0) {
        drop(namespaces);
        return Err(with_log(cause, log)).step("boot the microVM");
    }
    match tunnel::handshake(plan, control, streams) {
        Ok(guest) => guest?.serve(plan, copied, control),
        Err(cause) => {
            drop(namespaces);
            Err(with_log(cause, log)).step("start in the microVM")
        }
    }
}

/// The guest sends a byte when it is up, and gets the time: its own clock knows only seconds, and
/// the host dates its files.
fn wait_for_boot(microvm: &Microvm, control: &UnixStream, channel: &OwnedFd) -> io::Result<()> {
    let at_most = if microvm.emulate { TO_BOOT_EMULATED } else { TO_BOOT_WITH_KVM };
    let mut events = [PollFd::new(channel, PollFlags::IN), PollFd::new(control, PollFlags::RDHUP)];
    supervisor::wait(&mut events, at_most)?;
    if events[0].revents().is_empty() {
        let advice = match microvm.emulate {
            true => "under emulation",
            false => {
                "under KVM, which may not work here, as in some virtual machines. Use a machine \
                 where it does, or set `sandbox.emulate = true`, which is slow"
            }
        };
        let seconds = at_most.as_secs();
        return Err(io::Error::other(format!("the guest did not answer in {seconds} s {advice}")));
    }
    if rustix::io::read(channel.as_fd(), &mut [0]) != Ok(1) {
        return Err(io::Error::other("it ended before the guest was up"));
    }
    File::from(channel.try_clone()?).write_all(&wire::frame(&SystemTime::now())?)
}

/// Reads for as long as the monitor lives, so that a guest can neither block on it nor fill a disk.
fn tail(mut log: PipeReader) -> Vec<u8> {
    let (mut kept, mut buffer) = (Vec::new(), [0; KEPT]);
    while let Ok(length @ 1..) = log.read(&mut buffer) {
        kept.extend(&buffer[..length]);
        kept.drain(..kept.len().saturating_sub(KEPT));
    }
    kept
}

/// The jail must have ended.
fn with_log(cause: io::Error, log: JoinHandle<Vec<u8>>) -> io::Error {
    match stderr_tail(&log.join().unwrap_or_default()) {
        log if log.is_empty() => cause,
        log => io::Error::other(format!("{cause}. Its last output: {log}")),
    }
}
