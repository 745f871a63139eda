//! Turning a task that anyone may have written into a queued run, at most once.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use donegate_control::rollout::Choice;
use donegate_core::digest::Digest;
use donegate_core::run::RunResult;
use donegate_core::settings::Settings;
use donegate_runtime::runs::RunError;
use donegate_runtime::settings::{self, Pinned, Sources};
use donegate_store::{Store, StoreError};
use serde_json::Value;

use super::{Table, one_word};
use crate::access::Role;
use crate::{Caller, Kind, Result, Service};

/// How often, and how long, a submission waits for its twin to put the run in the store.
const TWIN_TRIES: u32 = 400;
const TWIN_PAUSE: Duration = Duration::from_millis(25);

pub(crate) struct Submitted {
    pub(crate) result: RunResult,
    /// False if the key had been used for this task before.
    pub(crate) is_new: bool,
}

/// The runs that are on their way into the queue, and so count toward its limit.
#[derive(Default)]
pub(crate) struct Admissions(AtomicUsize);

pub(super) struct Seat<'a>(&'a Admissions);

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::SeqCst);
    }
}

/// An idempotency key, which is its submitter's own, and the task that it was sent with.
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
        key.iter().try_for_each(|key| one_word("Idempotency-Key", key))?;
        let key = key.map(|key| Key {
            submitter: caller.name.clone(),
            key: key.into(),
            task: Digest::of_json(task.clone().into()).to_string(),
        });
        let caller = caller.clone();
        self.apart(async move |service| {
            for _ in 0..TWIN_TRIES {
                if let Some(submitted) = service.try_to_submit(&caller, &task, key.as_ref()).await?
                {
                    return Ok(submitted);
                }
                tokio::time::sleep(TWIN_PAUSE).await;
            }
            Err(Kind::Conflict.error("this key is being submitted just now. Send it again shortly"))
        })
        .await
    }

    /// The key gets its run's id before the run exists, so whoever comes with it after a crash
    /// makes that same run. `None` if another request with the key is ahead.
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
        let _seat = self.seat().await?;
        if let (Some(key), None) = (key, &reserved)
            && !self.reserve(key, &id).await?
        {
            return Ok(None);
        }
        if let Some(choice) = choice.filter(Choice::is_in_canary) {
            self.control.enrol(&choice, &id).await?;
            self.canaries.watch(&choice.release.content.name);
        }
        let result = match self.runs.submit(&id, settings).await {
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
        self.metrics.submitted.inc();
        self.wake(&id).await;
        Ok(Some(Submitted { result, is_new: true }))
    }

    /// Room in the queue for one more run, which the caller puts there before dropping this.
    pub(super) async fn seat(&self) -> Result<Seat<'_>> {
        if self.draining.is_cancelled() {
            return Err(Kind::Unavailable.error("the server is stopping. Try again shortly"));
        }
        let ahead = self.admissions.0.fetch_add(1, Ordering::SeqCst);
        let (seat, limit) = (Seat(&self.admissions), self.config.queue.get());
        if self.runs.store.queued().await? as usize + ahead >= limit {
            self.metrics.turned_away.inc();
            return Err(Kind::Full.error(format!(
                "the queue is at its limit of {limit}. Try again once some runs have begun"
            )));
        }
        Ok(seat)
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
                one_word("release", &release).and(one_word("canary_key", key))?;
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
