//! Why a tree cannot be delivered.

use std::io;
use std::path::PathBuf;

use donegate_core::text::one_line;
use donegate_host::http::RouteError;
use donegate_workspace::{ErrorKind, WorkspaceError};

use crate::execution::ExecutionError;

pub(super) type Result<T, E = DeliveryError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum DeliveryError {
    #[error("delivery needs git, which is not on PATH. Install git")]
    NoGit,
    #[error("delivery needs a git repository, and git finds none at {}:\n{cause}\nRun `git init` and commit, or remove `deliver.to`", .path.display())]
    NoRepository { path: PathBuf, cause: String },
    #[error(
        "the repository has no commit with the files that the run starts from. Commit them first"
    )]
    NoCommit,
    #[error(
        "the run starts from changes that are not committed: {}. Only the verified tree is delivered, \
         and they are part of it. Commit them, or set `deliver.include_uncommitted = true` to deliver \
         them in a commit of their own",
        listed(.0)
    )]
    Uncommitted(Vec<PathBuf>),
    #[error("a git filter, such as LFS, handles {}, and delivery runs no filter. Use `donegate apply`, and commit the change yourself", listed(.0))]
    Filtered(Vec<PathBuf>),
    #[error("the change reaches into a submodule: {}. Use `donegate apply`, and commit in the submodule first", listed(.0))]
    InSubmodule(Vec<PathBuf>),
    #[error("the run changed nothing that git records, so there is nothing to deliver")]
    NoChange,
    #[error("the change needs review, and its merge request {} is no draft. Make that a draft, or accept the run first", one_line(.0, 300))]
    NoDraft(String),
    #[error("{0:?} cannot name a branch. Set `deliver.branch` to a name like \"fix/{{run}}\"")]
    BadBranch(String),
    #[error(
        "the repository has no remote {0:?}. Add it with `git remote add`, or set `deliver.remote`"
    )]
    NoRemote(String),
    #[error("the remote {0:?} has no default branch. Push one first")]
    NoDefaultBranch(String),
    #[error(
        "the remote has no branch {0:?} to merge into. Push it, or set `deliver.target` to another"
    )]
    NoTarget(String),
    #[error(
        "{0} is the default branch, and pushing to it is an action of its own. Set another `deliver.branch`, or `deliver.to = [\"default_branch\"]`"
    )]
    IsDefaultBranch(String),
    #[error("{0} holds work that this run did not put there. Set another `deliver.branch`")]
    Taken(String),
    #[error(
        "{0} is checked out, and moving it would change that working tree. Switch away from it, or set another `deliver.branch`"
    )]
    CheckedOut(String),
    #[error(
        "{0} has commits that the run does not start from, and the change cannot be merged and judged there, so the result would not be a verified tree. Pull and use `donegate rebase`, or deliver a merge request"
    )]
    Behind(String),
    #[error(
        "the default branch has moved, and the change conflicts with it: {}. Pull, and `donegate rebase {run}` hands that to the run's agent",
        listed(paths)
    )]
    Conflict { run: String, paths: Vec<PathBuf> },
    #[error(
        "the default branch has moved, and the merged tree does not pass:\n  {}\nPull, and `donegate rebase {run}` hands that to the run's agent",
        reasons.join("\n  ")
    )]
    MergeFails { run: String, reasons: Vec<String> },
    #[error("the default branch has the change already, so there is nothing to deliver")]
    AlreadyThere,
    #[error("the default branch has moved since the preview")]
    MovedAgain,
    #[error("what would be delivered has changed since the preview. Try again, to see a new one")]
    Changed,
    #[error("{account}\nPut that right, and try again")]
    Git { account: String, cut_off: bool },
    #[error(
        "no forge is known at {0:?}. Add `[forges.{0:?}]` with its `kind` and `token_env` to your config.toml"
    )]
    UnknownForge(String),
    #[error(
        "the remote's address, {0}, names no project on a forge. Set `deliver.remote` to one that does, or deliver with \"push\""
    )]
    NoProject(String),
    #[error(
        "the variable {variable} is empty, not set or not one line. Export it with a token for {forge}"
    )]
    NoToken { variable: String, forge: String },
    #[error(
        "{0:?} is not the address of an issue. Write it like https://github.com/OWNER/REPO/issues/7"
    )]
    NotAnIssue(String),
    #[error("{forge} answered {status}: {message}. {advice}")]
    Refused { forge: String, status: u16, message: String, advice: String },
    #[error(
        "no usable answer came from {forge}: {cause}. Check its `url` and the network, and try again"
    )]
    Unreachable { forge: String, cause: String },
    #[error("the branch is pushed, but {0}")]
    AfterPush(Box<Self>),
    #[error(transparent)]
    Route(#[from] RouteError),
    /// The repository could not be copied, or a merged tree could not be judged.
    #[error(transparent)]
    Capture(#[from] ExecutionError),
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
    #[error("cannot prepare the delivery: {0}. Check the free space in the state folder")]
    Io(#[from] io::Error),
}

donegate_workspace::from_workspace_errors!(DeliveryError);

impl DeliveryError {
    /// Whether a retry may succeed with nothing changed. The failed request may also have been
    /// served.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::Git { cut_off, .. } => *cut_off,
            Self::Unreachable { .. } | Self::MovedAgain => true,
            Self::AfterPush(cause) => cause.is_transient(),
            _ => false,
        }
    }

    pub(crate) fn is_outage(&self) -> bool {
        matches!(self, Self::Workspace(error) if error.kind == ErrorKind::Outage)
            || matches!(self, Self::Capture(error) if error.is_outage())
    }

    pub(crate) fn sentence(&self) -> String {
        format!("Cannot deliver: {self}.")
    }
}

fn listed(paths: &[PathBuf]) -> String {
    const SHOWN: usize = 5;
    let shown = paths.iter().take(SHOWN).map(|path| one_line(&path.to_string_lossy(), 200));
    let rest = (paths.len() > SHOWN).then(|| format!("and {} more", paths.len() - SHOWN));
    shown.chain(rest).collect::<Vec<_>>().join(", ")
}
