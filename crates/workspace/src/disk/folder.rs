//! Reads folders that another process may be changing, without following symlinks or blocking.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{self as sys, AtFlags, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::paths;

const OPAQUE: &str = "user.overlay.opaque";
pub(super) const SECOND: i64 = 1_000_000_000;

/// An open folder. Paths given to it are relative, and may not pass through a symlink.
pub(crate) struct Folder(OwnedFd);

impl Folder {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(sys::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?))
    }

    /// Opens the parent of `path`, following symlinks, and returns it with the file name.
    pub(crate) fn beside(path: &Path) -> io::Result<(Self, &Path)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        Ok((Self::open(parent)?, name.as_ref()))
    }

    /// Opens a folder from which an agent may have removed the read permission.
    pub(crate) fn open_unlocked(path: &Path) -> io::Result<Self> {
        let (parent, name) = Self::beside(path)?;
        parent.unlock(name, &parent.stat(name)?)?;
        parent.folder(name)
    }

    fn reach(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        let within = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        Ok(sys::openat2(self, path, flags | OFlags::CLOEXEC, Mode::empty(), within)?)
    }

    pub(crate) fn folder(&self, path: &Path) -> io::Result<Self> {
        self.reach(path, OFlags::DIRECTORY).map(Self)
    }

    pub(crate) fn holder<'a>(&self, path: &'a Path) -> io::Result<(Self, &'a Path)> {
        let name = path.file_name().ok_or(Errno::INVAL)?;
        Ok((self.folder(path.parent().unwrap_or(Path::new("")))?, name.as_ref()))
    }

    /// Opens a regular file. Anything else counts as absent.
    pub(crate) fn file(&self, path: &Path) -> io::Result<File> {
        let file = File::from(self.reach(path, OFlags::NONBLOCK | OFlags::NOCTTY)?);
        if file.metadata()?.is_file() { Ok(file) } else { Err(Errno::NOENT.into()) }
    }

    /// At most `limit` bytes from the start of a regular file.
    pub(crate) fn read(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        self.file(path)?.take(limit).read_to_end(&mut content)?;
        Ok(content)
    }

    pub(crate) fn names(&self) -> io::Result<Vec<(OsString, FileType)>> {
        let mut names = Vec::new();
        for entry in sys::Dir::read_from(self)? {
            let entry = entry?;
            let name = paths::from_bytes(entry.file_name().to_bytes());
            if matches!(paths::bytes(name), b"." | b"..") {
                continue;
            }
            let kind = match entry.file_type() {
                FileType::Unknown => present(self.stat(name))?.as_ref().map(kind),
                known => Some(known),
            };
            names.extend(kind.map(|kind| (name.as_os_str().to_owned(), kind)));
        }
        names.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(names)
    }

    /// Here and below, symlinks among the parents of `name` are followed, so pass one component.
    pub(crate) fn stat(&self, name: &Path) -> io::Result<Stat> {
        Ok(sys::statat(self, name, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// A new file, open for reading and writing. The umask applies to `mode`.
    pub(crate) fn create(&self, name: &Path, mode: u32) -> io::Result<File> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(File::from(sys::openat(self, name, flags, Mode::from_raw_mode(mode))?))
    }

    pub(crate) fn link(&self, name: &Path) -> io::Result<PathBuf> {
        match sys::readlinkat(self, name, Vec::new()) {
            Ok(target) => Ok(paths::from_bytes(target.as_bytes()).into()),
            Err(Errno::INVAL) => Err(Errno::NOENT.into()),
            Err(error) => Err(error.into()),
        }
    }

    /// Gives the owner back the right to read `name`, which an agent may have taken away.
    pub(crate) fn unlock(&self, name: &Path, stat: &Stat) -> io::Result<()> {
        self.grant(name, stat, if kind(stat).is_dir() { 0o500 } else { 0o400 })
    }

    pub(super) fn grant(&self, name: &Path, stat: &Stat, rights: u32) -> io::Result<()> {
        if stat.st_mode & rights == rights || rustix::process::geteuid().is_root() {
            return Ok(());
        }
        // Going through the descriptor, chmod cannot hit a symlink that has replaced `name`.
        let handle = self.reach(name, OFlags::PATH)?;
        let path = format!("/proc/self/fd/{}", handle.as_raw_fd());
        Ok(sys::chmod(path, Mode::from_raw_mode(stat.st_mode | rights))?)
    }

    /// Whether this folder of an overlay's layer hides the layers below.
    pub(crate) fn is_opaque(&self) -> io::Result<bool> {
        let mut value = [0; 8];
        match sys::fgetxattr(self, OPAQUE, &mut value) {
            Ok(length) => Ok(&value[..length] == b"y"),
            Err(Errno::NODATA | Errno::NOTSUP | Errno::RANGE) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub(crate) fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

pub(crate) fn is_executable(mode: u32) -> bool {
    mode & 0o100 != 0
}

/// `None` if the path is gone, or is not the kind of thing that was asked for.
pub(crate) fn present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(found) => Ok(Some(found)),
        Err(error) => match Errno::from_io_error(&error) {
            Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NXIO) => Ok(None),
            _ => Err(error),
        },
    }
}

/// Marks `path` in an overlay's layer as deleted.
pub(crate) fn white_out(path: &Path) -> io::Result<()> {
    Ok(sys::mknodat(sys::CWD, path, FileType::CharacterDevice, Mode::empty(), 0)?)
}

/// Marks a folder of an overlay's layer as hiding the layers below.
pub(crate) fn make_opaque(path: &Path) -> io::Result<()> {
    Ok(sys::lsetxattr(path, OPAQUE, b"y", sys::XattrFlags::empty())?)
}

/// Chowns a path to the user that the sandbox runs as, if that differs from this process's.
pub(crate) fn hand_over(path: &Path) -> io::Result<()> {
    match donegate_sandbox::owner() {
        Some((user, group)) => std::os::unix::fs::lchown(path, Some(user), Some(group)),
        None => Ok(()),
    }
}

/// The `stat` fields that reveal a changed file without reading it. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    inode: u64,
    pub(crate) size: u64,
    pub(crate) modified: i64,
    changed: i64,
}

impl Stamp {
    pub(crate) fn of(stat: &Stat) -> Self {
        let time = |seconds: i64, rest: i64| seconds.saturating_mul(SECOND).saturating_add(rest);
        Self {
            inode: stat.st_ino,
            size: stat.st_size as u64,
            modified: time(stat.st_mtime, stat.st_mtime_nsec as i64),
            changed: time(stat.st_ctime, stat.st_ctime_nsec as i64),
        }
    }

    /// Whether any write after `seen` is sure to change the stamp. File times are coarse, so a
    /// second write within the same tick would not (the "racy git" problem).
    pub(crate) fn is_settled(&self, seen: SystemTime) -> bool {
        let tick = if self.changed % SECOND == 0 { 2 * SECOND } else { SECOND / 40 };
        let seen = seen.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
        i128::from(self.changed) + i128::from(tick) < seen as i128
    }
}
