//! Multiplexes channels on one pair of streams. A channel that is not read blocks no other.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::BufReader;
use tokio::net::unix::pipe;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;

use super::frames::{broken, frame, next_frame};
use super::splice::End;
use super::{Direction, Purpose};

/// Flow control: how many pieces may be unacknowledged on a channel.
const WINDOW: usize = 8;

/// How many frames may wait to be written before the peer counts as broken. Flow control keeps an
/// honest peer far below this.
const MAX_WAITING: usize = 1 << 15;

/// gVisor lets a command stop PID 1, and with it every time-out. So each side sends a frame this
/// often, and closes the tunnel when the other has long been silent.
const HEARTBEAT: Duration = Duration::from_secs(5);
const PEER_TIMEOUT: Duration = Duration::from_secs(60);

/// Control frames. Any lower kind is the number of the stream whose data the frame carries.
const OPEN: u8 = 253;
const TAKEN: u8 = 254;
const CLOSED: u8 = 255;

/// Bytes of one of a channel's streams, or none at its end.
pub(super) struct Piece {
    pub stream: u8,
    pub bytes: Vec<u8>,
}

pub(super) struct Tunnel {
    frames: mpsc::Sender<Vec<u8>>,
    overrun: AtomicBool,
    open: Mutex<ChannelTable>,
}

#[derive(Default)]
struct ChannelTable {
    last: u64,
    channels: HashMap<u64, (mpsc::Sender<Piece>, Arc<Semaphore>)>,
}

/// Dropping a channel closes it. What was sent before still arrives.
pub(super) struct Channel {
    number: u64,
    tunnel: Arc<Tunnel>,
    window: Arc<Semaphore>,
    pieces: tokio::sync::Mutex<mpsc::Receiver<Piece>>,
}

impl Tunnel {
    pub(super) fn writing_to((output, mut mac): Direction) -> io::Result<Arc<Self>> {
        let (frames, mut waiting) = mpsc::channel::<Vec<u8>>(MAX_WAITING);
        let output = End::new(output)?;
        tokio::spawn(async move {
            // No channel has the number 0.
            let heartbeat = || Some(frame(0, TAKEN, &[]));
            while let Some(mut frame) =
                timeout(HEARTBEAT, waiting.recv()).await.unwrap_or_else(|_| heartbeat())
            {
                frame.extend(mac.next(&frame));
                output.write_all(&frame).await?;
            }
            io::Result::Ok(())
        });
        Ok(Arc::new(Self { frames, overrun: false.into(), open: Mutex::default() }))
    }

    pub(super) fn open(self: &Arc<Self>, purpose: &Purpose) -> io::Result<Channel> {
        let number = self.open.lock().last + 1;
        self.post(number, OPEN, &postcard::to_stdvec(purpose).map_err(io::Error::other)?);
        Ok(self.add(number))
    }

    /// Dispatches incoming frames, until the peer is gone or breaks the protocol.
    pub(super) async fn read(
        self: &Arc<Self>,
        (input, mut mac): Direction,
        mut opened: impl FnMut(Purpose, Channel) -> io::Result<()>,
    ) -> io::Result<()> {
        rustix::io::ioctl_fionbio(&input, true)?;
        let mut input = BufReader::new(pipe::Receiver::from_owned_fd_unchecked(input)?);
        loop {
            let (number, kind, bytes) =
                timeout(PEER_TIMEOUT, next_frame(&mut input, &mut mac)).await??;
            if self.overrun.load(Ordering::Relaxed) {
                return Err(broken());
            } else if kind == OPEN {
                let purpose = postcard::from_bytes(&bytes).map_err(io::Error::other)?;
                opened(purpose, self.add(number))?;
            } else {
                self.deliver(number, kind, bytes)?;
            }
        }
    }

    fn deliver(&self, number: u64, kind: u8, bytes: Vec<u8>) -> io::Result<()> {
        let mut open = self.open.lock();
        // This side may have closed it meanwhile.
        let Some((pieces, window)) = open.channels.get(&number) else { return Ok(()) };
        match kind {
            TAKEN if window.available_permits() < WINDOW => window.add_permits(1),
            TAKEN => return Err(broken()),
            CLOSED => {
                window.close();
                open.channels.remove(&number);
            }
            stream => pieces.try_send(Piece { stream, bytes }).map_err(|_| broken())?,
        }
        Ok(())
    }

    fn add(self: &Arc<Self>, number: u64) -> Channel {
        let ((sender, pieces), window) = (mpsc::channel(WINDOW), Arc::new(Semaphore::new(WINDOW)));
        let mut open = self.open.lock();
        open.last = number;
        open.channels.insert(number, (sender, window.clone()));
        Channel { number, tunnel: self.clone(), window, pieces: pieces.into() }
    }

    fn post(&self, number: u64, kind: u8, bytes: &[u8]) {
        let frame = frame(number, kind, bytes);
        self.overrun.fetch_or(self.frames.try_send(frame).is_err(), Ordering::Relaxed);
    }
}

impl Channel {
    pub(super) async fn send(&self, stream: u8, bytes: &[u8]) -> io::Result<()> {
        self.window.acquire().await.map_err(|_| io::ErrorKind::BrokenPipe)?.forget();
        self.tunnel.post(self.number, stream, bytes);
        Ok(())
    }

    /// `None` once the other side has closed the channel.
    pub(super) async fn receive(&self) -> Option<Piece> {
        let piece = self.pieces.lock().await.recv().await?;
        self.tunnel.post(self.number, TAKEN, &[]);
        Some(piece)
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.tunnel.open.lock().channels.remove(&self.number);
        self.tunnel.post(self.number, CLOSED, &[]);
    }
}

#[cfg(test)]
mod tests {
    use std::io::{ErrorKind, Write};

    use super::super::Mac;
    use super::*;

    #[tokio::test]
    async fn a_container_that_breaks_the_protocol_is_hung_up_on() {
        let mac = Mac::new().unwrap();
        let signed = |kind, count| {
            let (mut mac, frame) = (mac.clone(), frame(1, kind, &[]));
            (0..count).flat_map(|_| [&frame[..], &mac.next(&frame)].concat()).collect::<Vec<_>>()
        };
        for (sent, expected) in [
            (signed(0, WINDOW), ErrorKind::UnexpectedEof),
            (signed(0, WINDOW + 1), ErrorKind::InvalidData),
            (signed(TAKEN, 1), ErrorKind::InvalidData),
            (signed(0, 1).repeat(2), ErrorKind::InvalidData),
            ([frame(1, 0, &[]), vec![0; 16]].concat(), ErrorKind::InvalidData),
            (vec![255; 13], ErrorKind::InvalidData),
        ] {
            let ((input, mut theirs), (_unread, output)) =
                (io::pipe().unwrap(), io::pipe().unwrap());
            let tunnel = Tunnel::writing_to((output.into(), mac.clone())).unwrap();
            let _channel = tunnel.open(&Purpose::Input).unwrap();
            theirs.write_all(&sent).unwrap();
            drop(theirs);
            let outcome = tunnel.read((input.into(), mac.clone()), |_, _| Ok(())).await;
            assert_eq!(outcome.unwrap_err().kind(), expected);
        }
    }
}
