//! Messages and open files over a Unix socket.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, Interest};

/// Space for a request's socket and three standard streams.
const ANCILLARY_BYTES: usize = rustix::cmsg_space!(ScmRights(4));

/// Far above any honest message, so that a broken peer cannot exhaust memory.
const LONGEST_MESSAGE: usize = 256 << 20;

/// The most that is allocated for an announced length. Beyond it, the buffer grows as bytes arrive.
const INITIAL_CAPACITY: usize = 64 << 10;

/// A message with its length in front.
pub(crate) fn frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = within_limit(frame.len() - 4)? as u32;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    Ok(frame)
}

fn within_limit(length: usize) -> io::Result<usize> {
    if length <= LONGEST_MESSAGE {
        return Ok(length);
    }
    let most = LONGEST_MESSAGE >> 20;
    let cause = format!("a message of {length} bytes is over {most} MiB. Ask for less at once");
    Err(io::Error::new(io::ErrorKind::FileTooLarge, cause))
}

/// The length that a header announces, and a buffer to begin with.
fn buffer_for(header: [u8; 4]) -> io::Result<(usize, Vec<u8>)> {
    let length = within_limit(u32::from_le_bytes(header) as usize)?;
    Ok((length, Vec::with_capacity(length.min(INITIAL_CAPACITY))))
}

fn decode<T: DeserializeOwned>(body: &[u8], length: usize) -> io::Result<T> {
    if body.len() < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    postcard::from_bytes(body).map_err(io::Error::other)
}

/// One `sendmsg`: returns how many bytes went, and with them all of `files`.
pub(crate) fn send_some(
    socket: impl AsFd,
    bytes: &[u8],
    files: &[BorrowedFd],
) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    if !files.is_empty() {
        ancillary.push(SendAncillaryMessage::ScmRights(files));
    }
    let bytes = [IoSlice::new(bytes)];
    Ok(rustix::io::retry_on_intr(|| sendmsg(&socket, &bytes, &mut ancillary, SendFlags::NOSIGNAL))?)
}

/// One `recvmsg` of one byte, with the files that came with it.
pub(crate) fn receive_byte(socket: impl AsFd) -> io::Result<(u8, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let mut byte = [0];
    let received = rustix::io::retry_on_intr(|| {
        recvmsg(&socket, &mut [IoSliceMut::new(&mut byte)], &mut ancillary, RecvFlags::CMSG_CLOEXEC)
    })?;
    if received.bytes == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let files = ancillary.drain().flat_map(|message| match message {
        RecvAncillaryMessage::ScmRights(files) => files.collect(),
        _ => Vec::new(),
    });
    Ok((byte[0], files.collect()))
}

/// Sends a message on a blocking socket.
pub(crate) fn send(
    socket: &UnixStream,
    message: &impl Serialize,
    files: &[BorrowedFd],
) -> io::Result<()> {
    let frame = frame(message)?;
    let mut sent = send_some(socket, &frame, files)?;
    while sent < frame.len() {
        sent += send_some(socket, &frame[sent..], &[])?;
    }
    Ok(())
}

/// Receives a message on a blocking socket or pipe.
pub(crate) fn receive<T: DeserializeOwned>(mut socket: impl Read) -> io::Result<T> {
    let mut header = [0; 4];
    socket.read_exact(&mut header)?;
    let (length, mut body) = buffer_for(header)?;
    socket.take(length as u64).read_to_end(&mut body)?;
    decode(&body, length)
}

pub(crate) fn asynchronous(socket: UnixStream) -> io::Result<tokio::net::UnixStream> {
    socket.set_nonblocking(true)?;
    tokio::net::UnixStream::from_std(socket)
}

/// Sends all of `bytes`, with `files` on the first.
pub(crate) async fn send_async(
    socket: &tokio::net::UnixStream,
    mut bytes: &[u8],
    mut files: &[BorrowedFd<'_>],
) -> io::Result<()> {
    while !bytes.is_empty() {
        let sent = socket.async_io(Interest::WRITABLE, || send_some(socket, bytes, files)).await?;
        (bytes, files) = (&bytes[sent..], &[]);
    }
    Ok(())
}

/// Receives a message, and the file that came with it.
pub(crate) async fn receive_async<T: DeserializeOwned>(
    socket: &mut tokio::net::UnixStream,
) -> io::Result<(T, Option<OwnedFd>)> {
    let (first, mut files) = socket.async_io(Interest::READABLE, || receive_byte(&*socket)).await?;
    let mut header = [first, 0, 0, 0];
    socket.read_exact(&mut header[1..]).await?;
    let (length, mut body) = buffer_for(header)?;
    socket.take(length as u64).read_to_end(&mut body).await?;
    Ok((decode(&body, length)?, files.pop()))
}

#[cfg(test)]
mod tests;
