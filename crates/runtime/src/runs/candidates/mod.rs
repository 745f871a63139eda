//! Several runs of one task, from one base and under one cost cap.

mod cross;
mod ranking;

use std::collections::VecDeque;
use std::sync::Arc;

use donegate_core::run::{Event, Input, RunResult, State, Worker};
use donegate_core::settings::Settings;
use donegate_store::{Store, StoreError};
use donegate_workspace::{Base, ChangeSet};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio_util::sync::CancellationToken;

use super::{Result, RunError, Runs, blocking, start};
use crate::delivery;
use crate::driver::{Driver, Options, Update, require_program};
use crate::execution::first_change;
use crate::settings;

impl Runs {
    /// Runs each of `tasks`, which differ at most in their agents, and gives the best one's result.
    /// At most `jobs` work at a time. None is delivered.
    pub async fn candidates(
        &self,
        tasks: Vec<Settings>,
        jobs: usize,
        options: &Options,
    ) -> Result<RunResult> {
        let owner = format!("candidates-{}", Store::new_id());
        let best = match Box::pin(self.run_all(&owner, tasks, jobs, options)).await {
            Ok(ids) => self.choose(ids, options).await,
            Err(error) => Err(error),
        };
        let workspaces = self.workspaces.clone();
        // `gc` frees whatever this leaves.
        let _ = blocking(move || workspaces.release(&owner)).await;
        best
    }

    /// The best of the candidates that the run was one of, or else the run itself.
    pub async fn best_beside(&self, id: String) -> String {
        let result = self.store.result(&id).await.ok();
        match result.and_then(|it| it.candidates.into_iter().next()) {
            Some(best) if self.store.length(&best.run_id).await.is_ok() => best.run_id,
            _ => id,
        }
    }

    /// Returns the ids of the runs.
    async fn run_all(
        &self,
        owner: &str,
        tasks: Vec<Settings>,
        jobs: usize,
        options: &Options,
    ) -> Result<Vec<String>> {
        let first = tasks.first().cloned().ok_or(RunError::Bug("there is no candidate".into()))?;
        let mut waiting = VecDeque::new();
        for (number, task) in (1..).zip(tasks) {
            waiting.push_back(self.as_candidate(owner, number, task, options)?);
        }
        let ready = Box::pin(delivery::check_ready(self.config(owner, &first)));
        options.cancel.run_until_cancelled(ready).await.ok_or(RunError::Interrupted)??;
        let mut left = first.budget.cost_cap();
        let (workspaces, pinner) = (self.workspaces.clone(), owner.to_owned());
        let base = blocking(move || workspaces.first_base(&pinner, &first)).await??;

        let (baselined, mut running) = (CancellationToken::new(), FuturesUnordered::new());
        let (mut ids, mut failure) = (Vec::new(), None);
        loop {
            while running.len() < jobs.max(1)
                && failure.is_none()
                && !options.cancel.is_cancelled()
                && let Some(mut task) = waiting.pop_front()
            {
                // An equal part of what is neither spent nor set aside for another.
                let mut share = 0.0;
                if is_metered(&task) {
                    share = left / (1 + waiting.iter().filter(|it| is_metered(it)).count()) as f64;
                    if share <= 0.0 {
                        tracing::warn!("a candidate was not started, since the cost cap is spent");
                        continue;
                    }
                    task.budget.cost_usd = Some(share);
                    left -= share;
                }
                let run = self.run_candidate(task, &base, baselined.clone(), options.clone());
                running.push(async move { (share, run.await) });
            }
            match running.next().await {
                Some((share, Ok(result))) => {
                    // One that waits for a person may yet spend the rest of its share.
                    if result.stop_reason.is_some() {
                        left += share - result.usage.cost_usd.unwrap_or(share);
                    }
                    ids.push(result.run_id);
                }
                Some((_, Err(RunError::Interrupted))) => {}
                Some((_, Err(error))) => failure = failure.or(Some(error)),
                None => return failure.map_or(Ok(ids), Err),
            }
        }
    }

    /// Fails on what would keep this one from starting, before any has spent anything.
    fn as_candidate(
        &self,
        owner: &str,
        number: u32,
        mut task: Settings,
        options: &Options,
    ) -> Result<Settings> {
        task.review_criteria();
        settings::ready_to_run(&task)?;
        require_program(&task, &self.env)?;
        settings::require_folders(&task, &self.env)?;
        Driver::check(self.config(owner, &task), &State::new(owner.into()), options)?;
        let unpriced = task.models_in_use().into_iter().find(|name| !is_priced(&task, name));
        if let Some(name) = unpriced.filter(|_| is_metered(&task)) {
            return Err(RunError::WrongCall(format!(
                "candidates share one cost cap, and the price of `{name}` is unknown. Set `price` \
                 in its [models] table"
            )));
        }
        // Nothing may leave the sandbox unasked for a run that may not be the one that is kept.
        if task.reviewer().is_some() {
            task.review.enabled = Some(true);
        }
        task.deliver.to.clear();
        task.actions.values_mut().for_each(|action| action.auto_approve.clear());
        Ok(Settings { candidate: Some(number), ..task })
    }

    /// The first candidate learns the baseline, and the others wait so that they can reuse it.
    async fn run_candidate(
        &self,
        task: Settings,
        base: &Base,
        baselined: CancellationToken,
        mut options: Options,
    ) -> Result<RunResult> {
        let _even_on_failure = (task.candidate == Some(1)).then(|| baselined.clone().drop_guard());
        if task.candidate != Some(1) {
            baselined.cancelled().await;
        }
        if options.cancel.is_cancelled() {
            return Err(RunError::Interrupted);
        }
        let caller = options.clone();
        options.watcher = Some(Arc::new(move |update: Update| {
            if let Update::Logged(records, _) = &update
                && records.iter().any(|it| matches!(it.event, Event::Baseline { .. }))
            {
                baselined.cancel();
            }
            caller.show(update);
        }));
        let log = self.store.begin()?;
        let (workspaces, id, carried) =
            (self.workspaces.clone(), log.state().id.clone(), task.clone());
        blocking(move || workspaces.carry_folders(&id, &carried, None)).await??;
        let change = first_change(base, &ChangeSet::default())?;
        let worker = if task.agent.is_outside() { Worker::Command } else { Worker::BuiltIn };
        let driver = self.driver(log, &task, options)?;
        driver.drive(vec![start(worker, task), Input::Captured { base: base.id(), change }]).await
    }

    /// Compares the runs, and tells each one's log.
    async fn choose(&self, ids: Vec<String>, options: &Options) -> Result<RunResult> {
        let comparison = Box::pin(self.compare(&ids, options)).await?;
        let best = comparison.candidates.first().ok_or(RunError::Interrupted)?.run_id.clone();
        for id in &ids {
            let mut log = match self.store.claim(id).await {
                // Somebody has taken it up already.
                Err(StoreError::Owned(_)) => continue,
                log => log?,
            };
            let secrets = self.config(id, &log.state().settings).secrets;
            let compared = secrets.redact_in(Input::Compared(comparison.clone()));
            log.commit([compared.map_err(StoreError::from)?]).await?;
            log.close().await;
        }
        Ok(self.store.result(&best).await?)
    }
}

fn is_priced(task: &Settings, model: &str) -> bool {
    task.models.get(model).is_some_and(|model| model.price.is_some())
}

fn is_metered(task: &Settings) -> bool {
    task.models_in_use().into_iter().any(|model| is_priced(task, model))
}
