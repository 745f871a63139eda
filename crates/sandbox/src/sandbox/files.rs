//! File operations, done inside the sandbox so that they obey its mounts.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::{in_time, no_file};
use crate::protocol::{Entry, Errno, FILE_REQUEST, FileReply, FileRequest};
use crate::{FileError, Sandbox, SandboxError, wire};

/// The most that one read returns, since an agent can make a sparse file of any size for free.
const LONGEST_READ: u64 = 1 << 30;

/// The limit in a container or a microVM, where the bytes must fit in one message.
pub(crate) const LONGEST_TUNNELLED: u64 = 255 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileRead {
    /// The bytes asked for; fewer at the end of the file.
    pub bytes: Vec<u8>,
    /// The size of the whole file.
    pub size: u64,
}

/// A relative path starts at the workspace.
impl Sandbox {
    /// Reads at most `limit` bytes of a regular file, from `offset` on. More than 1 GiB at once
    /// is refused, and in a container or a microVM more than 255 MiB.
    pub async fn read(&self, path: &Path, offset: u64, limit: u64) -> Result<FileRead, FileError> {
        if !self.isolation().is_tunnelled() {
            let read = move |file| read_part(file, offset, limit, LONGEST_READ);
            return self.with_file(FileRequest::OpenToRead(path.into()), read).await;
        }
        match self.ask(FileRequest::Read { path: path.into(), offset, limit }).await?? {
            (FileReply::Part { bytes, size }, _) => Ok(FileRead { bytes: bytes.into_vec(), size }),
            _ => Err(SandboxError::Ended.into()),
        }
    }

    /// Replaces a file's content. It makes missing parents, keeps the mode and follows links.
    pub async fn write(&self, path: &Path, bytes: &[u8]) -> Result<(), FileError> {
        let bytes = bytes.to_vec();
        if !self.isolation().is_tunnelled() {
            let write = move |file| replace_content(file, &bytes);
            return self.with_file(FileRequest::OpenToWrite(path.into()), write).await;
        }
        if bytes.len() as u64 > LONGEST_TUNNELLED {
            return Err(io::Error::from(io::ErrorKind::FileTooLarge).into());
        }
        self.ask(FileRequest::Write(path.into(), OsString::from_vec(bytes))).await??;
        Ok(())
    }

    /// The absolute path with links and `..` followed. It need not exist.
    pub async fn resolve(&self, path: &Path) -> Result<PathBuf, FileError> {
        match self.ask(FileRequest::Resolve(path.into())).await?? {
            (FileReply::Path(path), _) => Ok(path.to_path_buf()),
            _ => Err(SandboxError::Ended.into()),
        }
    }

    /// A folder's entries, sorted by name.
    pub async fn list(&self, path: &Path) -> Result<Vec<Entry>, FileError> {
        match self.ask(FileRequest::List(path.into())).await?? {
            (FileReply::Entries(entries), _) => Ok(entries),
            _ => Err(SandboxError::Ended.into()),
        }
    }

    /// Removes a file, a link, or a folder with all in it. It is no error if nothing is there.
    pub async fn remove(&self, path: &Path) -> Result<(), FileError> {
        self.ask(FileRequest::Remove(path.into())).await??;
        Ok(())
    }

    /// Makes `path` a link to `target`, with its missing parents, in place of any file or link.
    pub async fn symlink(&self, path: &Path, target: &Path) -> Result<(), FileError> {
        self.ask(FileRequest::Symlink { path: path.into(), target: target.into() }).await??;
        Ok(())
    }

    /// Sets or clears a file's executable bits.
    pub async fn set_executable(&self, path: &Path, executable: bool) -> Result<(), FileError> {
        self.ask(FileRequest::SetExecutable(path.into(), executable)).await??;
        Ok(())
    }

    /// PID 1 opens the file, which enforces the mounts, and passes the descriptor out for the I/O.
    async fn with_file<T: Send + 'static>(
        &self,
        open: FileRequest,
        work: impl FnOnce(File) -> io::Result<T> + Send + 'static,
    ) -> Result<T, FileError> {
        let file = File::from(self.ask(open).await??.1.ok_or_else(no_file)?);
        Ok(tokio::task::spawn_blocking(|| work(file)).await.map_err(io::Error::other)??)
    }

    pub(super) async fn ask(
        &self,
        request: FileRequest,
    ) -> Result<io::Result<(FileReply, Option<OwnedFd>)>, SandboxError> {
        let mut socket = self.send_request(FILE_REQUEST, &request, &[]).await?;
        let answer = wire::receive_async::<Result<FileReply, Errno>>(&mut socket);
        let (reply, file) = in_time(self.answer_limit(), answer).await?;
        Ok(reply.map(|reply| (reply, file)).map_err(io::Error::from))
    }
}

pub(crate) fn read_part(
    mut file: File,
    offset: u64,
    limit: u64,
    most: u64,
) -> io::Result<FileRead> {
    let size = file.metadata()?.len();
    let length = limit.min(size.saturating_sub(offset));
    if length > most {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut bytes = Vec::with_capacity(length as usize);
    file.seek(io::SeekFrom::Start(offset.min(size)))?;
    file.take(length).read_to_end(&mut bytes)?;
    Ok(FileRead { bytes, size })
}

pub(crate) fn replace_content(mut file: File, bytes: &[u8]) -> io::Result<()> {
    // Truncate last, so that a full disk does not leave the file empty.
    file.write_all(bytes)?;
    file.set_len(bytes.len() as u64)
}
