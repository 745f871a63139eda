//! The supervisor: it stays outside the namespaces, creates them, and ends them with the harness.

use std::fs;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions, kill_process, pidfd_open, waitpid};
use rustix::thread::{ThreadNameSpaceType, move_into_thread_name_spaces};

use super::host_mounts::HostMounts;
use super::{container, disk, landlock_only, microvm, serve, sys};
use crate::protocol::{Plan, Ready, Step, StepError};
use crate::{Isolation, owner, wire};

const NAMESPACES: i32 = libc::CLONE_NEWUSER
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUTS
    | libc::CLONE_NEWCGROUP;

/// Returns whether it succeeded. It forks, so it returns in both the supervisor and PID 1.
pub(super) fn main() -> bool {
    let reset = sys::reset_inherited_state();
    let Ok(control) = io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from) else {
        return false;
    };
    let outcome = wire::receive(&control).step("read the plan").and_then(|plan| {
        reset.step("close inherited files")?;
        supervise(&plan, &control)
    });
    let Err(failure) = outcome else { return true };
    // Fails only if the other side has gone, and then there is nobody to report to.
    let _ = wire::send(&control, &Err::<Ready, _>(failure), &[]);
    false
}

fn supervise(plan: &Plan, control: &UnixStream) -> Result<(), StepError> {
    rustix::thread::set_name(c"donegate-box").step("name the process")?;
    rustix::process::umask(0o022.into());
    prepare_scratch(&plan.scratch).step(format_args!("prepare {}", plan.scratch.display()))?;
    match &plan.isolation {
        Isolation::Native => supervise_namespaces(plan, control),
        Isolation::Container(container) => container::supervise(plan, container, control),
        Isolation::Microvm(microvm) => microvm::supervise(plan, microvm, control),
        Isolation::Landlock => landlock_only::supervise(plan, control),
    }
}

fn supervise_namespaces(plan: &Plan, control: &UnixStream) -> Result<(), StepError> {
    let owner = owner();
    let host_mounts = HostMounts::open_as_host(plan, owner);
    let init = |supervisor| serve::main(plan, host_mounts, owner.is_some(), control, supervisor);
    let Some((namespaces, to_init)) = fork_namespaces(plan, init)? else { return Ok(()) };
    let ended = namespaces.ended()?;
    watch_disk(plan, to_init)?;
    wait_for_the_end(control, &ended)
}

/// The first process of a sandbox's namespaces. Dropping it ends all that is in them.
pub(super) struct Namespaces(Pid);

impl Namespaces {
    fn ended(&self) -> Result<OwnedFd, StepError> {
        pidfd_open(self.0, PidfdFlags::empty()).step("watch the first process")
    }
}

impl Drop for Namespaces {
    fn drop(&mut self) {
        // The kernel kills the whole namespace with its first process, and reports that one last.
        let _ = kill_process(self.0, Signal::KILL);
        let _ = waitpid(Some(self.0), WaitOptions::empty());
    }
}

/// Runs `init` as PID 1 of new namespaces, once its user is mapped. The two processes get a socket
/// to each other. It returns in both, and in PID 1 with `None`. No thread may have been started.
pub(super) fn fork_namespaces(
    plan: &Plan,
    init: impl FnOnce(UnixStream) -> Result<(), StepError>,
) -> Result<Option<(Namespaces, UnixStream)>, StepError> {
    let owner = owner();
    let (mut to_init, mut to_supervisor) = UnixStream::pair().step("make a socket")?;
    // SAFETY: there is one thread: `main` has not run, and the supervisor starts its own later.
    let Some(first) = unsafe { sys::fork_into(NAMESPACES) }.step("create namespaces")? else {
        drop(to_init);
        if to_supervisor.read_exact(&mut [0]).is_err() {
            // The supervisor failed, and reports why.
            return Ok(None);
        }
        return init(to_supervisor).map(|()| None);
    };
    drop((init, to_supervisor));
    let namespaces = Namespaces(first);
    if owner.is_none() {
        fs::write(format!("/proc/{first}/setgroups"), "deny").step("map the user")?;
    }
    map_user(first, plan.user, owner.unwrap_or(plan.user)).step("map the user")?;
    if owner.is_none() {
        // In that namespace the supervisor can measure even a folder that a command made
        // unreadable.
        move_into_thread_name_spaces(namespaces.ended()?.as_fd(), ThreadNameSpaceType::USER)
            .step("join the user namespace")?;
    }
    to_init.write_all(&[0]).step("release the first process")?;
    Ok(Some((namespaces, to_init)))
}

fn prepare_scratch(scratch: &Path) -> io::Result<()> {
    fs::create_dir_all(scratch)?;
    let Some((uid, gid)) = owner() else { return Ok(()) };
    for folder in [scratch.to_owned(), scratch.join("upper"), scratch.join("home")] {
        if folder.exists() {
            std::os::unix::fs::chown(folder, Some(uid), Some(gid))?;
        }
    }
    Ok(())
}

pub(super) fn watch_disk(plan: &Plan, server: UnixStream) -> Result<(), StepError> {
    let (scratch, limit) = (plan.scratch.to_path_buf(), plan.limits.disk);
    let watch = std::thread::Builder::new().spawn(move || disk::watch(&scratch, limit, server));
    watch.map(drop).step("watch the disk")
}

/// Returns when the harness has hung up or the server has ended.
pub(super) fn wait_for_the_end(control: &UnixStream, server: &OwnedFd) -> Result<(), StepError> {
    let mut events = [PollFd::new(control, PollFlags::RDHUP), PollFd::new(server, PollFlags::IN)];
    rustix::io::retry_on_intr(|| poll(&mut events, None)).map(drop).step("wait for the end")
}

pub(super) fn wait(events: &mut [PollFd], at_most: Duration) -> io::Result<usize> {
    let at_most = Timespec::try_from(at_most).map_err(io::Error::other)?;
    Ok(rustix::io::retry_on_intr(|| poll(events, Some(&at_most)))?)
}

/// Makes one uid and one gid of the host the only ones in a process's user namespace.
pub(super) fn map_user(process: Pid, inside: (u32, u32), outside: (u32, u32)) -> io::Result<()> {
    fs::write(format!("/proc/{process}/uid_map"), format!("{} {} 1", inside.0, outside.0))?;
    fs::write(format!("/proc/{process}/gid_map"), format!("{} {} 1", inside.1, outside.1))
}
