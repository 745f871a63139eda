//! The native sandbox around the monitor and the file server. Its PID 1 starts both, and ends when
//! either of them or the supervisor does.

use std::fs;
use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{AtFlags, FileType, Gid, Uid};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::mount::{MountAttrFlags, UnmountFlags, unmount};
use rustix::process::{Resource, Rlimit, setrlimit};

use super::arguments::{self, INITRAMFS, KERNEL, VIEW};
use super::initramfs;
use crate::init::host_mounts::HostMounts;
use crate::init::layers::WorkspaceKind;
use crate::init::mounts::{INERT, READ_ONLY, attach, clone_tree, empty_folder, new_file_system};
use crate::init::program::{OWN_FOLDER, Program};
use crate::init::{confine, serve, sys};
use crate::isolation::KVM;
use crate::protocol::{Mount, Plan, Step, StepError};
use crate::{Limits, Microvm, owner, wire};

/// Holds the monitor's `kvm`. It is empty in the guest.
const HYPERVISOR: &str = "/dev/hypervisor";

/// The threads of the monitor and the file server, besides one for each processor.
const THREADS: u32 = 256;

/// The file server holds a descriptor for each file that the guest has looked at.
const OPEN_FILES: u64 = 1 << 20;

/// All that the jail needs from the host, taken before it loses the right to.
pub(super) struct Jail<'a> {
    plan: Plan,
    microvm: &'a Microvm,
    is_root: bool,
    host_mounts: HostMounts,
    program: Program,
    boot_files: [(&'static str, Vec<u8>); 2],
    own_kvm: Option<OwnedFd>,
    channel: UnixStream,
    log: PipeWriter,
}

impl<'a> Jail<'a> {
    pub(super) fn prepare(
        plan: &Plan,
        microvm: &'a Microvm,
        channel: UnixStream,
        log: PipeWriter,
    ) -> Result<Self, StepError> {
        let plan = with_own_places(plan);
        let program = Program::running().step("find this program")?;
        let kernel = fs::read(&microvm.kernel.image).step("read the kernel")?;
        let initramfs = initramfs::build(microvm, &program).step("pack the kernel's modules")?;
        let ample = Rlimit { current: Some(OPEN_FILES), maximum: Some(OPEN_FILES) };
        // Only root may pass the hard limit.
        if setrlimit(Resource::Nofile, ample).is_err() {
            confine::lower_limit(Resource::Nofile, OPEN_FILES).step("set limits")?;
        }
        Ok(Self {
            host_mounts: HostMounts::open_as_host(&plan, owner()),
            // In a container that fails, and the host's own device is shown instead.
            own_kvm: owner().filter(|_| !microvm.emulate).and_then(|it| own_kvm(it).ok()),
            is_root: owner().is_some(),
            boot_files: [(KERNEL, kernel), (INITRAMFS, initramfs)],
            plan,
            microvm,
            program,
            channel,
            log,
        })
    }

    /// Tells the supervisor the size of the workspace's copy, or what failed.
    pub(super) fn main(self, supervisor: UnixStream) {
        let (report, endings) = match self.start() {
            Ok((copied, endings)) => (Ok(copied), Some(endings)),
            Err(failure) => (Err(failure), None),
        };
        if let (Ok(()), Some(endings)) = (wire::send(&supervisor, &report, &[]), endings) {
            let mut events =
                [PollFd::new(&supervisor, PollFlags::RDHUP), PollFd::new(&endings, PollFlags::IN)];
            // Whatever ends the wait ends the sandbox.
            let _ = rustix::io::retry_on_intr(|| poll(&mut events, None));
        }
    }

    fn start(mut self) -> Result<(u64, OwnedFd), StepError> {
        let program = self.program.files.iter().map(|(from, to)| {
            let tree = clone_tree(from, READ_ONLY).step(format_args!("show {}", from.display()))?;
            Ok((tree, to.clone()))
        });
        let program = program.collect::<Result<Vec<_>, StepError>>()?;
        let kvm = match self.own_kvm.take() {
            Some(folder) => Some((folder, PathBuf::from(HYPERVISOR))),
            None if self.microvm.emulate => None,
            None => {
                let device = clone_tree(KVM, READ_ONLY - MountAttrFlags::MOUNT_ATTR_NODEV);
                Some((device.step("show /dev/kvm")?, Path::new(HYPERVISOR).join("kvm")))
            }
        };
        let host_mounts = std::mem::take(&mut self.host_mounts);
        let copied = match serve::enter(&self.plan, host_mounts, self.is_root)? {
            WorkspaceKind::Copy { bytes } => bytes,
            WorkspaceKind::Overlay => 0,
        };
        self.build_view(&program).step("build the guest's view")?;
        if let Some((tree, path)) = kvm {
            let folder = empty_folder().and_then(|folder| attach(&folder, HYPERVISOR));
            folder.and_then(|()| attach(&tree, path)).step("show /dev/kvm")?;
        }
        let endings = sys::child_endings().step("watch the monitor")?;
        let files = self.start_file_server().step("start virtiofsd")?;
        self.start_monitor(&files)?;
        Ok((copied, endings))
    }

    /// The guest's view is this file system without `/proc`, which would lead it to the memory of
    /// the file server.
    fn build_view(&self, program: &[(OwnedFd, PathBuf)]) -> io::Result<()> {
        let own = empty_folder()?;
        attach(&own, OWN_FOLDER)?;
        program.iter().try_for_each(|(tree, path)| attach(tree, path))?;
        self.boot_files.iter().try_for_each(|(path, bytes)| fs::write(path, bytes))?;
        fs::create_dir(VIEW)?;
        sys::restrict_mount(own.as_fd(), READ_ONLY, false, None)?;
        // virtiofsd mounts a /proc of its own, which the kernel refuses if this one is part hidden.
        unmount("/proc/sys", UnmountFlags::DETACH)?;
        attach(&clone_tree("/", INERT)?, VIEW)?;
        Ok(unmount(Path::new(VIEW).join("proc"), UnmountFlags::DETACH)?)
    }

    /// It gets this namespace's capabilities, to make the view its root, and filters its own system
    /// calls. Returns a connection to it.
    fn start_file_server(&self) -> io::Result<UnixStream> {
        // The name is private to this network namespace.
        let address = SocketAddr::from_abstract_name("files")?;
        let listener = UnixListener::bind_addr(&address)?;
        let connection = UnixStream::connect_addr(&address)?;
        fcntl_setfd(&listener, FdFlags::empty())?;
        confine::lower_limit(Resource::Core, 1)?;
        confine::lower_limit(Resource::Fsize, self.largest_file())?;
        confine::pass_on_capabilities()?;
        self.spawn(&self.microvm.file_server, arguments::of_file_server(listener.as_raw_fd()))?;
        Ok(connection)
    }

    /// It is confined as a command of the native sandbox is, with no folder to write to.
    fn start_monitor(&self, files: &UnixStream) -> Result<(), StepError> {
        let processes = THREADS + self.microvm.processors as u32;
        let limits = Limits { processes, disk: self.largest_file(), ..self.plan.limits };
        confine::confine(&Plan { mounts: Vec::new(), limits, ..self.plan.clone() }, 0)?;
        let sockets = [files, &self.channel];
        for socket in sockets {
            fcntl_setfd(socket, FdFlags::empty()).step("pass a socket to QEMU")?;
        }
        let sockets = sockets.map(AsRawFd::as_raw_fd);
        let words = arguments::of_monitor(self.microvm, &self.plan.limits, sockets);
        self.spawn(&self.microvm.monitor, words).step("start QEMU")
    }

    /// The guest's memory is a file too.
    fn largest_file(&self) -> u64 {
        self.plan.limits.disk.max(arguments::memory_in_mib(&self.plan.limits) << 20)
    }

    fn spawn(&self, program: &Path, words: Vec<String>) -> io::Result<()> {
        let mut command = Command::new(program);
        command.args(words).env_clear().current_dir("/").stdin(Stdio::null());
        command.stdout(self.log.try_clone()?).stderr(self.log.try_clone()?).spawn().map(drop)
    }
}

/// The guest has a `/proc` and a `/sys` of its own, and the jail needs places for its parts.
fn with_own_places(plan: &Plan) -> Plan {
    let mut plan = Plan { try_overlay: false, ..plan.clone() };
    plan.mounts.retain(|(path, mount)| {
        *mount == Mount::Proc || !(path.starts_with("/proc") || path.starts_with("/sys"))
    });
    let folders = ["/sys", OWN_FOLDER, HYPERVISOR];
    plan.mounts.extend(folders.map(|path| (path.into(), Mount::Mask { folder: true })));
    plan.mounts.push((KVM.into(), Mount::Link(Path::new(HYPERVISOR).join("kvm").into())));
    plan
}

/// A folder with a KVM device for the sandbox's user, who is in none of the host's groups.
fn own_kvm((uid, gid): (u32, u32)) -> io::Result<OwnedFd> {
    let folder = new_file_system("tmpfs", &["mode=755"], MountAttrFlags::MOUNT_ATTR_NOSUID)?;
    let device = rustix::fs::stat(KVM)?.st_rdev;
    rustix::fs::mknodat(&folder, "kvm", FileType::CharacterDevice, 0o600.into(), device)?;
    let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(gid));
    rustix::fs::chownat(&folder, "kvm", Some(uid), Some(gid), AtFlags::empty())?;
    Ok(folder)
}
