//! Failures of the sandbox itself, as opposed to failures of the commands in it.

use std::io;

use crate::Engine;

/// The sandbox could not be built, or has ended.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SandboxError {
    #[error(
        "cannot start the sandbox: could not {step}: {cause}. Run `donegate doctor` for how to repair this machine"
    )]
    Start { step: String, cause: io::Error },
    /// The engine is missing or does not answer, or it lacks the image.
    #[error(
        "cannot find the image {image:?} with {program}: {cause}. Check that `{program} info` works, and build or pull the image first",
        program = engine.program()
    )]
    Image { engine: Engine, image: String, cause: io::Error },
    #[error("a microVM needs {part}, and cannot have it here. {advice}")]
    MissingPart { part: String, advice: &'static str },
    /// Landlock cannot admit a port of the harness and keep out the rest of the network.
    #[error(
        "under Landlock alone there is no loopback, so neither listed hosts nor the model gateway can be reached. Do without them, or choose another `sandbox.isolation`"
    )]
    NoLoopback,
    /// The sandbox's PID 1 has died, and with it every other process.
    #[error("the sandbox ended unexpectedly. Run `donegate doctor` to check this machine")]
    Ended,
    /// The machine refused something that a running sandbox needs.
    #[error("the sandbox failed: {0}. Run `donegate doctor` to check this machine")]
    Io(#[from] io::Error),
}

/// A file operation inside the sandbox failed.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("no such file or folder")]
    NotFound,
    #[error("it is a folder")]
    IsFolder,
    /// It is a pipe, a socket or a device.
    #[error("it is not a regular file")]
    NotRegular,
    /// A mount or a file mode forbids the operation.
    #[error("it is read-only or not accessible")]
    Denied,
    #[error("{0}")]
    Io(io::Error),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
}

impl From<io::Error> for FileError {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::ENOENT) => Self::NotFound,
            Some(libc::EISDIR) => Self::IsFolder,
            Some(libc::ENXIO) => Self::NotRegular,
            Some(libc::EACCES | libc::EPERM | libc::EROFS | libc::EBUSY) => Self::Denied,
            _ => Self::Io(error),
        }
    }
}
