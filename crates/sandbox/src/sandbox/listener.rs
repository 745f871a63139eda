//! A port on the sandbox's loopback, served outside.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use tokio::io::{AsyncRead, AsyncWrite, Interest};
use tokio::net::{TcpListener, UnixStream};

use super::{in_time, no_file};
use crate::protocol::{Errno, FileRequest, LISTEN_REQUEST};
use crate::{Isolation, Sandbox, SandboxError, wire};

/// Takes the connections that commands make to one port. Dropping it closes the port.
pub struct Listener {
    port: u16,
    source: Source,
}

enum Source {
    Socket(TcpListener),
    /// Each connection arrives as a descriptor on this socket.
    Tunnel(UnixStream),
}

/// The harness's end of a connection from inside.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

impl Sandbox {
    /// Listens on `127.0.0.1` inside, for the caller to serve outside. Port 0 picks a free one.
    pub async fn listen(&self, port: u16) -> Result<Listener, SandboxError> {
        match self.isolation() {
            Isolation::Native => {
                let (_, socket) = self.ask(FileRequest::Listen(port)).await??;
                let socket = std::net::TcpListener::from(socket.ok_or_else(no_file)?);
                socket.set_nonblocking(true)?;
                let port = socket.local_addr()?.port();
                Ok(Listener { port, source: Source::Socket(TcpListener::from_std(socket)?) })
            }
            Isolation::Container(_) | Isolation::Microvm(_) => {
                let mut socket = self.send_request(LISTEN_REQUEST, &port, &[]).await?;
                let answer = wire::receive_async::<Result<u16, Errno>>(&mut socket);
                let (port, _) = in_time(self.answer_limit(), answer).await?;
                let port = port.map_err(io::Error::from)?;
                Ok(Listener { port, source: Source::Tunnel(socket) })
            }
            Isolation::Landlock => Err(SandboxError::NoLoopback),
        }
    }
}

impl Listener {
    /// The address that commands connect to.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok((Ipv4Addr::LOCALHOST, self.port).into())
    }

    /// Waits for the next connection. None is lost if the future is dropped.
    pub async fn accept(&self) -> io::Result<Box<dyn Stream>> {
        match &self.source {
            Source::Socket(socket) => {
                let (stream, _) = socket.accept().await?;
                // Fails only if the caller is gone already.
                let _ = stream.set_nodelay(true);
                Ok(Box::new(stream))
            }
            Source::Tunnel(socket) => {
                let (_, mut files) =
                    socket.async_io(Interest::READABLE, || wire::receive_byte(socket)).await?;
                let socket = files.pop().ok_or(rustix::io::Errno::MFILE)?;
                Ok(Box::new(wire::asynchronous(socket.into())?))
            }
        }
    }
}
