//! Downloads a run's files. Nothing that the server sends decides where they are written.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_core::run::{RunResult, Status};
use donegate_runtime::runs::{SentChange, write_evidence};
use donegate_service::cases::Evidence;
use donegate_store::blobs::Blobs;
use donegate_workspace::WorkspaceStore;
use reqwest::Method;

use super::Server;
use crate::exit::{Failure, Result};
use crate::invocation::Invocation;

impl Server {
    /// The run's change to `folder`.
    pub(crate) async fn change(
        &self,
        run: &RunResult,
        folder: Option<&Path>,
        invocation: &Invocation,
    ) -> Result<SentChange> {
        let folder = target(run, folder, invocation)?;
        let call = self.call(Method::GET, &["runs", &run.run_id, "files"])?;
        let (headers, bundle) = call.bytes().await?;
        let header = |name: &str| headers.get(name).and_then(|it| it.to_str().ok());
        let status = serde_json::from_value(header("donegate-status").into());
        let fingerprint = header("donegate-base").and_then(|it| it.parse::<Digest>().ok());
        // Unpacked in the state folder, which holds the journal that undoes an interrupted apply.
        let (base, changes) = invocation.workspaces()?.unbundle(&bundle[..], folder)?;
        Ok(SentChange { base, changes, status: status.unwrap_or(Status::Failed), fingerprint })
    }

    pub(crate) async fn note_applied(&self, run: &RunResult) -> Result<()> {
        let Some(tree) = run.tree.as_deref() else { return Ok(()) };
        let call = self.call(Method::POST, &["runs", &run.run_id, "applied"])?;
        call.query(&[("tree", tree)]).json::<RunResult>().await.map(drop)
    }

    pub(crate) async fn patch(&self, id: &str) -> Result<Vec<u8>> {
        Ok(self.call(Method::GET, &["runs", id, "diff"])?.bytes().await?.1)
    }

    pub(crate) async fn checkout(&self, id: &str, folder: &Path) -> Result<()> {
        let call = self.call(Method::GET, &["runs", id, "files"])?.query(&[("whole", "true")]);
        let (_, bundle) = call.bytes().await?;
        let scratch = tempfile::tempdir().map_err(|error| {
            Failure::could_not_run(format!("cannot make a folder: {error}. Check TMPDIR"))
        })?;
        let blobs = Blobs::open(scratch.path().join("blobs")).map_err(Failure::could_not_run)?;
        let workspaces = WorkspaceStore::new(scratch.path(), blobs);
        let (base, changes) = workspaces.unbundle(&bundle[..], folder.into())?;
        Ok(base.checkout(&changes, folder)?)
    }

    /// Returns the names of the files that it wrote.
    pub(crate) async fn export(&self, id: &str, folder: &Path) -> Result<Vec<String>> {
        let Evidence { files, .. } = self.get(&["runs", id, "evidence"]).await?;
        if !files.keys().all(|name| is_plain(name)) {
            return Err(self.bad_reply("it names a file that is hidden, or outside the folder"));
        }
        let patch = self.patch(id).await?;
        let hashes = files.get("hashes.json").map(String::as_str).unwrap_or_default();
        if !hashes.contains(&Digest::of(&patch).to_string()) {
            return Err(Failure::refused("the run has changed meanwhile. Export it again"));
        }
        let files = files.into_iter().map(|(name, text)| (name, text.into_bytes()));
        let files = BTreeMap::from_iter(files.chain([("change.patch".into(), patch)]));
        write_evidence(folder, &files)?;
        Ok(files.into_keys().collect())
    }
}

fn is_plain(name: &str) -> bool {
    let is_name =
        |part| matches!(part, Component::Normal(it) if !it.as_encoded_bytes().starts_with(b"."));
    !name.is_empty() && Path::new(name).components().all(is_name)
}

/// The folder to apply to. Without `-C`, the current project must be the run's own repository.
fn target(run: &RunResult, folder: Option<&Path>, invocation: &Invocation) -> Result<PathBuf> {
    let Some(folder) = folder else {
        return Some(invocation.sources().project_around()?)
            .filter(|it| *it == run.repo)
            .ok_or_else(|| {
                let (id, repo) = (&run.run_id, run.repo.display());
                Failure::wrong_call(format!(
                    "run {id} began at {repo}. Name your copy of it with -C"
                ))
            });
    };
    invocation.cwd.join(folder).canonicalize().map_err(|error| {
        let folder = folder.display();
        Failure::wrong_call(format!("cannot apply to {folder}: {error}. Name a folder that exists"))
    })
}
