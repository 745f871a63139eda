//! Copying the runs of one machine into a shared store.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;

use donegate_core::digest::Digest;
use donegate_core::run::State;
use donegate_store::StoreError;
use donegate_store::blobs;
use donegate_store::database::{Count, SqliteFiles, URL_VARIABLE, lock};
use donegate_workspace::Upload;

use super::{Result, RunError, Runs, blocking};

#[derive(Debug, serde::Serialize)]
pub struct Copied {
    /// The rows of each table.
    pub tables: BTreeMap<String, Count>,
    pub blobs: Count,
    pub bases: Count,
    /// Runs whose log cannot be read. Their events were copied, but not their bases.
    pub damaged: Vec<String>,
}

impl Runs {
    /// Adds what the state folder holds on its own to the shared store. The folder stays as it is.
    pub async fn copy_from_state_folder(&self) -> Result<Copied> {
        let refuse = |message| Err(RunError::WrongCall(message));
        if !self.store.database().is_shared() {
            return refuse(format!(
                "there is nowhere to copy to. Set {URL_VARIABLE} and {}",
                blobs::URL
            ));
        } else if !self.home.join("runs.db").is_file() {
            let home = self.home.display();
            return refuse(format!("{home} has no SQLite store to copy. Check DONEGATE_HOME"));
        }
        let mut env = self.env.clone();
        env.retain(|name, _| name != URL_VARIABLE && name != blobs::URL);
        let from = Runs::open(&self.home, env).await?;
        // Lock the tables first, so that no run can begin between the check and the copy.
        let tables = SqliteFiles::hold(&self.home).await?;
        if let Some(name) = self.live_work()? {
            return refuse(format!(
                "a process is working on {name}, so nothing was copied. Let it end or stop it, and try again"
            ));
        }
        // The files go first, so that no event names one that is not there.
        let upload = Upload::begin(&from.workspaces, &self.workspaces)?;
        let (mut upload, blobs) =
            blocking(move || upload.skills().and_then(|()| upload.blobs()).map(|it| (upload, it)))
                .await??;
        let (mut all, mut new, mut damaged) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for id in from.store.ids().await? {
            let records = match from.store.records(&id).await {
                Err(StoreError::Damaged { .. }) => {
                    damaged.push(id);
                    continue;
                }
                records => records?,
            };
            let (mut state, mut bases) = (State::new(id.clone()), BTreeSet::<Digest>::new());
            for record in &records {
                state.apply(record);
                bases.extend(state.files.base);
            }
            for base in bases {
                all.insert(base);
                new.extend(upload.base(&id, base)?.then_some(base));
            }
            state.files.shelf.map_or(Ok(()), |shelf| upload.shelf(&id, shelf))?;
            if matches!(self.store.length(&id).await, Err(StoreError::UnknownRun(_))) {
                match state.files.base {
                    None if state.stop_reason().is_none() => {
                        self.workspaces.carry(&id, &state.settings)?
                    }
                    _ => self.workspaces.carry_folders(&id, &state.settings, None)?,
                }
            }
        }
        let bases = Count { total: all.len() as u64, new: new.len() as u64 };
        Ok(Copied { tables: tables.copy_to(self.store.database()).await?, blobs, bases, damaged })
    }

    /// Names a run, an eval or an orphaned action that a process is still working on.
    fn live_work(&self) -> Result<Option<String>> {
        let path = self.home.join("locks");
        let locks =
            std::fs::read_dir(&path).map_err(|source| StoreError::Folder { path, source })?;
        let mut held =
            locks.flatten().filter(|it| lock::is_held(&it.path())).map(|it| it.file_name());
        let name = |name: &OsStr| name.to_string_lossy().trim_start_matches('.').to_owned();
        Ok(held.next().as_deref().map(name))
    }
}
