//! Reading folders that someone else may be changing: no link is followed, and nothing blocks.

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

/// An open folder. Paths given to it are relative, and may not pass through a link.
pub(super) struct Folder(OwnedFd);

impl Folder {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(sys::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?))
    }

    /// The folder that holds `path`, and its name there. Links that lead to it are followed.
    pub(super) fn beside(path: &Path) -> io::Result<(Self, &Path)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        Ok((Self::open(parent)?, name.as_ref()))
    }

    /// Opens a folder whose mode an agent could set.
    pub(super) fn open_unlocked(path: &Path) -> io::Result<Self> {
        let (parent, name) = Self::beside(path)?;
        parent.unlock(name, &parent.stat(name)?)?;
        parent.folder(name)
    }

    fn reach(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        let within = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        Ok(sys::openat2(self, path, flags | OFlags::CLOEXEC, Mode::empty(), within)?)
    }

    pub(super) fn folder(&self, path: &Path) -> io::Result<Self> {
        self.reach(path, OFlags::DIRECTORY).map(Self)
    }

    /// The folder that holds `path`, and its name there.
    pub(super) fn holder<'a>(&self, path: &'a Path) -> io::Result<(Self, &'a Path)> {
        let name = path.file_name().ok_or(Errno::INVAL)?;
        Ok((self.folder(path.parent().unwrap_or(Path::new("")))?, name.as_ref()))
    }

    /// Opens a regular file. Anything else counts as absent.
    pub(super) fn file(&self, path: &Path) -> io::Result<File> {
        let file = File::from(self.reach(path, OFlags::NONBLOCK | OFlags::NOCTTY)?);
        if file.metadata()?.is_file() { Ok(file) } else { Err(Errno::NOENT.into()) }
    }

    /// At most `limit` bytes from the start of a regular file.
    pub(super) fn read(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        self.file(path)?.take(limit).read_to_end(&mut content)?;
        Ok(content)
    }

    /// The sorted names, each with its type.
    pub(super) fn names(&self) -> io::Result<Vec<(OsString, FileType)>> {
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

    /// `name` is a single name, here and in the methods below, unless a link on the way to it
    /// could do no harm.
    pub(super) fn stat(&self, name: &Path) -> io::Result<Stat> {
        Ok(sys::statat(self, name, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    pub(super) fn link(&self, name: &Path) -> io::Result<PathBuf> {
        match sys::readlinkat(self, name, Vec::new()) {
            Ok(target) => Ok(paths::from_bytes(target.as_bytes()).into()),
            Err(Errno::INVAL) => Err(Errno::NOENT.into()),
            Err(error) => Err(error.into()),
        }
    }

    /// Gives the owner back the right to read `name`, which an agent may have taken away.
    pub(super) fn unlock(&self, name: &Path, stat: &Stat) -> io::Result<()> {
        self.grant(name, stat, if kind(stat).is_dir() { 0o500 } else { 0o400 })
    }

    pub(super) fn grant(&self, name: &Path, stat: &Stat, rights: u32) -> io::Result<()> {
        if stat.st_mode & rights == rights || rustix::process::geteuid().is_root() {
            return Ok(());
        }
        // Going by a handle, the change cannot land on a link that took the name meanwhile.
        let handle = self.reach(name, OFlags::PATH)?;
        let path = format!("/proc/self/fd/{}", handle.as_raw_fd());
        Ok(sys::chmod(path, Mode::from_raw_mode(stat.st_mode | rights))?)
    }

    /// Whether this folder of an overlay's layer hides the layers below.
    pub(super) fn is_opaque(&self) -> io::Result<bool> {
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

pub(super) fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

pub(super) fn is_executable(mode: u32) -> bool {
    mode & 0o100 != 0
}

/// `None` if the path is gone, or is not the kind of thing that was asked for.
pub(super) fn present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(found) => Ok(Some(found)),
        Err(error) => match Errno::from_io_error(&error) {
            Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NXIO) => Ok(None),
            _ => Err(error),
        },
    }
}

/// Marks `path` in an overlay's layer as deleted.
pub(super) fn white_out(path: &Path) -> io::Result<()> {
    Ok(sys::mknodat(sys::CWD, path, FileType::CharacterDevice, Mode::empty(), 0)?)
}

/// Marks a folder of an overlay's layer as hiding the layers below.
pub(super) fn make_opaque(path: &Path) -> io::Result<()> {
    Ok(sys::lsetxattr(path, OPAQUE, b"y", sys::XattrFlags::empty())?)
}

/// Gives a path to the user that the sandbox runs as, if that is not this process's own.
pub(super) fn hand_over(path: &Path) -> io::Result<()> {
    match donegate_sandbox::owner() {
        Some((user, group)) => std::os::unix::fs::lchown(path, Some(user), Some(group)),
        None => Ok(()),
    }
}

/// What tells that a file has changed, without reading it. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    inode: u64,
    pub(super) size: u64,
    pub(super) modified: i64,
    changed: i64,
}

impl Stamp {
    pub(super) fn of(stat: &Stat) -> Self {
        let time = |seconds: i64, rest: i64| seconds.saturating_mul(SECOND).saturating_add(rest);
        Self {
            inode: stat.st_ino,
            size: stat.st_size as u64,
            modified: time(stat.st_mtime, stat.st_mtime_nsec as i64),
            changed: time(stat.st_ctime, stat.st_ctime_nsec as i64),
        }
    }

    /// Whether any write after `seen` is sure to give another stamp. File times move in ticks, so
    /// a second write in the tick of the first would not.
    pub(super) fn is_settled(&self, seen: SystemTime) -> bool {
        let tick = if self.changed % SECOND == 0 { 2 * SECOND } else { SECOND / 40 };
        let seen = seen.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
        i128::from(self.changed) + i128::from(tick) < seen as i128
    }
}
