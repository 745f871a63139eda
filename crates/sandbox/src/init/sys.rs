//! The system calls that rustix has no safe form of.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant, SystemTime};

use rustix::event::{EventfdFlags, eventfd};
use rustix::mount::MountAttrFlags;
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{Pid, Resource};

fn check(result: impl Into<i64>) -> io::Result<i64> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

/// Exits without running the exit handlers of the program whose `main` was skipped.
pub(super) fn exit(succeeded: bool) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(i32::from(!succeeded)) }
}

/// Resets what the harness's own parent may have left: open files, ignored and blocked signals.
pub(super) fn reset_inherited_state() -> io::Result<()> {
    // SAFETY: this runs first in the process, so no Rust value owns a descriptor above 2 and no
    // handler is in use. An all-zero `sigset_t` is the empty set.
    unsafe {
        for signal in 1..=libc::SIGRTMAX() {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
        check(libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0)).map(drop)
    }
}

/// Makes a write to a closed pipe an error. Commands do not inherit this.
pub(super) fn ignore_broken_pipes() {
    // SAFETY: ignoring a signal runs no code.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
}

/// The shared objects of this process, each with whether it is the dynamic loader.
pub(super) fn loaded_objects() -> Vec<(PathBuf, bool)> {
    extern "C" fn add(object: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the C library passes a valid record with a C string, and the vector from below.
        unsafe {
            let name = OsStr::from_bytes(CStr::from_ptr((*object).dlpi_name).to_bytes());
            let is_loader = (*object).dlpi_addr == libc::getauxval(libc::AT_BASE);
            (*all.cast::<Vec<(PathBuf, bool)>>()).push((name.into(), is_loader));
        }
        0
    }
    let mut all = Vec::<(PathBuf, bool)>::new();
    // SAFETY: `add` is called only during this call, and takes the pointer for what it is.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut all).cast()) };
    // The first is the program itself, and the vDSO has no file.
    all.into_iter().skip(1).filter(|(path, _)| path.is_absolute()).collect()
}

/// Forks into new namespaces. The parent gets the child's id, and the child `None`.
///
/// # Safety
/// The process must have one thread.
pub(super) unsafe fn fork_into(namespaces: i32) -> io::Result<Option<Pid>> {
    let flags = libc::c_long::from(namespaces | libc::SIGCHLD);
    // SAFETY: with no stack and no sharing this is `fork`, and no other thread can hold a lock.
    let child =
        check(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })?;
    Ok(Pid::from_raw(child as i32))
}

/// Sets attributes on a mount and those below it, and cuts them off from the host's mount events.
/// With `idmap`, owners are translated through that user namespace.
pub(super) fn restrict_mount(
    mount: BorrowedFd,
    attributes: MountAttrFlags,
    recursive: bool,
    idmap: Option<BorrowedFd>,
) -> io::Result<()> {
    let request = libc::mount_attr {
        attr_set: u64::from(attributes.bits()) | idmap.map_or(0, |_| libc::MOUNT_ATTR_IDMAP),
        attr_clr: 0,
        propagation: libc::MS_PRIVATE,
        userns_fd: idmap.map_or(0, |namespace| namespace.as_raw_fd() as u64),
    };
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    // SAFETY: the path and the request outlive the call, and the size is the request's.
    check(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            flags,
            &request,
            size_of_val(&request),
        )
    })
    .map(drop)
}

pub(super) fn bring_up_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeroes is a valid `ifreq`, which is what this ioctl reads.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_RUNNING) as _;
        check(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)).map(drop)
    }
}

pub(super) fn set_clock(now: SystemTime) -> io::Result<()> {
    let now = now.duration_since(SystemTime::UNIX_EPOCH).map_err(io::Error::other)?;
    let now = libc::timespec { tv_sec: now.as_secs() as _, tv_nsec: now.subsec_nanos().into() };
    // SAFETY: `now` outlives the call.
    check(unsafe { libc::clock_settime(libc::CLOCK_REALTIME, &now) }).map(drop)
}

