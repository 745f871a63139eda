//! The protocol, carried over a container's standard input and output.
//!
//! No open file can be passed into gVisor or a virtual machine, but every OCI runtime has those two
//! streams, and closes them when its caller dies. So the keeper takes the harness's lines and pipes,
//! PID 1 makes others like them, and the bytes are relayed between. Neither the harness nor the
//! server can tell.
//!
//! Only the keeper opens channels, and all that it reads is bounded: it does not trust the inside.

mod channels;
mod frames;
pub(super) mod inside;
pub(super) mod outside;
mod splice;

use serde::{Deserialize, Serialize};

pub(super) use frames::Seal;

/// One direction of the tunnel.
pub(super) type Way = (std::os::fd::OwnedFd, Seal);

/// What a new channel is for.
#[derive(Serialize, Deserialize)]
enum Purpose {
    /// A line, and this many pipes for a command's output.
    Line { lane: u8, outputs: u8 },
    /// The standard input of the next line's command. It is apart so that a command which reads
    /// none holds up nothing else.
    Input,
    /// The keeper's word that the disk limit is passed.
    Disk,
    /// Answered with a `Result<u16, Errno>`, and then with a number for each connection.
    Listen(u16),
    /// The connection of that number.
    Connection(u64),
}

/// One thread, so that a sandbox at its limit on processes can still be reached.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
