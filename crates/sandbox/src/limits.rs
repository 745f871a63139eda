//! Resource limits.

use serde::{Deserialize, Serialize};

/// They apply to all of a sandbox's commands together, except for `output`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// Processes and threads at one time.
    pub processes: u32,
    /// Bytes of memory, of all processes together.
    pub memory: u64,
    /// Bytes written to the workspace, the home folder, caches and temporary files.
    pub disk: u64,
    /// Bytes kept of each output stream of a command.
    pub output: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { processes: 2048, memory: 8 << 30, disk: 20 << 30, output: 2 << 20 }
    }
}
