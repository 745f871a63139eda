//! A command, and how it ended.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Captured;

/// A program to run. It starts in the workspace, with empty input.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    /// The program, looked up on the sandbox's `PATH`, and its arguments.
    pub argv: Vec<String>,
    /// Variables that override the sandbox's own.
    pub env: BTreeMap<String, String>,
    /// When this has passed, the command and all that it started are killed. Time in which this
    /// process is stopped or asleep does not count.
    pub timeout: Option<Duration>,
    /// Sends standard error to standard output, so that their order is kept.
    pub merge_stderr: bool,
}

impl Command {
    pub fn shell(script: &str) -> Self {
        Self::argv(vec!["/bin/sh".into(), "-c".into(), script.into()])
    }

    /// A program and its arguments, with no shell between.
    pub fn argv(argv: Vec<String>) -> Self {
        Self { argv, ..Self::default() }
    }

    #[must_use]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    #[must_use]
    pub fn merged(mut self) -> Self {
        self.merge_stderr = true;
        self
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    OutOfMemory,
    DiskFull,
    /// Never in the native sandbox, where the kernel refuses the new process instead.
    TooManyProcesses,
    NotStarted(NotStarted),
}

impl Ending {
    pub fn success(&self) -> bool {
        *self == Self::Exited(0)
    }

    /// The status that a shell would report; a time-out is 124, as with `timeout`.
    pub fn code(&self) -> i32 {
        match self {
            Self::Exited(code) => *code,
            Self::Signalled(signal) => 128 + signal,
            Self::TimedOut => 124,
            Self::OutOfMemory | Self::DiskFull | Self::TooManyProcesses => 128 + libc::SIGKILL,
            Self::NotStarted(NotStarted::NotFound) => 127,
            Self::NotStarted(_) => 126,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum NotStarted {
    #[error("no such program in the sandbox")]
    NotFound,
    #[error("the file is not executable")]
    NotExecutable,
    #[error("the sandbox has reached its limit on processes")]
    TooManyProcesses,
    #[error("{0}")]
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    pub ending: Ending,
    pub stdout: Captured,
    /// Empty if the command had `merge_stderr`.
    pub stderr: Captured,
}
