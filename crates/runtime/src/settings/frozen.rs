//! The frozen copy of a trusted repository, from which its host commands run. In the repository
//! itself, an applied patch could have changed those commands.

use std::convert::Infallible;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use donegate_core::policy::PathPolicy;
use donegate_core::settings::PolicySettings;
use donegate_store::blobs::Blobs;
use donegate_workspace::{CaptureError, ChangeSet, StorageError, WorkspaceStore, remove};
use serde_json::{Value, json};

use super::error::Key;
use super::layer::Layer;
use super::schema::{Schema, walk};

/// Calls `visit` on each table that may name a working folder, with the keys of that folder and of
/// the command that runs in it.
fn for_each_table(layer: &mut Layer, mut visit: impl FnMut(&mut Value, &str, &str)) {
    let mut visit = |schema: Schema, _: &Key, table: &mut Value| {
        for (name, field) in schema.fields() {
            if let Some(command) = field.mark("x-folder-of").as_str() {
                visit(table, name, command);
            }
        }
        Ok::<(), Infallible>(())
    };
    let Ok(()) = walk(Schema::root(), &Key::default(), &mut layer.value, &mut visit);
}

pub(super) fn is_needed(layer: &mut Layer) -> bool {
    let mut needed = false;
    for_each_table(layer, |table, folder, command| {
        needed |= !table[folder].is_null() || !table[command].is_null();
    });
    needed
}

/// Moves the layer's commands from its repository to the copy.
pub(super) fn run_from(layer: &mut Layer, copy: &Path) {
    let repo = std::mem::replace(&mut layer.folder, copy.into());
    for_each_table(layer, |table, folder, _| {
        let inside = table[folder].as_str().and_then(|it| Path::new(it).strip_prefix(&repo).ok());
        if let Some(moved) = inside.map(|inside| copy.join(inside)) {
            table[folder] = json!(moved.to_string_lossy());
        }
    });
}

/// Copies the repository's base into a new folder in `parent`, and returns that folder's name.
/// Earlier copies stay, since a waiting run may still need one.
pub(super) fn copy(home: &Path, repo: &Path, parent: &Path) -> Result<String, CaptureError> {
    let private = DirBuilder::new().recursive(true).mode(0o700).create(parent);
    private.map_err(|source| StorageError::io("create", parent, source))?;
    let workspaces = WorkspaceStore::new(home, Blobs::open(home.join("blobs"))?);
    let name = format!("files-{:012x}", fastrand::u64(..1 << 48));
    let policy = PathPolicy::new(&PolicySettings::default())?;
    let base = workspaces.capture(&name, repo, &policy, &[]);
    let written =
        base.and_then(|base| Ok(base.checkout(&ChangeSet::default(), &parent.join(&name))?));
    workspaces.release(&name)?;
    written.inspect_err(|_| drop(remove::all(&parent.join(&name))))?;
    Ok(name)
}
