//! Freeing disk space, and deleting runs with all that only they need.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::time::{Duration, Instant};

use donegate_host::environment::Environment;
use donegate_host::waiting::Wait;
use donegate_store::blobs::{Blobs, MARK_LIFE, SweepTurn, Sweeper};
use donegate_store::database::OnFullDisk;
use donegate_store::{Cursor, LockedRun, Store, StoreError};
use donegate_workspace::{Collection, Freed, Reachable, WorkspaceStore};

use super::{Result, RunError, Runs};

/// The blobs and bases that are reachable from the logs of all runs outside `except`.
struct Roots<'a> {
    runs: &'a Runs,
    except: &'a [String],
    cursor: Cursor,
    reach: Reachable,
}

impl<'a> Roots<'a> {
    /// Reads most of the logs now, before the sweep's lock holds up running runs.
    async fn of(runs: &'a Runs, except: &'a [String]) -> Result<Self> {
        let reach = Reachable::new(&runs.workspaces);
        let mut roots = Self { runs, except, cursor: Cursor::default(), reach };
        roots.catch_up().await?;
        roots.reach.follow()?;
        Ok(roots)
    }

    async fn catch_up(&mut self) -> Result<()> {
        for record in crate::session::live_records(&self.runs.home)? {
            self.reach.add_text(&record);
        }
        let visit = |line: &str| self.reach.add_text(line.as_bytes());
        let new = self.runs.store.read_on(&mut self.cursor, self.except, visit).await?;
        Ok(self.reach.add_inputs(&new)?)
    }

    async fn sweep(&mut self, collection: &mut Collection) -> Result<()> {
        // Freeze before catching up: a blob that has left the writers' journals is then in a log.
        let frozen = self.runs.workspaces.blobs().freeze()?;
        self.catch_up().await?;
        Ok(collection.sweep(&mut self.reach, &frozen)?)
    }
}

/// Runs whose content is gone. Their rows go last, so that after any failure the same call
/// finishes the job.
#[must_use]
pub struct Emptied {
    store: Store,
    locked: Vec<LockedRun>,
    freed: Freed,
}

impl Emptied {
    pub async fn delete(self) -> Result<Freed> {
        self.store.delete(self.locked).await?;
        Ok(self.freed)
    }
}

impl Runs {
    /// Opens the store for `gc`. If that fails, as on a full disk, first frees what can be freed
    /// without reading the store, and tries again.
    pub async fn open_freeing_space(home: &Path, env: Environment) -> Result<(Self, Freed)> {
        let open = async || Self::open_or(home, env.clone(), OnFullDisk::Exclusive).await;
        let failure = match open().await {
            Err(failure) if !failure.is_wrong_call() => failure,
            opened => return opened.map(|runs| (runs, Freed::default())),
        };
        let free = || {
            let blobs = Blobs::shared(home, &env)?;
            let blobs = blobs.map_or_else(|| Blobs::open(home.join("blobs")), Ok)?;
            WorkspaceStore::new(home, blobs).gc()?.sparing_all()
        };
        let freed = free().map_err(|_| failure)?;
        Ok((open().await?, freed))
    }

    /// Frees the copies that no unfinished run needs, and the content that no run names. It
    /// leaves an object store as it is.
    pub async fn gc(&self) -> Result<Freed> {
        let roots = match self.workspaces.blobs().is_shared() {
            true => None,
            false => Some(Roots::of(self, &[]).await),
        };
        let mut collection = self.workspaces.gc()?;
        self.clear(&mut collection, &[]).await?;
        let swept = match roots {
            Some(Ok(mut roots)) => roots.sweep(&mut collection).await,
            Some(Err(error)) => Err(error),
            None => Ok(()),
        };
        let freed = collection.free_copies()?;
        swept?;
        self.store.finish_erasing().await?;
        Ok(freed)
    }