/// The rate of the processor's time stamp counter, which an emulated guest shares.
pub(super) fn ticks_per_ms() -> u128 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    let ticks = || unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    let ticks = || 0_u64;
    let mut rates = [(); 3].map(|()| {
        let (started, before) = (Instant::now(), ticks());
        std::thread::sleep(Duration::from_millis(10));
        u128::from(ticks().wrapping_sub(before)) * 1_000_000 / started.elapsed().as_nanos()
    });
    // Being preempted between the two clocks spoils a reading.
    rates.sort_unstable();
    rates[1]
}

/// An event counter that rises when a child ends. A signalfd would need `SIGCHLD` blocked, and
/// commands would inherit that.
pub(super) fn child_endings() -> io::Result<OwnedFd> {
    static COUNTER: AtomicI32 = AtomicI32::new(-1);
    extern "C" fn count(_: i32) {
        // SAFETY: the descriptor is stored before the handler is set, and is never closed.
        let counter = unsafe { BorrowedFd::borrow_raw(COUNTER.load(Ordering::Relaxed)) };
        let _ = rustix::io::write(counter, &1u64.to_ne_bytes());
    }
    let counter = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
    COUNTER.store(counter.try_clone()?.into_raw_fd(), Ordering::Relaxed);
    // SAFETY: the handler only writes to a descriptor, which is safe in a signal handler.
    unsafe { libc::signal(libc::SIGCHLD, count as *const () as libc::sighandler_t) };
    Ok(counter)
}

pub(super) fn soft_limit(process: Pid, resource: Resource) -> io::Result<u64> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: nothing is set, and `limit` outlives the call.
    check(unsafe {
        libc::prlimit(process.as_raw_pid(), resource as _, std::ptr::null(), &mut limit)
    })?;
    Ok(limit.rlim_cur)
}

/// Installs a filter on this thread and its future children, and returns its notification listener.
pub(super) fn filter_with_listener(
    filter: &[seccompiler::sock_filter],
    flags: libc::c_ulong,
) -> io::Result<OwnedFd> {
    let program =
        libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut().cast() };
    let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // SAFETY: both `sock_filter` types have the kernel's layout, and the kernel only reads the
    // program. On success the result is a new descriptor.
    unsafe {
        let listener = check(libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &program,
        ))?;
        Ok(OwnedFd::from_raw_fd(listener as RawFd))
    }
}

/// Makes a paused caller and its listener share one CPU, which saves a wake-up in each direction.
pub(super) fn enable_sync_wake_up(listener: BorrowedFd) -> io::Result<()> {
    const SYNC_WAKE_UP: u64 = 1;
    let request = libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS;
    // SAFETY: this ioctl takes its flags by value.
    check(unsafe { libc::ioctl(listener.as_raw_fd(), request, SYNC_WAKE_UP) }).map(drop)
}

/// Waits for a system call that a filter has paused.
pub(super) fn next_paused_call(listener: BorrowedFd) -> io::Result<libc::seccomp_notif> {
    // SAFETY: the kernel wants a zeroed `seccomp_notif`, and fills it.
    unsafe {
        let mut call: libc::seccomp_notif = std::mem::zeroed();
        check(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call))?;
        Ok(call)
    }
}

pub(super) fn continue_call(listener: BorrowedFd, id: u64) -> io::Result<()> {
    let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
    let answer = libc::seccomp_notif_resp { id, val: 0, error: 0, flags };
    // SAFETY: this ioctl reads a `seccomp_notif_resp`.
    check(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) })
        .map(drop)
}

/// Kills every other process of the PID namespace, and returns whether there was any.
pub(super) fn kill_all_others() -> bool {
    assert!(rustix::process::getpid().is_init(), "only a sandbox's first process may do this");
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(-1, libc::SIGKILL) == 0 }
}
