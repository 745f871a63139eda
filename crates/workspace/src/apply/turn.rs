//! One landing at a time in a source, and the receipt that makes one final.
//!
//! The source and a run's log cannot change in one step. So an apply saves a receipt after its last
//! rename. Before that a crash is undone, and after it the next turn finds what the log must be told.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::folder_of;
use super::journal::Journal;
use crate::disk::{self, Lock, present};
use crate::error::{ApplyError, IoContext, Result};
use crate::store::WorkspaceStore;

#[derive(Serialize, Deserialize)]
struct Receipt {
    /// The name of the journal that it makes final.
    journal: String,
    note: String,
}

/// The right to land changes in a source. Runs may still copy the source meanwhile.
pub struct Turn {
    source: PathBuf,
    folder: PathBuf,
    _lock: Lock,
}

impl WorkspaceStore {
    /// Waits for any other landing, and undoes or completes one that was cut off.
    pub fn take_turn(&self, source: &Path) -> Result<Turn, ApplyError> {
        let real = source.canonicalize();
        let source =
            real.map_err(|cause| ApplyError::Source { path: source.into(), source: cause })?;
        let folder = folder_of(&self.store, &source);
        let turn = Lock::exclusive(&folder.join("turn"))?;
        let _no_capture = Lock::exclusive(&folder.join("lock"))?;
        settle_unfinished(&folder, &source)?;
        Ok(Turn { source, folder, _lock: turn })
    }
}

impl Turn {
    pub fn source(&self) -> &Path {
        &self.source
    }

    /// The note of an apply that is final, until [`Turn::discard_receipt`].
    pub fn receipt(&self) -> Result<Option<String>> {
        Ok(load(&self.folder)?.map(|receipt| receipt.note))
    }

    pub fn discard_receipt(&self) -> Result<()> {
        discard(&self.folder)
    }
}

pub(super) fn save_receipt(folder: &Path, journal: &Journal, note: &str) -> Result<()> {
    let receipt = Receipt { journal: journal.name().into(), note: note.into() };
    // The apply is undone after an error, so a receipt that got halfway must not stay.
    disk::save(&place(folder), &receipt).inspect_err(|_| drop(discard(folder)))
}

/// The caller holds the source's exclusive lock.
pub(super) fn settle_unfinished(folder: &Path, source: &Path) -> Result<()> {
    let Some(mut journal) = Journal::left_in(folder, source)? else { return Ok(()) };
    match load(folder)?.is_some_and(|receipt| receipt.journal == journal.name()) {
        true => journal.remove_emptied_folders(),
        false => journal.undo()?,
    }
    journal.close()
}

fn place(folder: &Path) -> PathBuf {
    folder.join("receipt")
}

fn load(folder: &Path) -> Result<Option<Receipt>> {
    disk::load(&place(folder))
}

fn discard(folder: &Path) -> Result<()> {
    let path = place(folder);
    present(fs::remove_file(&path)).map(drop).doing("remove", &path)
}
