//! Joining sockets and pipes to a channel.

use std::io;
use std::os::fd::OwnedFd;
use std::task::Poll;

use rustix::io::Errno;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::channels::{Channel, Piece};
use super::frames::LONGEST_PIECE;

/// A socket, or one end of a pipe.
pub(super) struct End(AsyncFd<OwnedFd>);

impl End {
    pub(super) fn new(file: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&file, true)?;
        // SAFETY: the descriptor is owned, and nothing takes it out again.
        Ok(Self(unsafe { AsyncFd::register(file) }?))
    }

    pub(super) async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let write = |file: &OwnedFd| Ok(rustix::io::write(file, bytes)?);
            bytes = &bytes[self.0.async_io(Interest::WRITABLE, write).await?..];
        }
        Ok(())
    }
}

/// The files at one side of a channel. Stream 0 is the socket, and the pipes follow in order.
#[derive(Default)]
pub(super) struct Ends {
    pub socket: Option<OwnedFd>,
    pub sources: Vec<OwnedFd>,
    pub sinks: Vec<OwnedFd>,
}

impl Ends {
    pub(super) fn socket(socket: impl Into<OwnedFd>) -> Self {
        Self { socket: Some(socket.into()), ..Self::default() }
    }

    /// Relays in the background until every stream has ended.
    pub(super) fn splice(self, channel: Channel) -> io::Result<()> {
        let numbered = |socket: Option<OwnedFd>, pipes: Vec<OwnedFd>| {
            let files = socket.map(|socket| (0, socket)).into_iter().chain((1..).zip(pipes));
            files.map(|(stream, file)| Ok((stream, End::new(file)?))).collect::<io::Result<_>>()
        };
        let twin = self.socket.as_ref().map(OwnedFd::try_clone).transpose()?;
        let (sources, sinks) = (numbered(self.socket, self.sources)?, numbered(twin, self.sinks)?);
        // Each half fails only if one of its two sides has hung up.
        tokio::spawn(async move { tokio::join!(send(sources, &channel), take(sinks, &channel)) });
        Ok(())
    }
}

async fn send(mut sources: Vec<(u8, End)>, channel: &Channel) -> io::Result<()> {
    let mut buffer = vec![0; LONGEST_PIECE];
    while !sources.is_empty() {
        let (index, length) = read_any(&sources, &mut buffer).await;
        let (stream, end) = sources.remove(index);
        // A command's ending must arrive after all that it wrote.
        for (stream, pipe) in sources.iter().filter(|_| stream == 0) {
            send_waiting(*stream, pipe, channel).await?;
        }
        channel.send(stream, &buffer[..length]).await?;
        if length > 0 {
            // Back of the queue, so that a flood on one stream starves no other.
            sources.push((stream, end));
        }
    }
    Ok(())
}

/// Which source gave how many bytes. An error is an end.
async fn read_any(sources: &[(u8, End)], buffer: &mut [u8]) -> (usize, usize) {
    std::future::poll_fn(|context| {
        for (index, (_, End(file))) in sources.iter().enumerate() {
            while let Poll::Ready(ready) = file.poll_read_ready(context) {
                match (ready, rustix::io::read(file, &mut *buffer)) {
                    (Ok(mut ready), Err(Errno::AGAIN)) => ready.clear_ready(),
                    (_, Err(Errno::INTR)) => {}
                    (_, length) => return Poll::Ready((index, length.unwrap_or(0))),
                }
            }
        }
        Poll::Pending
    })
    .await
}

/// What is in the pipe now, and no more: a process left running may write for ever.
async fn send_waiting(stream: u8, End(pipe): &End, channel: &Channel) -> io::Result<()> {
    let mut bytes = Vec::with_capacity(rustix::io::ioctl_fionread(pipe)? as usize);
    if bytes.capacity() > 0 {
        rustix::io::read(pipe, rustix::buffer::spare_capacity(&mut bytes))?;
    }
    for piece in bytes.chunks(LONGEST_PIECE) {
        channel.send(stream, piece).await?;
    }
    Ok(())
}

async fn take(mut sinks: Vec<(u8, End)>, channel: &Channel) -> io::Result<()> {
    while !sinks.is_empty()
        && let Some(Piece { stream, bytes }) = channel.receive().await
    {
        let Some(index) = sinks.iter().position(|(number, _)| *number == stream) else { break };
        if bytes.is_empty() {
            finish(&sinks.remove(index).1);
        } else {
            sinks[index].1.write_all(&bytes).await?;
        }
    }
    sinks.iter().for_each(|(_, end)| finish(end));
    Ok(())
}

/// Half-closes a socket, which is still being read. A pipe refuses this, and closes when dropped.
fn finish(End(file): &End) {
    let _ = rustix::net::shutdown(file, rustix::net::Shutdown::Write);
}
