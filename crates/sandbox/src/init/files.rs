//! File operations for the harness, with exactly the rights of a command.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

use super::copy::remove;
use super::mounts::make_parents;
use crate::protocol::{self, FileReply, FileRequest};
use crate::sandbox::files::{LONGEST_TUNNELLED, read_part, replace_content};
use crate::{Entry, EntryKind, FileRead, links, wire};

/// Starts a thread for file requests, so that a slow disk cannot delay killing a command.
pub(super) fn serve(workspace: PathBuf) -> io::Result<Sender<UnixStream>> {
    let (send, sockets) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        for socket in sockets {
            // It fails only if the harness has given up on the request.
            let _ = answer(&socket, &workspace);
        }
    })?;
    Ok(send)
}

fn answer(socket: &UnixStream, workspace: &Path) -> io::Result<()> {
    let (reply, file) = match perform(wire::receive(socket)?, workspace) {
        Ok((reply, file)) => (Ok(reply), file),
        Err(error) => (Err(protocol::Errno::from(error)), None),
    };
    // A listing can be too long for one message, and silence would read as the sandbox's end.
    wire::send(socket, &reply, file.as_ref().map(AsFd::as_fd).as_slice()).or_else(|error| {
        wire::send(socket, &Err::<FileReply, _>(protocol::Errno::from(error)), &[])
    })
}

fn perform(request: FileRequest, workspace: &Path) -> io::Result<(FileReply, Option<OwnedFd>)> {
    let at = |path: &Path| workspace.join(path);
    let opened = |file: OwnedFd| (FileReply::Done, Some(file));
    match request {
        FileRequest::OpenToRead(path) => {
            return Ok(opened(open(&at(&path), OFlags::RDONLY)?.into()));
        }
        FileRequest::OpenToWrite(path) => return Ok(opened(open_to_write(&at(&path))?.into())),
        FileRequest::Read { path, offset, limit } => {
            let file = open(&at(&path), OFlags::RDONLY)?;
            let FileRead { bytes, size } = read_part(file, offset, limit, LONGEST_TUNNELLED)?;
            return Ok((FileReply::Part { bytes: OsString::from_vec(bytes), size }, None));
        }
        FileRequest::Write(path, bytes) => {
            replace_content(open_to_write(&at(&path))?, bytes.as_bytes())?;
        }
        FileRequest::Listen(port) => {
            return Ok(opened(TcpListener::bind((Ipv4Addr::LOCALHOST, port))?.into()));
        }
        FileRequest::Resolve(path) => {
            return Ok((FileReply::Path(links::follow(&at(&path))?.real.into()), None));
        }
        FileRequest::List(path) => return Ok((FileReply::Entries(list(&at(&path))?), None)),
        FileRequest::Remove(path) => remove(&at(&path))?,
        FileRequest::Symlink { path, target } => symlink(&at(&path), &target)?,
        FileRequest::SetExecutable(path, executable) => set_executable(&at(&path), executable)?,
    }
    Ok((FileReply::Done, None))
}

fn open_to_write(path: &Path) -> io::Result<File> {
    let path = links::follow(path)?.real;
    make_parents(&path)?;
    open(&path, OFlags::WRONLY | OFlags::CREATE)
}

/// Opens a regular file, and never waits for the other end of a pipe.
///
/// `/proc` is refused: there `self` is PID 1, whose memory and open files no command may reach.
fn open(path: &Path, access: OFlags) -> io::Result<File> {
    let flags = access | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    let mode = if access.contains(OFlags::CREATE) { 0o666.into() } else { Mode::empty() };
    let file = File::from(match openat2(CWD, path, flags, mode, ResolveFlags::NO_MAGICLINKS) {
        // gVisor lacks it. There PID 1 holds only pipes and sockets, which are refused below.
        Err(Errno::NOSYS) => rustix::fs::open(path, flags, mode)?,
        file => file?,
    });
    let status = file.metadata()?;
    if status.is_dir() {
        Err(Errno::ISDIR.into())
    } else if !status.is_file() {
        Err(Errno::NXIO.into())
    } else if rustix::fs::fstatfs(&file)?.f_type == rustix::fs::PROC_SUPER_MAGIC {
        Err(Errno::ACCESS.into())
    } else {
        Ok(file)
    }
}

fn list(folder: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        // A running command may have removed it since.
        let Ok(status) = entry.metadata() else { continue };
        let kind = match status.file_type() {
            kind if kind.is_file() => EntryKind::File,
            kind if kind.is_dir() => EntryKind::Folder,
            kind if kind.is_symlink() => EntryKind::Link,
            _ => EntryKind::Other,
        };
        entries.push(Entry { name: entry.file_name(), kind, size: status.len() });
    }
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(entries)
}

fn symlink(path: &Path, target: &Path) -> io::Result<()> {
    make_parents(path)?;
    if path.symlink_metadata().is_ok() {
        fs::remove_file(path)?;
    }
    std::os::unix::fs::symlink(target, path)
}

fn set_executable(path: &Path, executable: bool) -> io::Result<()> {
    let file = open(path, OFlags::RDONLY)?;
    let mode = file.metadata()?.permissions().mode();
    // Whoever may read it may run it.
    let mode = if executable { mode | (mode & 0o444) >> 2 } else { mode & !0o111 };
    file.set_permissions(fs::Permissions::from_mode(mode))
}
