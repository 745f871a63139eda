//! PID 1's side of the tunnel, which stands in for the harness and the supervisor.

use std::collections::HashMap;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

use super::channels::{Channel, Tunnel};
use super::frames::broken;
use super::splice::Ends;
use super::{Direction, Purpose};
use crate::protocol::Errno;
use crate::wire;

const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);

/// The last number given out, and the connections that the supervisor has yet to ask for.
type Accepted = Arc<Mutex<(u64, HashMap<u64, TcpStream>)>>;

struct Inside {
    /// The server may be waiting for a request that is still in the tunnel, so nothing that reads
    /// the tunnel may wait for the server.
    sockets: mpsc::UnboundedSender<(u8, Vec<OwnedFd>)>,
    disk: Option<UnixStream>,
    next_input: Option<OwnedFd>,
    accepted: Accepted,
}

/// Relays to the server's control socket and its disk socket, until the supervisor hangs up.
pub(in crate::init) fn relay(
    server: UnixStream,
    disk: UnixStream,
    (input, output): (Direction, Direction),
) -> io::Result<()> {
    super::runtime()?.block_on(async {
        let (sockets, waiting) = mpsc::unbounded_channel();
        tokio::spawn(forward_requests(waiting, wire::asynchronous(server)?));
        let mut inside =
            Inside { sockets, disk: Some(disk), next_input: None, accepted: Accepted::default() };
        let opened = |purpose, channel| {
            // If this process is out of files, the channel is closed, and that request alone fails.
            let _ = inside.attach(purpose, channel);
            Ok(())
        };
        Tunnel::writing_to(output)?.read(input, opened).await
    })
}

impl Inside {
    fn attach(&mut self, purpose: Purpose, channel: Channel) -> io::Result<()> {
        let sink = |file| Ends { sinks: vec![file], ..Ends::default() };
        match purpose {
            Purpose::Request { kind, outputs } => self.relay_request(kind, outputs, channel),
            Purpose::Input => {
                let (theirs, ours) = pipe()?;
                self.next_input = Some(theirs);
                sink(ours).splice(channel)
            }
            Purpose::Disk => sink(self.disk.take().ok_or_else(broken)?.into()).splice(channel),
            Purpose::Listen(port) => {
                tokio::spawn(listen(port, channel, self.accepted.clone()));
                Ok(())
            }
            Purpose::Connection(number) => {
                let mut accepted = self.accepted.lock();
                let stream = accepted.1.remove(&number).ok_or_else(broken)?;
                stream.set_nodelay(true)?;
                Ends::socket(stream.into_std()?).splice(channel)
            }
        }
    }

    fn relay_request(&mut self, kind: u8, outputs: u8, channel: Channel) -> io::Result<()> {
        let (input, (ours, theirs)) = (self.next_input.take(), UnixStream::pair()?);
        let (sources, outputs): (Vec<_>, Vec<_>) =
            (0..outputs).map(|_| pipe()).collect::<io::Result<_>>()?;
        let mut files = vec![theirs.into()];
        for output in [outputs.first(), outputs.last()].into_iter().flatten() {
            files.push(output.try_clone()?);
        }
        files.extend(input);
        Ends { sources, ..Ends::socket(ours) }.splice(channel)?;
        self.sockets.send((kind, files)).map_err(io::Error::other)
    }
}

fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    io::pipe().map(|(read, write)| (read.into(), write.into()))
}

async fn forward_requests(
    mut sockets: mpsc::UnboundedReceiver<(u8, Vec<OwnedFd>)>,
    server: tokio::net::UnixStream,
) {
    while let Some((kind, files)) = sockets.recv().await {
        let files: Vec<_> = files.iter().map(AsFd::as_fd).collect();
        // On failure the request's socket is closed, which tells the harness.
        let _ = wire::send_async(&server, &[kind], &files).await;
    }
}

async fn listen(port: u16, channel: Channel, accepted: Accepted) -> io::Result<()> {
    let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let (listener, port) = match bound.and_then(|it| Ok((it.local_addr()?.port(), it))) {
        Ok((port, listener)) => (Some(listener), Ok(port)),
        Err(error) => (None, Err(Errno::from(error))),
    };
    channel.send(0, &wire::frame(&port)?).await?;
    let Some(listener) = listener else { return Ok(()) };
    loop {
        let connection = tokio::select! {
            connection = listener.accept() => connection,
            _hung_up = channel.receive() => return Ok(()),
        };
        let Ok((stream, _)) = connection else {
            tokio::time::sleep(AFTER_FAILED_ACCEPT).await;
            continue;
        };
        let number = {
            let (last, waiting) = &mut *accepted.lock();
            *last += 1;
            waiting.insert(*last, stream);
            *last
        };
        channel.send(0, &number.to_le_bytes()).await?;
    }
}
