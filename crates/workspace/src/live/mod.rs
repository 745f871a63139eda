//! A sandbox on a view of a base, and what is changed in it.

mod digests;
mod factory;
mod floor;
mod look;
mod prepared;
mod refused;
mod restore;
mod shelf;
mod tidying;
mod undo;
mod watch;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use donegate_core::digest::Digest;
use donegate_core::snapshot::Snapshot;
use donegate_host::network::serve::Serving;
use donegate_host::secrets::Secrets;
use donegate_sandbox::Sandbox;
use tokio::sync::Mutex;

use super::error::Result;
use super::{Base, ChangeSet, remove};
use factory::Terms;
pub use factory::WorkspaceFactory;
use floor::Floor;
pub(super) use shelf::{area as shelf_area, send as send_shelf};
use watch::Watch;

/// Dropping it ends the sandbox and removes all that was written there.
pub struct Workspace {
    // Fields are dropped in this order: the processes end before their files go.
    sandbox: Sandbox,
    _egress: Vec<Serving>,
    scratch: WorkspaceScratch,
    terms: Arc<Terms>,
    floor: Arc<Floor>,
    watch: Arc<Mutex<Watch>>,
    /// The paths that are mounted read-only.
    read_only: Vec<PathBuf>,
}

/// A snapshot whose blobs are on disk for good.
#[derive(Clone, Debug)]
pub struct Saved {
    pub snapshot: Snapshot,
    pub tree: ChangeSet,
    /// For the model: what was undone or left out, why, and what to do instead.
    pub reverted: Vec<String>,
    /// Some of the new files that an ignore rule keeps out of the tree, caches aside.
    pub ignored: Vec<PathBuf>,
}

impl Workspace {
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// Where the workspace lies inside: the source's own path, except under Landlock alone.
    pub fn root(&self) -> &Path {
        self.sandbox.workspace()
    }

    /// What must be kept out of all that is read from this room.
    pub fn secrets(&self) -> &Secrets {
        &self.terms.secrets
    }

    /// Opens the set-up command's way out of a clean room, until the first result is dropped.
    /// The command needs the variables.
    pub async fn open_for_setup(&self) -> Result<(Vec<Serving>, BTreeMap<String, String>)> {
        let Terms { setup_egress: Some(egress), tests_egress, env, .. } = &*self.terms else {
            return Ok(Default::default());
        };
        let (serving, mut variables) =
            egress.serve_beside(tests_egress.as_ref(), &self.sandbox).await?;
        variables.retain(|name, _| !env.contains_key(OsStr::new(name)));
        Ok((serving, variables))
    }

    /// Saves the changes so far. Those outside policy or past the limits are undone instead.
    pub async fn snapshot(&self) -> Result<Saved> {
        self.read_trace().await?;
        let (mut watch, terms) = (self.watch.clone().lock_owned().await, self.terms.clone());
        // The lock comes back with the answer, so that no other look sees a change half undone.
        let (saved, _watch) = blocking(move || (watch.save(&terms.policy), watch)).await;
        let (mut saved, mending) = saved?;
        saved.reverted.extend(mending.perform(&self.sandbox, &self.floor).await?);
        Ok(saved)
    }

    /// The changes as they are, with nothing undone.
    pub async fn tree(&self) -> Result<ChangeSet> {
        let mut watch = self.watch.clone().lock_owned().await;
        blocking(move || watch.tree()).await
    }

    /// Keeps what a snapshot leaves out, the ignored files and the home folder, until the run is
    /// released. End the processes first, or their files may be kept half written.
    pub async fn shelve(&self) -> Result<Digest> {
        let (terms, floor) = (self.terms.clone(), self.floor.clone());
        let (view, scratch) = (self.sandbox.view(), self.scratch.0.clone());
        blocking(move || shelf::shelve(&terms.enter()?, &floor, &view, &scratch, terms.limits.disk))
            .await
    }

    /// A base, pinned for the run, whose rooms start with this one's workspace and home folder.
    /// None of that is part of a patch.
    pub async fn into_base(self) -> Result<Base> {
        self.sandbox.end_processes().await?;
        let Self { sandbox, scratch, terms, floor, watch, .. } = self;
        let (view, mut watch) = (sandbox.view(), watch.lock_owned().await);
        drop(sandbox);
        blocking(move || {
            let scratch = scratch;
            prepared::publish(&terms.enter()?, &floor, &mut watch, &view, &scratch.0)
        })
        .await
    }
}

/// Removing a build's output can take seconds, for which nobody should wait.
struct WorkspaceScratch(PathBuf);

impl Drop for WorkspaceScratch {
    fn drop(&mut self) {
        remove::in_background(vec![self.0.clone()]);
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this future.
        Err(Err(_)) => std::future::pending().await,
    }
}
