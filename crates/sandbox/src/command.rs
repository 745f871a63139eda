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
    /// Variables to set, over the sandbox's own.
    pub env: BTreeMap<String, String>,
    /// When this has passed, the command and all that it started are killed. Time in which this
    /// process is stopped or asleep does not count.
    pub timeout: Option<Duration>,
    /// Sends standard error to standard output, so that their order is kept.
    pub merge_stderr: bool,
}

impl Command {
    /// A script for `sh -c`.
    pub fn shell(script: &str) -> Self {
        Self::argv(vec!["/bin/sh".into(), "-c".into(), script.into()])
    }

    /// A program and its arguments, with no shell between.
    pub fn argv(argv: Vec<String>) -> Self {
        Self { argv, ..Self::default() }
    }

    /// Sets a variable.
    #[must_use]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Sets the time limit.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Sends standard error to standard output.
    #[must_use]
    pub fn merged(mut self) -> Self {
        self.merge_stderr = true;
        self
    }
}

/// How a command ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// It exited with this status.
    Exited(i32),
    /// This signal ended it.
    Signalled(i32),
    /// It was killed at its time limit.
    TimedOut,
    /// It was killed because the sandbox passed its memory limit.
    OutOfMemory,
    /// It was killed because the sandbox passed its disk limit.
    DiskFull,
    /// It was killed because the sandbox passed its limit on processes. The native sandbox refuses
    /// the new process instead.
    TooManyProcesses,
    /// Its program could not be started.
    NotStarted(NotStarted),
}

impl Ending {
    /// Whether the command exited with status 0.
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

/// Why a program could not be started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum NotStarted {
    /// It is not in the sandbox.
    #[error("no such program in the sandbox")]
    NotFound,
    /// It is there, and may not or cannot be executed.
    #[error("the file is not executable")]
    NotExecutable,
    /// The limit on processes is reached.
    #[error("the sandbox has reached its limit on processes")]
    TooManyProcesses,
    /// Any other reason, in the system's words.
    #[error("{0}")]
    Other(String),
}

/// What a command left behind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    /// How it ended.
    pub ending: Ending,
    /// Its standard output.
    pub stdout: Captured,
    /// Its standard error; empty if it was merged.
    pub stderr: Captured,
}
