//! The protocol, carried over a container's standard input and output, or a microVM's serial port.
//!
//! No descriptor can be passed into gVisor or a virtual machine, but every OCI runtime has those
//! two streams, and closes them when its caller dies. So the supervisor takes the harness's sockets
//! and pipes, PID 1 makes matching ones, and the bytes are relayed between them. Neither the
//! harness nor the server can tell.
//!
//! The supervisor does not trust the inside: only it opens channels, and all it reads is bounded.

mod channels;
mod frames;
mod handshake;
pub(super) mod inside;
mod outside;
mod splice;

use serde::{Deserialize, Serialize};

pub(super) use frames::Mac;
pub(super) use handshake::handshake;

pub(super) type Direction = (std::os::fd::OwnedFd, Mac);

/// What a new channel is for.
#[derive(Serialize, Deserialize)]
enum Purpose {
    /// A request's socket, and this many pipes for a command's output.
    Request { kind: u8, outputs: u8 },
    /// The standard input of the next request's command. It has a channel of its own, so that a
    /// command which does not read it blocks nothing else.
    Input,
    /// The supervisor's signal that the disk limit is exceeded.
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
