//! What can go wrong with a workspace.

use std::io;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use donegate_core::digest::Digest;
use donegate_core::text::inert;
use donegate_store::blobs::BlobError;

use super::{MAX_CHANGED_BYTES, MAX_CHANGED_FILES, MAX_DEPTH, MAX_SOURCE_BYTES, MAX_SOURCE_FILES};

pub(super) type Result<T, E = WorkspaceError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum WorkspaceError {
    #[error("a list of hosts {0}")]
    Network(#[from] donegate_core::policy::BadEntry),
    #[error("cannot work on {}: {source}. Name a folder that you can read", shown(path))]
    Source { path: PathBuf, source: io::Error },
    #[error("cannot {action} {}: {source}. {}", shown(path), advice(source))]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error(transparent)]
    Blob(#[from] BlobError),
    #[error(transparent)]
    Sandbox(#[from] donegate_sandbox::SandboxError),
    #[error("{} is hidden now, but was copied when this run began. Start a new run", shown(.0))]
    Exposed(PathBuf),
    #[error("{} is the state folder itself. Set DONEGATE_HOME to another folder", shown(.0))]
    SourceIsHome(PathBuf),
    #[error(
        "the repository is over the limit of {MAX_SOURCE_FILES} files or {} at {}. Name a smaller folder with -C, or list what no test needs in `policy.hidden`",
        ByteSize(MAX_SOURCE_BYTES),
        shown(.0)
    )]
    SourceTooLarge(PathBuf),
    #[error("{0:?} cannot name a run's folder. Use letters, digits, `-` and `_`")]
    BadOwner(String),
    #[error("{what} is damaged, or comes from a newer donegate. Upgrade, or start a new run")]
    Unreadable { what: String },
    #[error("the state folder has no base {}. Check DONEGATE_HOME and DONEGATE_BLOBS_URL", .0.short())]
    UnknownBase(Digest),
    #[error("`donegate gc` has freed the copy of base {}. Resume the run to rebuild it, or start a new one", .0.short())]
    Collected(Digest),
    #[error(
        "cannot fetch {} from {address}: {}\nCheck `repo` and `revision`, and that `git ls-remote` reaches it without a prompt",
        inert(revision),
        cause.lines().map(inert).collect::<Vec<_>>().join("\n")
    )]
    Fetch { address: String, revision: String, cause: String },
    #[error("there is no object store. Set DONEGATE_BLOBS_URL")]
    NotShared,
    #[error(
        "{0} opens the store of all runs, and never enters a sandbox. Take it out of `sandbox.pass_env`"
    )]
    StoreSecret(String),
    #[error("{} is a git repository, and git is not on PATH. Install git", shown(.0))]
    GitMissing(PathBuf),
    #[error(
        "`git {command}` failed on {}: {}. Check the repository with `git fsck`",
        shown(repository),
        inert(message)
    )]
    Git { command: String, repository: PathBuf, message: String },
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
    #[error("{} changed each time that the repository was copied. Stop what writes it, or have git ignore it", shown(.0))]
    Restless(PathBuf),
    #[error("a change may not touch {}: it leads out of the workspace or into .git. Leave it out", shown(.0))]
    ForbiddenPath(PathBuf),
    #[error("a change may not touch {}, which is hidden. Leave it out", shown(.0))]
    HiddenPath(PathBuf),
    #[error(transparent)]
    TooLarge(#[from] Excess),
    #[error("cannot use the patch: {}. Make it again with `git diff --binary` against these files", inert(.0))]
    BadPatch(String),
    #[error(
        "nothing was applied, because these changed after the run began: {}. Merge by hand from `donegate diff`, or run again",
        listed(paths)
    )]
    Conflict { paths: Vec<PathBuf> },
    #[error("an apply was cut off and left {}. Run `donegate apply` again, which first undoes it", shown(.0))]
    ApplyCutOff(PathBuf),
    #[error("{} is not empty. Name a new or empty folder", shown(.0))]
    NotEmpty(PathBuf),
    #[error("a path in the policy is no valid glob: {0}. Correct it in the settings")]
    Policy(#[from] globset::Error),
}

/// A change that is past a limit. The message is written for the agent, which can mend it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Excess {
    #[error(
        "the change touches more than {MAX_CHANGED_FILES} files, such as {}. Remove generated files, or write them under /tmp",
        shown(example)
    )]
    Files { example: PathBuf },
    #[error(
        "the changed files hold more than {}; the largest is {}. Remove generated files, or write them under /tmp",
        ByteSize(MAX_CHANGED_BYTES),
        shown(largest)
    )]
    Bytes { largest: PathBuf },
    #[error(
        "folders under {} nest more than {MAX_DEPTH} deep, or make too long a path. Keep them flatter",
        shown(top)
    )]
    Depth { top: PathBuf },
}

impl Excess {
    pub(super) fn depth(path: &Path) -> Self {
        Self::Depth { top: path.iter().take(2).collect() }
    }

    pub(super) fn check_depth(path: &Path) -> Result<(), Self> {
        if super::paths::is_too_deep(path) { Err(Self::depth(path)) } else { Ok(()) }
    }
}

pub(super) fn shown(path: &Path) -> String {
    inert(&path.to_string_lossy())
}

fn listed(paths: &[PathBuf]) -> String {
    let mut names: Vec<String> = paths.iter().take(20).map(|path| shown(path)).collect();
    if paths.len() > names.len() {
        names.push(format!("and {} more", paths.len() - names.len()));
    }
    names.join(", ")
}

fn advice(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "Free some space, for example with `donegate gc`"
        }
        _ => "Check the path and its permissions, and try again",
    }
}

/// Adds to an I/O error what was being done, and to which path.
pub(super) trait Doing<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|error| WorkspaceError::Io { action, path: path.into(), source: error.into() })
    }
}
