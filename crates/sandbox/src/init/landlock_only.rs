//! A sandbox under Landlock alone, for machines that refuse namespaces.
//!
//! Nothing can be mounted or hidden, only refused. So the workspace is a copy in the scratch folder,
//! and the plan's mounts become rules about the host's own paths.

use std::fs;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};
use rustix::process::{self, PidfdFlags, Resource, Signal, WaitId, WaitIdOptions, WaitOptions};

use super::layers::WorkspaceKind;
use super::{confine, copy, processes, supervisor, sys, syscalls};
use crate::owner;
use crate::protocol::{Mount, Plan, Step, StepError};

/// The first ABI that scopes signals. Without that, a command could kill the harness.
const NEEDED: ABI = ABI::V6;

/// Read from the host, since the sandbox's own versions cannot be mounted.
const SETTINGS: [&str; 3] = ["/etc/passwd", "/etc/group", "/etc/nsswitch.conf"];

pub(super) fn supervise(plan: &Plan, control: &UnixStream) -> Result<(), StepError> {
    if owner().is_some() {
        let cause = "root could change the mode of any file. Run donegate as an ordinary user";
        return Err(io::Error::other(cause)).step("use Landlock alone");
    }
    let bytes = fill_scratch(plan).step("copy the workspace")?;
    let (to_server, to_supervisor) = UnixStream::pair().step("make a socket")?;
    // Commands can kill the server, and not the supervisor, which then inherits them.
    adopt_orphans()?;
    // SAFETY: there is one thread: `main` has not run, and the disk watcher starts later.
    let Some(server) = unsafe { sys::fork_into(0) }.step("start the server")? else {
        drop(to_server);
        return serve(plan, bytes, control, to_supervisor);
    };
    drop(to_supervisor);
    let outcome = supervisor::watch_disk(plan, to_server).and_then(|()| {
        let ended = process::pidfd_open(server, PidfdFlags::empty()).step("watch the server")?;
        end_if_stopped(&ended).step("watch the server")?;
        supervisor::wait_for_the_end(control, &ended)
    });
    end_all();
    outcome
}

/// Kills the server if a command stops it, since a stopped server would enforce no limit.
fn end_if_stopped(server: &OwnedFd) -> io::Result<()> {
    let server = server.try_clone()?;
    let watch = move || {
        let either = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        process::waitid(WaitId::PidFd(server.as_fd()), either)?;
        process::pidfd_send_signal(&server, Signal::KILL)
    };
    std::thread::Builder::new().spawn(watch).map(drop)
}

fn adopt_orphans() -> Result<(), StepError> {
    process::set_child_subreaper(Some(process::getpid())).step("adopt orphans")
}

/// Returns when this process has no child, and so no descendant.
fn end_all() {
    loop {
        processes::kill_all();
        if matches!(process::wait(WaitOptions::NOHANG), Err(rustix::io::Errno::CHILD)) {
            return;
        }
        while let Ok(Some(_)) = process::wait(WaitOptions::NOHANG) {}
    }
}

fn fill_scratch(plan: &Plan) -> io::Result<u64> {
    for name in ["home", "tmp"] {
        fs::create_dir_all(plan.scratch.join(name))?;
    }
    for (path, mount) in &plan.mounts {
        if let (true, Mount::File(text)) = (path.ends_with("gitconfig"), mount) {
            fs::write(plan.scratch.join("gitconfig"), text)?;
        }
    }
    copy::on_the_host(plan)
}

fn serve(
    plan: &Plan,
    bytes: u64,
    control: &UnixStream,
    supervisor: UnixStream,
) -> Result<(), StepError> {
    process::setsid().step("start a session")?;
    adopt_orphans()?;
    // The kernel counts all of the user's processes, so this only backs up the server's own count.
    let bound = threads_of_the_machine().step("read /proc")? + 4 * u64::from(plan.limits.processes);
    confine::lower_limit(Resource::Nproc, bound + 1024).step("set limits")?;
    confine::confine_anywhere(plan)?;
    landlock(plan).map_err(io::Error::other).step("apply the Landlock of Linux 6.12 or later")?;
    syscalls::forbid_what_is_shared().step("filter system calls")?;

    super::serve::run(plan, WorkspaceKind::Copy { bytes }, true, control, supervisor)?;
    end_all();
    Ok(())
}

fn threads_of_the_machine() -> io::Result<u64> {
    let load = fs::read_to_string("/proc/loadavg")?;
    load.split([' ', '/']).nth(4).unwrap_or_default().parse().map_err(io::Error::other)
}

fn landlock(plan: &Plan) -> Result<(), RulesetError> {
    let of_kind = |wanted: fn(&Mount) -> bool| {
        plan.mounts.iter().filter(move |(_, mount)| wanted(mount)).map(|(path, _)| &**path)
    };
    let closed: Vec<_> =
        of_kind(|it| matches!(it, Mount::Mask { .. } | Mount::Workspace | Mount::Scratch(_)))
            .collect();
    let mut readable: Vec<PathBuf> = SETTINGS.map(Into::into).into();
    readable.extend(["/proc".into(), plan.scratch.join("gitconfig")]);
    for path in of_kind(|it| matches!(it, Mount::System | Mount::Shown | Mount::Cache)) {
        around(path, &closed, &mut readable);
    }
    let private = ["copy", "home", "tmp"].map(|name| plan.scratch.join(name));
    let devices = of_kind(|it| *it == Mount::Device);
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(NEEDED))?
        .scope(Scope::from_all(NEEDED))?
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(NEEDED)))?
        .add_rules(path_beneath_rules(devices, AccessFs::from_file(NEEDED)))?
        .add_rules(path_beneath_rules(private, AccessFs::from_all(NEEDED)))?
        .restrict_self()
        .map(drop)
}

/// Landlock has no deny rules, so a folder that holds a `closed` path is allowed entry by entry.
fn around(path: &Path, closed: &[&Path], open: &mut Vec<PathBuf>) {
    // A rule for a link would apply to its target.
    if path.is_symlink() || closed.contains(&path) {
        return;
    }
    if !closed.iter().any(|closed| closed.starts_with(path)) {
        return open.push(path.into());
    }
    for entry in fs::read_dir(path).into_iter().flatten().flatten() {
        around(&entry.path(), closed, open);
    }
}
