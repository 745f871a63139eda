//! Letting programs rename the folders of a lower layer.
//!
//! An overlay in a user namespace refuses that with `EXDEV`, which breaks `git mv` and `os.rename`.
//! So seccomp pauses each rename while the folder is rebuilt in the upper layer, and then lets it
//! continue. This is no security check: PID 1 has no right that the caller lacks.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use super::{copy, sys, syscalls};

/// A temporary name beside the folder that is being rebuilt.
const INTERIM: &str = ".donegate-renaming";

/// Whether renames can be intercepted, which fails under another seccomp listener.
pub(super) fn can_be_served() -> bool {
    // A filter cannot be removed, so a throwaway thread tries it.
    let trial = std::thread::Builder::new().spawn(|| syscalls::intercept_renames().is_ok());
    trial.is_ok_and(|trial| trial.join().unwrap_or(false))
}

/// Serves the renames of this thread's future children.
pub(super) fn serve() -> io::Result<()> {
    // The serving thread starts before the filter is set, or it would wait for itself.
    let (send, receive) = mpsc::channel::<OwnedFd>();
    std::thread::Builder::new().spawn(move || {
        let Ok(listener) = receive.recv() else { return };
        // Only for speed, and only from Linux 6.6 on.
        let _ = sys::enable_sync_wake_up(listener.as_fd());
        loop {
            // These fail when the caller is killed meanwhile, or passes a path that is no good.
            // In the second case the kernel gives it the reason.
            let Ok(call) = sys::next_paused_call(listener.as_fd()) else { continue };
            let _ = prepare(&call);
            let _ = sys::continue_call(listener.as_fd(), call.id);
        }
    })?;
    send.send(syscalls::intercept_renames()?).map_err(io::Error::other)
}

fn prepare(call: &libc::seccomp_notif) -> io::Result<()> {
    let (number, arguments) = (i64::from(call.data.nr), call.data.args);
    #[cfg(target_arch = "x86_64")]
    if number == libc::SYS_rename {
        return prepare_folder(&path_of(call.pid, libc::AT_FDCWD, arguments[0])?);
    }
    if number == libc::SYS_renameat2 && arguments[4] & u64::from(libc::RENAME_EXCHANGE) != 0 {
        prepare_folder(&path_of(call.pid, arguments[2] as i32, arguments[3])?)?;
    }
    prepare_folder(&path_of(call.pid, arguments[0] as i32, arguments[1])?)
}

/// The path at `address` in a process's memory, resolved against its directory descriptor `start`.
fn path_of(process: u32, start: i32, address: u64) -> io::Result<PathBuf> {
    let mut bytes = [0; libc::PATH_MAX as usize];
    let length = File::open(format!("/proc/{process}/mem"))?.read_at(&mut bytes, address)?;
    let path = bytes[..length].split(|byte| *byte == 0).next().unwrap_or_default();
    let start = match start {
        libc::AT_FDCWD => format!("/proc/{process}/cwd"),
        folder => format!("/proc/{process}/fd/{folder}"),
    };
    Ok(Path::new(&start).join(OsStr::from_bytes(path)).components().collect())
}

fn prepare_folder(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir()
        && rustix::fs::statfs(path)?.f_type == libc::OVERLAYFS_SUPER_MAGIC
    {
        make_movable(&path.canonicalize()?)?;
    }
    Ok(())
}

fn make_movable(folder: &Path) -> io::Result<()> {
    let interim = folder.with_file_name(INTERIM);
    // Only trying tells which layer a folder is in. A mount point answers `EBUSY`, and stays.
    match renameat_with(CWD, folder, CWD, &interim, RenameFlags::NOREPLACE) {
        Ok(()) => fs::rename(&interim, folder),
        Err(Errno::XDEV) => rebuild(folder, &interim),
        Err(error) => Err(error.into()),
    }
}

/// Replaces a folder by a new one with the same content, or leaves it as it was.
fn rebuild(folder: &Path, interim: &Path) -> io::Result<()> {
    let status = folder.symlink_metadata()?;
    fs::create_dir(interim)?;
    let outcome = fs::set_permissions(
        folder,
        fs::Permissions::from_mode(status.permissions().mode() | 0o700),
    )
    .and_then(|()| move_entries(folder, interim))
    .and_then(|()| fs::rename(interim, folder));
    if outcome.is_err() {
        move_entries(interim, folder)?;
        fs::remove_dir(interim)?;
    }
    fs::set_permissions(folder, status.permissions())?;
    copy::keep_times(folder, &status)?;
    outcome
}

fn move_entries(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
        let (old, new) = (entry.path(), to.join(entry.file_name()));
        match fs::rename(&old, &new) {
            Err(error)
                if error.kind() == io::ErrorKind::CrossesDevices && entry.file_type()?.is_dir() =>
            {
                make_movable(&old)?;
                fs::rename(&old, &new)?;
            }
            outcome => outcome?,
        }
    }
    Ok(())
}
