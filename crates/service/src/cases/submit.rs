//! Turning a task that anyone may have written into a queued run, at most once.

use std::path::PathBuf;
use std::time::Duration;

use donegate_control::rollout::Choice;
use donegate_core::digest::Digest;
use donegate_core::run::RunResult;
use donegate_core::settings::Settings;
use donegate_runtime::runs::RunError;
use donegate_runtime::settings::{self, Pinned, Sources};
use donegate_store::{Store, StoreError};
use serde_json::Value;

use super::{Table, require_short_line};
use crate::access::Role;
use crate::state::QueueSlot;
use crate::{Caller, Kind, Result, Service};

/// A submission polls while another request with the same key creates the run.
const DUPLICATE_TRIES: u32 = 400;
const DUPLICATE_DELAY: Duration = Duration::from_millis(25);

pub(crate) struct Submitted {
    pub(crate) result: RunResult,
    /// False if the key had been used for this task before.
    pub(crate) is_new: bool,
}

/// An idempotency key, scoped to its submitter, and the hash of the task that came with it.
struct Key {
    submitter: String,
    key: String,
    task: String,
}

impl Service {
    /// `task` has settings, and may have `release` and `canary_key`.
    pub(crate) async fn submit(
        &self,
        caller: &Caller,
        task: Table,
        key: Option<&str>,
    ) -> Result<Submitted> {
        caller.require(Role::Submit)?;
        key.iter().try_for_each(|key| require_short_line("Idempotency-Key", key))?;
        let key = key.map(|key| Key {
            submitter: caller.name.clone(),
            key: key.into(),
            task: Digest::of_json(task.clone().into()).to_string(),
        });
        let caller = caller.clone();
        self.on_thread(async move |service| {
            for _ in 0..DUPLICATE_TRIES {
                if let Some(submitted) = service.try_to_submit(&caller, &task, key.as_ref()).await?
                {
                    return Ok(submitted);
                }
                tokio::time::sleep(DUPLICATE_DELAY).await;
            }
            Err(Kind::Conflict.error("this key is being submitted just now. Send it again shortly"))
        })
        .await
    }

    /// The run's id is stored under the key before the run exists, so a retry after a crash creates
    /// the same run. Returns `None` if another request with the key is ahead.
    async fn try_to_submit(
        &self,
        caller: &Caller,
        task: &Table,
        key: Option<&Key>,
    ) -> Result<Option<Submitted>> {
        let reserved = self.run_of(key).await?;
        if let Some(id) = &reserved
            && self.exists(id).await?
        {
            return Ok(Some(Submitted { result: self.show(caller, id).await?, is_new: false }));
        }
        let id = reserved.clone().unwrap_or_else(Store::new_id);
        let (settings, choice) = self.resolve(caller, task.clone(), &id).await?;
        let _slot = self.queue_slot().await?;
        if let (Some(key), None) = (key, &reserved)
            && !self.reserve(key, &id).await?
        {
            return Ok(None);
        }
        if let Some(choice) = choice.filter(Choice::is_in_canary) {
            self.control.enrol(&choice, &id).await?;
            self.canaries.lock().insert(choice.release.content.name.clone());
        }
        let mut result = match self.runs.submit(&id, settings).await {
            Ok(result) => result,
            Err(RunError::Store(StoreError::Owned(_))) if key.is_some() => return Ok(None),
            Err(error) => {
                if let Some(key) = key.filter(|_| error.is_wrong_call()) {
                    self.free(key).await?;
                }
                return Err(error.into());
            }
        };
        tracing::info!(run = id, by = caller.name, repo = %result.repo.display(), "a run was submitted");
        result.queued = true;
        self.metrics.submitted.inc();
        self.wake(&id).await;
        Ok(Some(Submitted { result, is_new: true }))
    }

