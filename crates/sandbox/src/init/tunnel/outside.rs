//! The supervisor's side of the tunnel.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, Interest};

use super::channels::Tunnel;
use super::frames::broken;
use super::splice::Ends;
use super::{Direction, Purpose};
use crate::protocol::LISTEN_REQUEST;
use crate::wire;

/// Relays until the harness or the guest hangs up.
pub(super) fn relay(
    control: &UnixStream,
    disk: UnixStream,
    (input, output): (Direction, Direction),
) -> io::Result<()> {
    super::runtime()?.block_on(async {
        let tunnel = Tunnel::writing_to(output)?;
        let alarms = Ends { sources: vec![disk.into()], ..Ends::default() };
        alarms.splice(tunnel.open(&Purpose::Disk)?)?;
        tokio::select! {
            ended = tunnel.read(input, |_, _| Err(broken())) => ended,
            ended = take_requests(wire::asynchronous(control.try_clone()?)?, &tunnel) => ended,
        }
    })
}

async fn take_requests(control: tokio::net::UnixStream, tunnel: &Arc<Tunnel>) -> io::Result<()> {
    loop {
        let (kind, files) =
            control.async_io(Interest::READABLE, || wire::receive_byte(&control)).await?;
        // If this process is out of descriptors, the socket is closed, and only that request fails.
        let _ = relay_request(kind, files, tunnel);
    }
}

fn relay_request(kind: u8, files: Vec<OwnedFd>, tunnel: &Arc<Tunnel>) -> io::Result<()> {
    let mut files = files.into_iter();
    let socket = files.next().ok_or(rustix::io::Errno::MFILE)?;
    if kind == LISTEN_REQUEST {
        tokio::spawn(listen(wire::asynchronous(socket.into())?, tunnel.clone()));
        return Ok(());
    }
    let mut sinks: Vec<_> = files.by_ref().take(2).collect();
    // Merged streams keep their order only in one pipe.
    sinks.dedup_by_key(|pipe| rustix::fs::fstat(&*pipe).map(|status| status.st_ino));
    if let Some(input) = files.next() {
        Ends { sources: vec![input], ..Ends::default() }.splice(tunnel.open(&Purpose::Input)?)?;
    }
    let channel = tunnel.open(&Purpose::Request { kind, outputs: sinks.len() as u8 })?;
    Ends { sinks, ..Ends::socket(socket) }.splice(channel)
}

/// Hands the harness a socket for each connection inside, until it hangs up.
async fn listen(mut socket: tokio::net::UnixStream, tunnel: Arc<Tunnel>) -> io::Result<()> {
    let (port, _) = wire::receive_async(&mut socket).await?;
    let channel = tunnel.open(&Purpose::Listen(port))?;
    wire::send_async(&socket, &channel.receive().await.ok_or_else(broken)?.bytes, &[]).await?;
    loop {
        let number = tokio::select! {
            piece = channel.receive() => piece.ok_or_else(broken)?.bytes,
            _hung_up = socket.read_u8() => return Ok(()),
        };
        let number = u64::from_le_bytes(number.try_into().map_err(|_| broken())?);
        let connection = tunnel.open(&Purpose::Connection(number))?;
        // If descriptors run out, this connection is closed, and the next may succeed.
        let Ok((ours, theirs)) = UnixStream::pair() else { continue };
        if Ends::socket(ours).splice(connection).is_ok() {
            wire::send_async(&socket, &[0], &[theirs.as_fd()]).await?;
        }
    }
}
