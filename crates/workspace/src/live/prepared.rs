//! A base with all that a set-up command wrote as one more layer.

use std::fs;
use std::path::Path;

use donegate_core::digest::Digest;
use donegate_sandbox::View;

use super::floor::Floor;
use super::look::{self, Sides};
use super::watch::Watch;
use crate::base::{Base, Record};
use crate::error::{Doing, Result};
use crate::folder::present;
use crate::layers::{FILES, GIT_LIST, HOME};
use crate::store::{self, BaseEntry, Durability, Tenancy};
use crate::tree::Change;

/// The sandbox on `view` has ended. The files that count stay the user's, so that patches still
/// apply to the source; what the command made of them is recorded beside them.
pub(super) fn publish(
    tenancy: &Tenancy,
    floor: &Floor,
    watch: &mut Watch,
    view: &View,
    scratch: &Path,
) -> Result<Base> {
    let (Sides { files, git }, look) = watch.survey()?;
    let mut record = Record::clone(floor.base.record());
    let mut batch = tenancy.store.blobs.batch();
    for path in files.keys() {
        if let Change::File { blob, .. } = record.files.at(path) {
            batch.put(floor.contents.open(path, *blob)?)?;
        }
    }
    batch.commit()?;
    record.ignored.extend(look.ignored.keys().map(|path| (path.clone(), ())));
    record.prepare(&files);

    let draft = tenancy.scratch()?;
    let (top, home) = (look::top(view), scratch.join(HOME));
    fs::rename(top, draft.path().join(FILES)).doing("move", top)?;
    present(fs::rename(&home, draft.path().join(HOME))).doing("move", &home)?;
    let git = floor.laid().git.overlaid(&git);
    store::save(&draft.path().join(GIT_LIST), &git, Durability::Crash)?;
    store::sync_disk(draft.path())?;
    let mut stack = vec![tenancy.publish_layer(draft.path())?];
    // What a command writes can differ from one time to the next, so the layer is the identity.
    let id = Digest::of(store::encode(&(floor.base.id(), &stack))?);
    if matches!(view, View::Overlay { .. }) {
        stack.extend(floor.stack.iter().cloned());
    }
    let entry = BaseEntry { record: tenancy.store.blobs.put(&store::encode(&record)?)?, stack };
    tenancy.publish_base(id, &entry)?;
    Ok(Base::new(&floor.base.store, id, record))
}
