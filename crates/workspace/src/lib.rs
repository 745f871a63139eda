//! Isolated views of a user's folder, and the changes that are made in them.
//!
//! [`WorkspaceStore::capture`] copies a source into an immutable [`Base`]. A [`Workspace`] is a sandbox on
//! a view of one. What differs there is a [`ChangeSet`], which can be shown, checked out or applied.
//! Functions that are not `async` block.

mod address;
mod admission;
mod apply;
mod base;
mod bundle;
mod capture;
pub mod clone;
mod compare;
mod error;
mod export;
mod folder;
mod gc;
mod git;
mod hidden;
mod ignore;
mod inputs;
mod lay;
mod layers;
mod left_out;
mod lister;
mod listing;
mod live;
mod moving;
mod parcel;
mod patch;
mod paths;
mod reach;
mod reader;
pub mod remove;
mod rescue;
mod scan;
mod shipping;
mod source;
mod store;
mod sweep;
#[cfg(test)]
mod tests;
mod tree;
mod trim;
mod twins;
mod uncommitted;

use std::path::Path;
use std::sync::Arc;

use donegate_core::digest::Digest;
use donegate_host::environment::Environment;
use donegate_store::blobs::Blobs;

pub use address::GitAddress;
pub use apply::Applied;
pub use base::Base;
use error::Result;
pub use error::{Excess, WorkspaceError};
pub use gc::{Collection, Freed};
pub use git::past::{Commit, Past};
pub use git::{FOREIGN as FOREIGN_GIT_VARIABLES, program as git_program};
pub use live::{Saved, Workspace, WorkspaceFactory};
pub use moving::Move;
pub use reach::Reach;
pub use reader::BaseReader;
pub use tree::{Change, ChangeSet};
pub use trim::cache_size;

/// The most files that one change may add, edit and delete.
pub const MAX_CHANGED_FILES: usize = 50_000;
/// The most that the added and edited files of one change may hold together.
pub const MAX_CHANGED_BYTES: u64 = 256 << 20;
/// The most files and folders that a source may have. Ignored ones count if they come in.
const MAX_SOURCE_FILES: usize = 2_000_000;
/// The most that they may hold. A sparse file counts in full, as its copy would.
const MAX_SOURCE_BYTES: u64 = 256 << 30;
/// How deep folders may nest.
const MAX_DEPTH: usize = 200;

/// The version of all that this module stores.
const FORMAT: u32 = 1;

/// The bases and scratch space in one state folder. Any number of processes may share it.
#[derive(Clone)]
pub struct WorkspaceStore {
    store: Arc<store::Store>,
    user: Arc<Environment>,
    /// Only one that knows the user's limit may free copies by itself.
    trims: bool,
}

impl WorkspaceStore {
    pub fn new(home: &Path, blobs: Blobs) -> Self {
        Self { store: Arc::new(store::Store::new(home, blobs)), user: Arc::default(), trims: false }
    }

    /// Ignores what git ignores for the user who has these variables, and keeps to their limit.
    #[must_use]
    pub fn for_user(self, env: &Environment) -> Self {
        Self { user: Arc::new(env.clone()), trims: true, ..self }
    }

    pub fn blobs(&self) -> &Blobs {
        &self.store.blobs
    }

    pub fn open(&self, id: Digest) -> Result<Base> {
        let record = store::decode(&self.store.blobs.get(self.store.base(id)?.record)?);
        let unreadable = || WorkspaceError::Unreadable { what: format!("the base {}", id.short()) };
        Ok(Base::new(&self.store, id, record.ok_or_else(unreadable)?))
    }

    /// The run is over: drops its scratch space and its pins. Its bases stay readable.
    /// The files go in the background, and dropping the last handle on this folder waits for that.
    pub fn release(&self, owner: &str) -> Result<()> {
        let had_shelf = self.store.owner_folder(owner)?.join("shelves").exists();
        // With a store of its own, the thread does not keep this one from being dropped.
        let apart =
            Self { store: Self::new(&self.store.home, self.blobs().clone()).store, ..self.clone() };
        self.store.release(owner, move |recent| {
            if apart.trims
                && let Err(problem) = apart.trim(&recent)
            {
                tracing::warn!("the oldest copies were not freed: {problem}");
            }
        })?;
        match self.blobs().remote().filter(|_| had_shelf) {
            Some(remote) => Ok(remote.remove_all(&live::shelf_area(owner))?),
            None => Ok(()),
        }
    }
}
