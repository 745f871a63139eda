//! A running workspace: its sandbox, and snapshots of what changes in it.

mod built;
mod factory;
mod git_trace;
mod lower;
mod prepared;
mod recovery;
mod refused;
mod restore;
mod scan;
mod services;
mod shelf;
mod stat_cache;
mod tracker;
mod undo;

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

use crate::disk::remove;
use crate::error::{OpenError, Result, SnapshotError};
use crate::{Base, ChangeSet};
use factory::Config;
pub use factory::WorkspaceFactory;
use lower::Lower;
pub use services::{ServiceFailure, command_of};
pub(crate) use shelf::send_shelf;
use tracker::Tracker;

type Variables = BTreeMap<String, String>;

/// A sandbox on a base. Dropping it ends the sandbox and removes all that was written there.
pub struct Workspace {
    // Fields are dropped in this order, so the processes end before their files are removed.
    sandbox: Sandbox,
    _egress: Vec<Serving>,
    scratch: WorkspaceScratch,
    config: Arc<Config>,
    lower: Arc<Lower>,
    tracker: Arc<Mutex<Tracker>>,
    read_only: Vec<PathBuf>,
    services: Mutex<Option<services::Started>>,
}

/// A snapshot whose blobs are durable.
#[derive(Clone, Debug)]
pub struct Saved {
    pub snapshot: Snapshot,
    pub tree: ChangeSet,
    /// For the model: what was undone or left out, why, and what to do instead.
    pub reverted: Vec<String>,
    /// Some of the new files that an ignore rule keeps out of the change set, except caches.
    pub ignored: Vec<PathBuf>,
}

impl Workspace {
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// The workspace's path in the sandbox: the source's own path, except under Landlock alone.
    pub fn root(&self) -> &Path {
        self.sandbox.workspace()
    }

    /// The secrets to redact from everything that is read from this workspace.
    pub fn secrets(&self) -> &Secrets {
        &self.config.secrets
    }

    /// Opens the set-up command's network access, until the first result is dropped. The command
    /// needs the returned variables.
    pub async fn open_for_setup(&self) -> Result<(Vec<Serving>, Variables), OpenError> {
        let Config { setup_egress: Some(egress), tests_egress, env, .. } = &*self.config else {
            return Ok(Default::default());
        };
        let (serving, mut variables) =
            egress.serve_beside(tests_egress.as_ref(), &self.sandbox).await?;
        variables.retain(|name, _| !env.contains_key(OsStr::new(name)));
        Ok((serving, variables))
    }

    /// Saves the changes so far. Those outside policy or past the limits are undone instead.
    pub async fn snapshot(&self) -> Result<Saved, SnapshotError> {
        self.read_trace().await?;
        let (mut tracker, config) = (self.tracker.clone().lock_owned().await, self.config.clone());
        // The lock is held through the repair, so that no other scan sees a change half undone.
        let (saved, _tracker) = blocking(move || (tracker.save(&config.policy), tracker)).await;
        let (mut saved, repair) = saved?;
        saved.reverted.extend(repair.perform(&self.sandbox, &self.lower).await?);
        Ok(saved)
    }

    /// The changes as they are, with nothing undone.
    pub async fn tree(&self) -> Result<ChangeSet, SnapshotError> {
        let mut tracker = self.tracker.clone().lock_owned().await;
        blocking(move || tracker.tree()).await
    }

    /// Saves a *shelf*: the ignored files and the home folder, which a snapshot leaves out. It
    /// lasts until the run is released. End the processes first, or it may hold half-written files.
    pub async fn shelve(&self) -> Result<Digest> {
        let (config, lower) = (self.config.clone(), self.lower.clone());
        let (view, scratch) = (self.sandbox.view(), self.scratch.0.clone());
        blocking(move || {
            shelf::shelve(&config.session()?, &lower, &view, &scratch, config.limits.disk)
        })
        .await
    }

    /// Turns this workspace's files and home folder into a new base, pinned for the run. Nothing
    /// that was written here is part of a later patch.
    pub async fn into_base(self) -> Result<Base, SnapshotError> {
        self.sandbox.end_processes().await?;
        let Self { sandbox, scratch, config, lower, tracker, .. } = self;
        let (view, mut tracker) = (sandbox.view(), tracker.lock_owned().await);
        drop(sandbox);
        blocking(move || {
            let scratch = scratch;
            prepared::publish(&config.session()?, &lower, &mut tracker, &view, &scratch.0)
        })
        .await
    }
}

/// Removed in the background, since removing a build's output can take seconds.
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
