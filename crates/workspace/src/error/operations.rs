//! One error type for each operation.

use std::io;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use donegate_core::text::inert;
use donegate_sandbox::SandboxError;

use super::{OverLimit, PathError, StorageError, shown};
use crate::limits::{MAX_SOURCE_BYTES, MAX_SOURCE_FILES};

/// Reading or cloning a git repository failed.
#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error(
        "cannot fetch {} from {address}: {}\nCheck `repo` and `revision`, and that `git ls-remote` reaches it without a prompt",
        inert(revision),
        cause.lines().map(inert).collect::<Vec<_>>().join("\n")
    )]
    Fetch { address: String, revision: String, cause: String },
    #[error("{} is a git repository, and git is not on PATH. Install git", shown(.0))]
    NotInstalled(PathBuf),
    #[error(
        "`git {command}` failed on {}: {}. Check the repository with `git fsck`",
        shown(repository),
        inert(message)
    )]
    Failed { command: String, repository: PathBuf, message: String },
    #[error("{} is in no git repository, so it has no branch to compare with. Give a patch instead", shown(.0))]
    NoRepository(PathBuf),
    #[error(
        "the repository has no commit named {0:?}. Fetch it, or name a branch, tag or commit that exists"
    )]
    UnknownRef(String),
    #[error(
        "{} differs from its commit, and comparing them needs the git filter `{}`, which runs only in a sandbox: {}. Show the filter's files there with `sandbox.read_only`, or check out the commit and give the change with --patch",
        shown(path),
        inert(name),
        inert(cause)
    )]
    Filter { path: PathBuf, name: String, cause: String },
    #[error("{} has changed, and this clone lacks its old content. Get that with `git lfs fetch REMOTE REF`", shown(.0))]
    LargeFileMissing(PathBuf),
    #[error(transparent)]
    TooLarge(#[from] OverLimit),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// A source could not be copied into a base.
#[derive(Debug, thiserror::Error)]
pub enum CaptureError {
    #[error("{}", unusable(path, source))]
    Source { path: PathBuf, source: io::Error },
    #[error("{} is the state folder itself. Set DONEGATE_HOME to another folder", shown(.0))]
    SourceIsHome(PathBuf),
    #[error(
        "the repository is over the limit of {MAX_SOURCE_FILES} files or {} at {}. Name a smaller folder with -C, or list what no test needs in `policy.hidden`",
        ByteSize(MAX_SOURCE_BYTES),
        shown(.0)
    )]
    SourceTooLarge(PathBuf),
    #[error("{} changed each time that the repository was copied. Stop what writes it, or have git ignore it", shown(.0))]
    KeepsChanging(PathBuf),
    #[error("an apply was cut off and left {}. Run `donegate apply` again, which first undoes it", shown(.0))]
    ApplyCutOff(PathBuf),
    #[error("{}", bad_glob(.0))]
    Policy(#[from] globset::Error),
    #[error(transparent)]
    TooLarge(#[from] OverLimit),
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Checkout(#[from] CheckoutError),
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// A workspace's sandbox could not be configured or started.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("a list of hosts {0}")]
    Network(#[from] donegate_core::policy::BadEntry),
    #[error(
        "{0} opens the store of all runs, and never enters a sandbox. Take it out of `sandbox.pass_env`"
    )]
    StoreSecret(String),
    #[error("{} is hidden now, but was copied when this run began. Start a new run", shown(.0))]
    Exposed(PathBuf),
    #[error("{}", bad_glob(.0))]
    Policy(#[from] globset::Error),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// A workspace's changes could not be read or saved.
#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error(transparent)]
    TooLarge(#[from] OverLimit),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// A patch or a bundle could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum PatchError {
    #[error("cannot use the patch: {}. Make it again with `git diff --binary` against these files", inert(.0))]
    Invalid(String),
    #[error(transparent)]
    TooLarge(#[from] OverLimit),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// Files could not be written to a new folder.
#[derive(Debug, thiserror::Error)]
pub enum CheckoutError {
    #[error("{} is not empty. Name a new or empty folder", shown(.0))]
    NotEmpty(PathBuf),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// A change set could not be applied to the source.
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    #[error("{}", unusable(path, source))]
    Source { path: PathBuf, source: io::Error },
    #[error(
        "nothing was applied, because these changed after the run began: {}. Merge by hand from `donegate diff`, or run again",
        listed(paths)
    )]
    Conflict { paths: Vec<PathBuf> },
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

fn unusable(path: &Path, source: &io::Error) -> String {
    format!("cannot work on {}: {source}. Name a folder that you can read", shown(path))
}

fn bad_glob(error: &globset::Error) -> String {
    format!("a path in the policy is no valid glob: {error}. Correct it in the settings")
}

fn listed(paths: &[PathBuf]) -> String {
    let mut names: Vec<String> = paths.iter().take(20).map(|path| shown(path)).collect();
    if paths.len() > names.len() {
        names.push(format!("and {} more", paths.len() - names.len()));
    }
    names.join(", ")
}
