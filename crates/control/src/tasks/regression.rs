//! A run's task, kept apart from the repository that it came from.

use std::path::Path;

use donegate_core::run::{Event, State, Status};
use donegate_core::settings::Tag;
use donegate_core::verdict::some_of;
use donegate_runtime::settings::REPO_FILE;
use donegate_verify::HiddenTests;
use donegate_workspace::{Change, ChangeSet};

use super::draft::Draft;
use super::{Destination, NewTask, Reason, TaskError, TaskProgress, TaskResult, TaskSummary};
use crate::{Control, ControlError, Result};

impl Control {
    /// The files and hidden tests are those that the run began with, whatever has changed since.
    pub async fn task_from_run(
        &self,
        run: &str,
        name: Option<&str>,
        to: &Destination<'_>,
    ) -> Result<TaskSummary> {
        let (origin, usual_name) = (format!("run {run}"), format!("run-{run}"));
        (to.listener)(TaskProgress::Trying(&origin));
        let made = match self.keep_run(run, name.unwrap_or(&usual_name), to, &origin).await {
            Err(TaskError::Skip(reason, detail)) => {
                let why = match reason {
                    Reason::AlreadyThere => format!("{reason}. Give another --name"),
                    _ => detail,
                };
                Err(ControlError::WrongCall(format!("run {run} was not added: {why}")).into())
            }
            made => made,
        };
        let mut summary = TaskSummary::default();
        summary.take(to, &origin, made)?;
        summary.close(self, to)
    }

    async fn keep_run(
        &self,
        run: &str,
        name: &str,
        to: &Destination<'_>,
        origin: &str,
    ) -> TaskResult<NewTask> {
        let records = self.runs.store.records(run).await.map_err(ControlError::from)?;
        let mut state = State::new(run.into());
        records.iter().for_each(|record| state.apply(record));
        let (base, _) = self.runs.files(&state).map_err(ControlError::from)?;
        let (mut settings, result) = ((*state.settings).clone(), state.result());
        if settings.weakened.is_some() {
            let why = format!("an ablation weakened run {}. Use the task that it ran", state.id);
            return Err(ControlError::WrongCall(why).into());
        }
        if !result.has_agent {
            let why = format!("run {run} only judged a change. Name a run that had a goal");
            return Err(ControlError::WrongCall(why).into());
        }
        for record in &records {
            if let Event::Message { text, .. } = &record.event {
                settings.goal.extend(["\n\n", text]);
            }
        }
        let release = match &result.release {
            Some(id) => Some(self.pin(&self.release(id).await?)?),
            None => None,
        };
        let task = self.task_of(&settings, release)?;

        let mut draft = Draft::begin(to, name, origin)?;
        if to.tags.is_empty() && result.status != Status::Verified {
            draft.made.tags.insert(Tag::OriginalFailure);
        }
        // Keep `held_out`, or a proposer would be shown a copy of a task that judges it.
        draft.made.tags.extend(settings.tags.iter().filter(|tag| **tag == Tag::HeldOut));
        // The task's own file takes the place of the repository's, which nobody has trusted there.
        let mut start = ChangeSet::default();
        start.set(REPO_FILE.into(), Change::Deleted);
        let answers = to.answers_in(&settings);
        for path in base.files().filter(|path| answers.iter().any(|it| path.starts_with(it))) {
            start.set(path.into(), Change::Deleted);
        }
        base.checkout(&start, &draft.repo())?;
        if settings.verify.hidden.is_some() {
            let blobs = self.runs.workspaces.blobs();
            let hidden =
                state.harness.baseline.as_ref().map(|it| HiddenTests::of(blobs, it)).transpose()?;
            let hidden = hidden.flatten().ok_or_else(|| {
                ControlError::WrongCall(format!(
                    "run {run} ended before it had read its hidden tests. Resume it, or run it again"
                ))
            })?;
            draft.write_hidden(blobs, &hidden.files)?;
        }

        let owner = self.owner();
        let baseline = self.validator(&owner, &draft, &task)?.baseline().await;
        let surprise = match (baseline, &state.harness.baseline) {
            (Ok(now), Some(then)) if (now.exit_code, now.tests) != (then.exit_code, then.tests) => {
                let (now, then) = (now.summary(), then.summary());
                Some(format!("Before any change: {now}. In the run: {then}"))
            }
            (Ok(_), _) => None,
            (Err(TaskError::Skip(_, why)), _) => Some(format!("As it stands, {why}")),
            (Err(fatal), _) => return Err(fatal),
        };
        let ignored = some_of(base.ignored().map(Path::to_string_lossy));
        let lacks = (surprise.is_some() && !ignored.is_empty()).then(|| {
            format!("Ignored files are not kept: {ignored}. Have `verify.setup` make them")
        });
        draft.made.notes.extend(surprise.into_iter().chain(lacks));
        Ok(draft.keep()?)
    }
}
