//! Makes a new base that has a workspace's build caches, and nothing else that was written there.

use std::fs;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_sandbox::View;

use super::lower::Lower;
use super::{Workspace, WorkspaceFactory, blocking, shelf};
use crate::base::{Base, Record};
use crate::disk::{self, make_folder, present, remove};
use crate::error::{IoContext, Result, SnapshotError};
use crate::store::{BaseEntry, FILES, GIT_LIST, HOME, Session, measure_draft};

impl Workspace {
    /// The base with these `caches` as they are now, pinned for the run, or `None` if none was
    /// written. Each is a path in the workspace, or in the home folder if it starts with `~`.
    pub async fn into_built(self, caches: Vec<PathBuf>) -> Result<Option<Base>, SnapshotError> {
        self.sandbox.end_processes().await?;
        let Self { sandbox, scratch, config, lower, .. } = self;
        let view = sandbox.view();
        drop(sandbox);
        let built = blocking(move || {
            let scratch = scratch;
            publish(&config.session()?, &lower, &view, &scratch.0, &caches)
        });
        Ok(built.await?)
    }
}

impl WorkspaceFactory {
    /// Pins `base` for the run. False if its files are gone.
    pub fn pin(&self, base: &Base) -> bool {
        self.0.session().is_ok_and(|session| session.pin(base.id()).is_ok())
    }

    /// A base with no files at the path of `base`, pinned for the run.
    pub async fn emptied(&self, base: &Base) -> Result<Base> {
        let (config, base) = (self.0.clone(), base.clone());
        blocking(move || {
            let session = config.session()?;
            let draft = session.scratch()?;
            let files = draft.path().join(FILES);
            make_folder(&files, 0o755).doing("create", &files)?;
            disk::sync_folder(draft.path())?;
            let stack = vec![session.publish_layer(draft.path(), measure_draft(draft.path()))?];
            let record = Record { source: base.source().into(), ..Record::default() };
            let id = Digest::of(disk::encode(&stack)?);
            let entry = BaseEntry { record: base.blobs().put(&disk::encode(&record)?)?, stack };
            session.publish_base(id, &entry)?;
            Ok(Base::new(&base.store, id, record))
        })
        .await
    }
}

fn publish(
    session: &Session,
    lower: &Lower,
    view: &View,
    scratch: &Path,
    caches: &[PathBuf],
) -> Result<Option<Base>> {
    let draft = session.scratch()?;
    let (files, home) = (draft.path().join(FILES), draft.path().join(HOME));
    make_folder(&files, 0o755).doing("create", &files)?;
    // Only the topmost layer's home folder is used, so it must be whole.
    match lower.home() {
        Some(earlier) => shelf::copy(&earlier, &home)?,
        None => make_folder(&home, 0o755).doing("create", &home)?,
    }
    let upper = match view {
        View::Overlay { upper } if !has_written_to_base(lower, view)? => Some(upper),
        // Without an overlay, each sandbox would have to copy the build.
        _ => None,
    };
    let mut has_any = false;
    for cache in caches {
        has_any |= match (cache.strip_prefix("~"), upper) {
            (Ok(path), _) => carry(&scratch.join(HOME), &home, path)?,
            (Err(_), Some(upper)) => carry(upper, &files, cache)?,
            (Err(_), None) => false,
        };
    }
    if !has_any {
        return Ok(None);
    }
    disk::save_unsynced(&draft.path().join(GIT_LIST), lower.initial().git)?;
    disk::sync_disk(draft.path())?;
    let mut stack = vec![session.publish_layer(draft.path(), measure_draft(draft.path()))?];
    let id = Digest::of(disk::encode(&(lower.base.id(), &stack))?);
    stack.extend(lower.stack.iter().cloned());
    let record = session.store.base(lower.base.id())?.record;
    session.publish_base(id, &BaseEntry { record, stack })?;
    Ok(Some(Base::new(&lower.base.store, id, lower.base.record().clone())))
}

/// Then a build may be of other source than the base's, and would pass for it by being newer.
fn has_written_to_base(lower: &Lower, view: &View) -> Result<bool> {
    let (written, files) = (lower.scan(view)?.seen.files, lower.initial().files);
    Ok(written.keys().any(|path| files.contains_key(path.as_path())))
}

/// Moves the folder at `path` from under `from` to under `to`, if there is one. A sandbox wrote
/// both sides, so no link on the way is followed.
fn carry(from: &Path, to: &Path, path: &Path) -> Result<bool> {
    let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|it| it.is_dir());
    let mut steps = Vec::from_iter(path.ancestors());
    steps.reverse();
    if !steps.iter().all(|step| is_folder(&from.join(step))) {
        return Ok(false);
    }
    for step in steps {
        let folder = to.join(step);
        if step == path {
            remove::all(&folder)?;
            fs::rename(from.join(step), &folder).doing("move", &folder)?;
        } else if present(folder.symlink_metadata()).doing("read", &folder)?.is_none() {
            make_folder(&folder, 0o755).doing("create", &folder)?;
        } else if !is_folder(&folder) {
            return Ok(false);
        }
    }
    Ok(true)
}
