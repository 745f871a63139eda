//! Makes a new base with everything that a set-up command wrote as one more layer.

use std::fs;
use std::path::Path;

use donegate_core::digest::Digest;
use donegate_sandbox::{CACHES, View};

use super::lower::Lower;
use super::scan::{WithGit, top_of};
use super::tracker::Tracker;
use crate::base::{Base, Record};
use crate::change_set::Change;
use crate::disk::{self, present};
use crate::error::{IoContext, Result, SnapshotError};
use crate::store::{BaseEntry, FILES, GIT_LIST, HOME, Session, measure_draft};

/// The sandbox on `view` must have ended. The record keeps the user's files, so that patches still
/// apply to the source, and lists the command's changes to them separately.
pub(super) fn publish(
    session: &Session,
    lower: &Lower,
    tracker: &mut Tracker,
    view: &View,
    scratch: &Path,
) -> Result<Base, SnapshotError> {
    let (WithGit { files, git }, scan) = tracker.hash_changes()?;
    let mut record = Record::clone(lower.base.record());
    let mut batch = session.store.blobs.batch();
    for path in files.keys() {
        if let Change::File { blob, .. } = record.files.at(path) {
            batch.put(lower.contents.open(path, *blob)?)?;
        }
    }
    batch.commit()?;
    record.ignored.extend(scan.ignored.keys().map(|path| (path.clone(), ())));
    record.prepare(&files);

    let draft = session.scratch()?;
    let (top, home) = (top_of(view), scratch.join(HOME));
    fs::rename(top, draft.path().join(FILES)).doing("move", top)?;
    present(fs::rename(&home, draft.path().join(HOME))).doing("move", &home)?;
    let caches = scratch.join(CACHES);
    present(fs::rename(&caches, draft.path().join(CACHES))).doing("move", &caches)?;
    let git = lower.initial().git.overlaid(&git);
    disk::save_unsynced(&draft.path().join(GIT_LIST), &git)?;
    disk::sync_disk(draft.path())?;
    let mut stack = vec![session.publish_layer(draft.path(), measure_draft(draft.path()))?];
    // A command's output can differ between runs, so the id comes from the layer's name.
    let id = Digest::of(disk::encode(&(lower.base.id(), &stack))?);
    if matches!(view, View::Overlay { .. }) {
        stack.extend(lower.stack.iter().cloned());
    }
    let entry = BaseEntry { record: session.store.blobs.put(&disk::encode(&record)?)?, stack };
    session.publish_base(id, &entry)?;
    Ok(Base::new(&lower.base.store, id, record))
}
