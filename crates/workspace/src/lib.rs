//! Isolated copies of a user's folder, and the changes that are made in them.
//!
//! [`WorkspaceStore::capture`] copies a *source* folder into an immutable [`Base`]. A
//! [`Workspace`] is a sandbox that starts from a base. Its differences from the base are a
//! [`ChangeSet`], which can be written as a patch, checked out or applied to the source.
//!
//! A file *counts* if git tracks it or does not ignore it: only such files are in change sets. An
//! *owner* is the run or command that pins a base against gc. Functions that are not `async` block.
//!
//! From the bottom up, the modules are `limits`, `error`, `disk`, `change_set`, `listing`, `store`,
//! `git`, `base`, `patch`, `apply`, `live`, `capture`, `gc` and `transfer`. Each uses only those
//! before it.

mod apply;
mod base;
mod capture;
mod change_set;
mod disk;
mod error;
mod gc;
mod git;
mod limits;
mod listing;
mod live;
mod patch;
mod store;
#[cfg(test)]
mod tests;
mod transfer;

pub use apply::{Applied, Merged, Turn};
pub use base::{Base, BaseReader};
pub use capture::{Glance, Span, Watch};
pub use change_set::{Change, ChangeSet};
pub use disk::remove;
pub use error::{
    ApplyError, CaptureError, CheckoutError, ErrorKind, GitError, OpenError, OverLimit, PatchError,
    PathError, SnapshotError, StorageError, WorkspaceError,
};
pub use gc::{Collection, Freed, Reachable, cache_size};
pub use git::{Commit, FOREIGN_GIT_VARIABLES, GitAddress, History, clone, git_program};
pub use limits::{MAX_CHANGED_BYTES, MAX_CHANGED_FILES};
pub use live::{Saved, ServiceFailure, Workspace, WorkspaceFactory, command_of};
pub use store::WorkspaceStore;
pub use transfer::Upload;
