//! The tunnel's frames: a channel number, a kind, a length, that many bytes, and a MAC.
//!
//! gVisor lets a command reopen PID 1's streams through `/proc`, and so forge its own exit status.
//! Hence each frame is authenticated with a key that only the supervisor and PID 1 hold.

use std::io::{self, Read};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, AsyncReadExt};

pub(super) const LONGEST_PIECE: usize = 64 << 10;

/// The key of one direction, and a frame counter that defeats replays.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::init) struct Mac {
    key: [u8; 32],
    frames: u64,
}

impl Mac {
    pub(in crate::init) fn new() -> io::Result<Self> {
        let mut key = [0; 32];
        std::fs::File::open("/dev/urandom")?.read_exact(&mut key)?;
        Ok(Self { key, frames: 0 })
    }

    /// The next frame's MAC. A stated length and a truncated hash rule out length extension.
    pub(super) fn next(&mut self, frame: &[u8]) -> [u8; 16] {
        self.frames += 1;
        let hash = Sha256::new().chain_update(self.key).chain_update(self.frames.to_le_bytes());
        let hash = hash.chain_update(frame).finalize();
        std::array::from_fn(|index| hash[index])
    }
}

/// A frame without its MAC.
pub(super) fn frame(number: u64, kind: u8, bytes: &[u8]) -> Vec<u8> {
    [&number.to_le_bytes()[..], &[kind], &(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

pub(super) async fn next_frame(
    input: &mut (impl AsyncRead + Unpin),
    mac: &mut Mac,
) -> io::Result<(u64, u8, Vec<u8>)> {
    let (number, kind) = (input.read_u64_le().await?, input.read_u8().await?);
    let length @ ..=LONGEST_PIECE = input.read_u32_le().await? as usize else {
        return Err(broken());
    };
    let (mut bytes, mut signed) = (vec![0; length], [0; 16]);
    input.read_exact(&mut bytes).await?;
    input.read_exact(&mut signed).await?;
    // The first wrong MAC ends the tunnel, so this comparison need not take constant time.
    if signed != mac.next(&frame(number, kind, &bytes)) {
        return Err(broken());
    }
    Ok((number, kind, bytes))
}

pub(super) fn broken() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the guest broke the protocol")
}

#[cfg(test)]
mod tests {
    use donegate_testkit::damage::{damage, seeded};
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;

    const MAC: Mac = Mac { key: [7; 32], frames: 0 };
    const SENT: [(u64, u8, &[u8]); 4] =
        [(1, 253, b"\0p\x02"), (1, 1, b"3 passed\n"), (2, 0, &[0xff; 100]), (1, 255, b"")];

    fn stream() -> Vec<u8> {
        let mut mac = MAC;
        let frames = SENT.iter().map(|&(number, kind, bytes)| frame(number, kind, bytes));
        frames.flat_map(|frame| [&frame[..], &mac.next(&frame)].concat()).collect()
    }

    /// The frames before the first error, and that error.
    fn read_all(mut input: impl AsyncRead + Unpin) -> (Vec<(u64, u8, Vec<u8>)>, io::ErrorKind) {
        let (mut mac, mut frames) = (MAC, Vec::new());
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            loop {
                match next_frame(&mut input, &mut mac).await {
                    Ok(frame) => frames.push(frame),
                    Err(error) => return (frames, error.kind()),
                }
            }
        })
    }

    #[test]
    fn a_piece_past_the_limit_is_refused_at_its_header() {
        let ending = |length| read_all(&frame(1, 0, &vec![0; length])[..13]).1;
        assert_eq!(ending(LONGEST_PIECE), io::ErrorKind::UnexpectedEof);
        assert_eq!(ending(LONGEST_PIECE + 1), io::ErrorKind::InvalidData);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 500, ..seeded() })]

        #[test]
        fn a_damaged_stream_gives_just_the_frames_before_the_damage(
            damage in damage(), cut: Index,
        ) {
            let bytes = damage.of(stream());
            let intact = bytes.iter().zip(stream()).take_while(|(now, was)| *now == was).count();
            let mut end = 0;
            let expected = SENT.iter().take_while(|(number, kind, bytes)| {
                end += frame(*number, *kind, bytes).len() + 16;
                end <= intact
            });
            let expected = expected.map(|&(number, kind, bytes)| (number, kind, bytes.to_vec()));
            let (head, tail) = bytes.split_at(cut.index(bytes.len() + 1));
            prop_assert_eq!(read_all(AsyncReadExt::chain(head, tail)).0, Vec::from_iter(expected));
        }
    }
}
