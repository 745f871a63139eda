//! This program in a microVM. It mounts what a kernel provides, and goes on as in a container.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{Dir, Mode, OFlags, openat};
use rustix::mount::MountAttrFlags;
use rustix::process::{Resource, Rlimit, WaitOptions, setrlimit, waitpid};

use crate::init::mounts::{READ_ONLY, attach, new_file_system};
use crate::init::{confine, guest, root, supervisor, sys};
use crate::protocol::{Plan, Step, StepError};
use crate::wire;

const BETWEEN_TRIES: Duration = Duration::from_millis(10);

/// Returns whether it succeeded. The kernel then panics, which ends the monitor.
pub(in crate::init) fn main() -> bool {
    // As the machine's own PID 1, the server would count the kernel's threads among its processes.
    // SAFETY: there is one thread: `main` has not run.
    let outcome = match unsafe { sys::fork_into(libc::CLONE_NEWPID) } {
        Ok(Some(server)) => return waitpid(Some(server), WaitOptions::empty()).is_ok(),
        Ok(None) => greet().and_then(|port| Ok((port.try_clone()?, port))),
        Err(error) => Err(error),
    };
    match outcome {
        Ok((input, output)) => guest::main(input, output, set_up),
        Err(error) => {
            let _ = writeln!(io::stderr(), "cannot open the channel: {error}");
            false
        }
    }
}

/// Tells the supervisor that the guest is up, and takes the time from it.
fn greet() -> io::Result<File> {
    let devices = new_file_system("devtmpfs", &[], MountAttrFlags::MOUNT_ATTR_NOSUID)?;
    // The port appears and connects a little after its driver is loaded. The supervisor's time
    // limit ends this wait.
    let mut port = loop {
        let folder = openat(&devices, ".", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
        let mut entries = Dir::new(folder)?.flatten();
        let name = entries.find(|entry| entry.file_name().to_bytes().starts_with(b"vport"));
        let flags = OFlags::RDWR | OFlags::CLOEXEC;
        match name.map(|name| openat(&devices, name.file_name(), flags, Mode::empty())) {
            Some(Ok(port)) => break File::from(port),
            _ => std::thread::sleep(BETWEEN_TRIES),
        }
    };
    while supervisor::wait(&mut [PollFd::new(&port.as_fd(), PollFlags::HUP)], Duration::ZERO)? > 0 {
        std::thread::sleep(BETWEEN_TRIES);
    }
    port.write_all(&[0])?;
    sys::set_clock(wire::receive(&port)?)?;
    Ok(port)
}

fn set_up(plan: &Plan) -> Result<(), StepError> {
    for (path, mount) in &plan.mounts {
        if let Some(tree) = root::of_the_kernel(plan, mount) {
            let attached = tree.and_then(|tree| attach(&tree, &**path));
            attached.step(format_args!("mount {} in the guest", path.display()))?;
        } else if mount.is_writable() {
            // The kernel mounts a part of the view when it is first opened. Until then Landlock's
            // rule would go to the folder beneath. If this fails, Landlock refuses the writes.
            let _ = File::open(&**path);
        }
    }
    let sys = new_file_system("sysfs", &[], READ_ONLY).and_then(|tree| attach(&tree, "/sys"));
    sys.step("mount /sys in the guest")?;
    rustix::process::setsid().step("start a session")?;
    rustix::system::sethostname(b"sandbox").step("name the guest")?;
    sys::bring_up_loopback().step("bring up the loopback interface")?;
    // The kernel's own defaults are far below those of any distribution.
    for (resource, most) in [(Resource::Nofile, Some(1 << 19)), (Resource::Nproc, None)] {
        setrlimit(resource, Rlimit { current: most, maximum: most }).step("set limits")?;
    }
    confine::drop_privileges().step("drop capabilities")?;
    confine::stop_being_root(plan.user).step("stop being root")
}
