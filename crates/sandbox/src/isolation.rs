//! The isolation levels, and the user that a sandbox runs as.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

/// An id that no account has, so no process or file of the host shares it. It is below 65536
/// because many containers map no more.
const UNPRIVILEGED_ID: u32 = 65533;

/// The host uid and gid that must own a sandbox's layers when the harness is root.
///
/// `None` for an ordinary user, whose sandboxes run as that user.
pub fn owner() -> Option<(u32, u32)> {
    rustix::process::geteuid().is_root().then_some((UNPRIVILEGED_ID, UNPRIVILEGED_ID))
}

/// How commands are isolated from the host. A [`Host`](crate::Host) has one level.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Isolation {
    /// Namespaces that this program makes itself.
    #[default]
    Native,
    /// A container of an OCI image.
    Container(Container),
    /// Landlock and a system call filter, with no namespace.
    Landlock,
    /// A virtual machine with a kernel of its own, whose monitor runs in the native sandbox.
    Microvm(Microvm),
}

impl Isolation {
    /// Whether PID 1 is reached through a tunnel, which no descriptor can pass.
    pub(crate) fn is_tunnelled(&self) -> bool {
        matches!(self, Self::Container(_) | Self::Microvm(_))
    }
}

pub(crate) const KVM: &str = "/dev/kvm";

/// What the user chooses of a microVM.
#[derive(Clone, Debug)]
pub struct MicrovmOptions {
    /// Unless set, the distribution's newest.
    pub kernel: Option<PathBuf>,
    /// Emulate the processor, and do not use KVM.
    pub emulate: bool,
    /// The guest gets no more than the host has.
    pub processors: u32,
}

/// The parts of a microVM that were found on this machine, and how to run them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Microvm {
    pub(crate) monitor: PathBuf,
    pub(crate) file_server: PathBuf,
    pub(crate) busybox: PathBuf,
    pub(crate) kernel: Kernel,
    pub(crate) emulate: bool,
    pub(crate) processors: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Kernel {
    pub image: PathBuf,
    pub modules: Vec<PathBuf>,
}

/// A program that runs containers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Engine {
    Podman,
    Docker,
}

impl Engine {
    pub fn program(self) -> &'static str {
        match self {
            Self::Podman => "podman",
            Self::Docker => "docker",
        }
    }
}

/// An image that is on this machine, and how to run it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Container {
    pub engine: Engine,
    /// The image's digest, which stays the same when its tag moves.
    pub image_id: String,
    /// The OCI runtime, if not the engine's default.
    pub runtime: Option<String>,
    /// Whether the engine maps the user into a user namespace.
    pub(crate) rootless: bool,
    /// The engine's variables. None of them reaches the container.
    pub(crate) env: BTreeMap<OsString, OsString>,
}

impl Container {
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(self.engine.program());
        command.env_clear().envs(&self.env).stdin(Stdio::null());
        command
    }
}

/// The end of a program's error output, as one line with no control characters.
pub(crate) fn stderr_tail(printed: &[u8]) -> String {
    let text = String::from_utf8_lossy(&printed[printed.len().saturating_sub(1000)..]);
    let words = text.split(|c: char| c.is_control() || c == ' ').filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ").trim_end_matches('.').into()
}