    /// Deletes the stored content that no record needs but these runs, which have no process.
    /// `records` reads the texts outside the logs that may name blobs. With `unknown_too`, runs
    /// that only the object store has are taken for failed starts, not for another database's.
    pub async fn empty(
        &self,
        ids: &[String],
        unknown_too: bool,
        records: impl AsyncFn() -> Result<Vec<String>>,
    ) -> Result<Emptied> {
        let mut locked = Vec::new();
        for id in ids {
            locked.push(self.store.lock_run(id).await?);
        }
        let mut roots = Roots::of(self, ids).await?;
        let (mut collection, sweeper) = self.alone().await?;
        let repos = HashMap::<_, _>::from_iter(self.store.origins().await?);
        let mut unknown = self.workspaces.runs_in_object_store()?;
        unknown.retain(|id| !repos.contains_key(id));
        if let (Some(id), false) = (unknown.first(), unknown_too) {
            return Err(RunError::WrongCall(format!(
                "nothing was deleted, because the object store has files of run {id:?}, which this \
                 database does not know. If no other database uses that store, pass --unknown-too"
            )));
        }
        records().await?.iter().for_each(|text| roots.reach.add_text(text.as_bytes()));
        self.clear(&mut collection, ids).await?;
        roots.sweep(&mut collection).await?;
        collection.scrub_layers(&roots.reach)?;
        if let Some(sweeper) = sweeper {
            collection.sweep_remote(&sweeper, &roots.reach, &[ids, &unknown].concat())?;
        }
        for repo in ids.iter().filter_map(|id| repos.get(id)) {
            if repos.iter().all(|(id, other)| other != repo || ids.contains(id)) {
                collection.drop_clones_of(&repo.to_string_lossy())?;
            }
        }
        let mut freed = collection.end();
        // A crash leaves behind the scratch files of an action or a delivery.
        for left in std::fs::read_dir(self.home.join("actions")).into_iter().flatten().flatten() {
            let name = left.file_name().to_string_lossy().into_owned();
            if ids.iter().any(|id| name == *id || name.starts_with(&format!("donegate-{id}-"))) {
                freed.discard(&left.path());
            }
        }
        for left in ids.iter().map(|id| crate::driver::output_path(&self.home, id)) {
            if left.exists() {
                freed.discard(&left);
            }
        }
        if let Some(problem) = freed.problems.pop() {
            return Err(problem.into());
        }
        Ok(Emptied { store: self.store.clone(), locked, freed })
    }

    async fn clear(&self, collection: &mut Collection, forgotten: &[String]) -> Result<()> {
        let mut unfinished = BTreeSet::new();
        for owner in collection.idle().into_iter().filter(|it| !forgotten.contains(it)) {
            let is_over = match self.store.result(&owner).await {
                Ok(result) => result.stop_reason.is_some(),
                Err(error) => matches!(error, StoreError::UnknownRun(_)),
            };
            unfinished.extend((!is_over).then_some(owner));
        }
        collection.clear_scratch(&unfinished)?;
        Ok(collection.clear_caches()?)
    }

    /// Waits for a moment at which no process on any machine writes to the object store.
    async fn alone(&self) -> Result<(Collection, Option<Sweeper>)> {
        let (began, mut wait) = (Instant::now(), Wait::begin());
        loop {
            // Writers hold this lock while they wait for a sweeper, so it must be taken first.
            let collection = self.workspaces.gc()?;
            let holder = match self.workspaces.blobs().sweep_turn()? {
                SweepTurn::Granted(sweeper) => return Ok((collection, sweeper)),
                SweepTurn::HeldBy(holder) => holder,
            };
            drop(collection);
            if began.elapsed() > MARK_LIFE + Duration::from_secs(15) {
                return Err(RunError::WrongCall(format!(
                    "nothing was deleted, because {holder} is writing to the object store. Try \
                     again when no run is under way"
                )));
            }
            wait.tell("the object store", || Some(holder));
            tokio::time::sleep(Duration::from_millis(fastrand::u64(300..900))).await;
        }
    }
}
