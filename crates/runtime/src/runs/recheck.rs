//! Judging a finished run's tree again, under other settings. That is a new run with no agent, so
//! the old one, and whatever has counted it, stay as they are.

use donegate_core::run::{Input, Recheck, RunResult, State, TreeChange, Worker};
use donegate_core::settings::Settings;

use super::{Result, RunError, Runs, blocking, keep_only_the_reviewer, start};
use crate::driver::Options;
use crate::execution::first_change;
use crate::settings::{self, Flag};

/// The base was copied under these, and the change was made for the goal.
const FIXED_KEYS: [&str; 3] = ["goal", "policy.hidden", "workspace.include"];

impl Runs {
    pub async fn recheck(
        &self,
        id: &str,
        by: String,
        flags: &[Flag],
        options: Options,
    ) -> Result<RunResult> {
        let state = self.store.state(id).await?;
        let refuse = |why: &str| Err(RunError::WrongCall(format!("run {id} {why}")));
        if state.stop_reason().is_none() {
            return refuse("has not finished. Let it end, or cancel it");
        } else if state.settings.weakened.is_some() {
            return refuse("was weakened by an ablation, so its tree is never verified");
        }
        let (base, changes) = self.files(&state)?;
        // The set-up command runs again, since the settings may change it.
        let first = state.files.captured.unwrap_or(base.id());
        let change = first_change(&base, &changes)?;
        let change = TreeChange { ignored: state.files.ignored.clone(), ..change };
        let (settings, recheck) = self.settings_to_recheck(&state, by, flags)?;

        let log = self.store.begin()?;
        let (workspaces, new) = (self.workspaces.clone(), log.state().id.clone());
        if settings.verify.hidden == state.settings.verify.hidden {
            workspaces.carry_over(id, &new)?;
        } else {
            let settings = settings.clone();
            blocking(move || workspaces.carry_folders(&new, &settings, None)).await??;
        }
        let driver = self.driver(log, &settings, options)?;
        let captured = Input::Captured { base: first, change };
        driver.drive(vec![start(Worker::Nobody, settings), Input::Recheck(recheck), captured]).await
    }

    fn settings_to_recheck(
        &self,
        state: &State,
        by: String,
        flags: &[Flag],
    ) -> Result<(Settings, Recheck)> {
        let mut settings = settings::amend(&state.settings, flags, &self.env)?;
        let mut changes = settings::differences(&state.settings, &settings)?;
        if let Some(fixed) = changes.iter().find(|it| FIXED_KEYS.contains(&it.key.as_str())) {
            let advice = format!("`{}` cannot change in a recheck. Start a new run", fixed.key);
            return Err(RunError::WrongCall(advice));
        }
        settings::require_test_command(&settings)?;
        settings::require_level(&settings, &self.env)?;
        if changes.iter().any(|it| it.key == "verify.hidden") {
            settings::require_folders(&settings, &self.env)?;
        }
        let earlier = state.result();
        for old in earlier.recheck.into_iter().flat_map(|it| it.changes) {
            match changes.iter_mut().find(|it| it.key == old.key) {
                Some(again) => again.from = old.from,
                None => changes.push(old),
            }
        }
        settings.verify.may_change.extend(state.agent.approved_tests.clone());
        settings.review_criteria();
        keep_only_the_reviewer(&mut settings);
        settings.deliver.to.clear();
        settings.eval = None;
        let (of, had_agent) = (state.id.clone(), state.is_agents_work());
        Ok((settings, Recheck { of, by, changes, had_agent, summary: earlier.summary }))
    }
}