    /// Reserves a place in the queue. The caller must queue its run before dropping the slot.
    pub(super) async fn queue_slot(&self) -> Result<QueueSlot<'_>> {
        if self.draining.is_cancelled() {
            return Err(Kind::Unavailable.error("the server is stopping. Try again shortly"));
        }
        let ((queue_slot, ahead), limit) = (self.admissions.enter(), self.config.queue.get());
        if self.runs.store.queued().await? as usize + ahead >= limit {
            self.metrics.queue_refusals.inc();
            return Err(Kind::Full.error(format!(
                "the queue is at its limit of {limit}. Try again once some runs have begun"
            )));
        }
        Ok(queue_slot)
    }

    async fn resolve(
        &self,
        caller: &Caller,
        mut task: Table,
        id: &str,
    ) -> Result<(Settings, Option<Choice>)> {
        let repo = take_text(&mut task, "repo")?.ok_or_else(|| {
            Kind::Invalid.error("the task has no `repo`. Name a folder on the server, or a git URL")
        })?;
        let repo = self.config.repos.admit_project(&repo, caller)?;
        let (release, key) =
            (take_text(&mut task, "release")?, take_text(&mut task, "canary_key")?);
        let choice = match (release, key) {
            (None, None) => None,
            (None, Some(_)) => return Err(Kind::Invalid.error("`canary_key` needs a `release`")),
            (Some(release), key) => {
                let key = key.as_deref().unwrap_or(id);
                require_short_line("release", &release)
                    .and(require_short_line("canary_key", key))?;
                Some(self.control.choose(&release, key).await?)
            }
        };
        if let Some(release) =
            choice.as_ref().map(|it| &it.release).filter(|_| !caller.is_operator())
        {
            let rollout = self.control.rollout(&release.content.name).await?;
            let is_canary = rollout.canary().is_some_and(|start| start.release == release.id);
            caller.only_if(
                is_canary || rollout.serving() == Some(&release.id),
                "the role `admin` and no limits to name a release that is not in service",
            )?;
        }
        // The task's own test command would read the folder, whatever policy hides in it.
        let names_hidden = task.get("verify").is_some_and(|verify| verify.get("hidden").is_some());
        caller.only_if(
            !names_hidden || caller.is_operator(),
            "the role `admin` and no limits to set `verify.hidden` in a task",
        )?;
        let release = choice.as_ref().map(|it| self.control.pin(&it.release)).transpose()?;
        let mut settings = self.load(repo, release, task)?;
        caller.grant.narrow(&mut settings)?;
        settings.submitter = Some(caller.name.clone());
        Ok((settings, choice))
    }

    /// `sent` may narrow what the operator, the repository and the release have set.
    pub(super) fn load(
        &self,
        repo: PathBuf,
        release: Option<Pinned>,
        sent: Table,
    ) -> Result<Settings> {
        let sources =
            Sources { repo: Some(repo.clone()), release, sent: Some(sent), ..self.sources() };
        let settings = settings::load(&sources)?;
        if settings.repo != repo {
            return Err(Kind::Conflict.error("the repository has just moved. Send the task again"));
        }
        Ok(settings)
    }

    async fn exists(&self, id: &str) -> Result<bool> {
        Ok(!self.runs.store.lines_after(id, 0, 1).await?.is_empty())
    }

    async fn run_of(&self, key: Option<&Key>) -> Result<Option<String>> {
        let Some(Key { submitter, key, task }) = key else { return Ok(None) };
        let known = "SELECT task, run FROM submissions WHERE submitter = $1 AND key = $2";
        let known = sqlx::query_as::<_, (String, String)>(known).bind(submitter).bind(key);
        match known.fetch_optional(self.database.pool()).await? {
            Some((earlier, run)) if earlier != *task => Err(Kind::Conflict.error(format!(
                "this Idempotency-Key came with another task, for run {run}. Use a new key"
            ))),
            known => Ok(known.map(|(_, run)| run)),
        }
    }

    async fn reserve(&self, Key { submitter, key, task }: &Key, run: &str) -> Result<bool> {
        let insert = "INSERT INTO submissions VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        let insert = sqlx::query(insert).bind(submitter).bind(key).bind(task).bind(run);
        Ok(insert.execute(self.database.pool()).await?.rows_affected() == 1)
    }

    /// A task that was refused does not use up its key.
    async fn free(&self, Key { submitter, key, .. }: &Key) -> Result<()> {
        let delete = sqlx::query("DELETE FROM submissions WHERE submitter = $1 AND key = $2");
        Ok(delete.bind(submitter).bind(key).execute(self.database.pool()).await.map(drop)?)
    }
}

fn take_text(task: &mut Table, key: &str) -> Result<Option<String>> {
    match task.remove(key) {
        None => Ok(None),
        Some(Value::String(text)) => Ok(Some(text)),
        Some(_) => Err(Kind::Invalid.error(format!("`{key}` must be text"))),
    }
}
