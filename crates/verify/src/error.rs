//! Why no verdict could be reached.

use std::io;
use std::path::PathBuf;

use donegate_core::text::inert;
use donegate_sandbox::{FileError, SandboxError};
use donegate_store::blobs::BlobError;
use donegate_workspace::WorkspaceError;

pub(super) type Result<T, E = VerifyError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum VerifyError {
    #[error("there is no test command. Give one with --verify, or run `donegate init`")]
    NoCommand,
    #[error("the test command `{}` {why}.{}\n{next}", inert(command), quoted(output))]
    Unusable { command: String, why: String, output: String, next: &'static str },
    #[error(
        "the set-up command `{}` {why}.{}\nTry it with `donegate exec`, and correct `verify.setup`",
        inert(command),
        quoted(output)
    )]
    SetUp { command: String, why: String, output: String },
    #[error(
        "the check {} cannot run in the sandbox.{}\nTry it with `donegate exec`, and correct it or install what it needs",
        inert(name),
        quoted(output)
    )]
    Check { name: String, output: String },
    #[error("cannot read the hidden tests at {}: {source}. Correct `verify.hidden`", path.display())]
    HiddenTests { path: PathBuf, source: io::Error },
    #[error("a path in the settings is no valid glob: {0}. Correct it")]
    Glob(#[from] globset::Error),
    #[error("this run's baseline is missing, or comes from a newer donegate. Start a new run")]
    NoRecord,
    #[error("cannot prepare the tests in the sandbox: {0}. Run `donegate doctor`")]
    Probes(#[from] FileError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
    #[error(transparent)]
    Blob(#[from] BlobError),
}

donegate_workspace::from_workspace_errors!(VerifyError);

fn quoted(output: &str) -> String {
    let lines: Vec<&str> = output.trim().lines().collect();
    let last = &lines[lines.len().saturating_sub(15)..];
    last.iter().map(|line| format!("\n    {}", inert(line))).collect()
}
