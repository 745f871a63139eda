//! Moving a run onto the source as it is now.

use donegate_core::run::{Input, RunResult, SoundTree, State, Worker};
use donegate_core::settings::Settings;
use donegate_workspace::{ChangeSet, GitAddress, clone};

use super::{Carried, names};
use crate::driver::Options;
use crate::error::{Result, RunError};
use crate::execution::{blocking, first_change};
use crate::runs::Runs;
use crate::settings::{Flag, require_level};

impl Runs {
    /// The merged tree is judged, and a conflict or a failure goes to the run's agent. If the source
    /// has not moved, the run stays as it is. After a rebase that failed, it begins again from the
    /// tree before that.
    pub async fn rebase(&self, id: &str, flags: &[Flag], options: Options) -> Result<RunResult> {
        let state = self.store.state(id).await?;
        refuse_unless_movable(&state)?;
        // The log must know of an apply that a crash cut off, or that change could land twice.
        let turn = match GitAddress::is_meant(&state.settings.repo) {
            true => None,
            false => Some(self.take_turn(state.settings.repo.clone()).await?),
        };
        let log = self.store.claim(id).await?;
        let planned = Box::pin(self.plan_rebase(log.state(), flags)).await;
        drop(turn);
        match planned {
            Ok(Some((settings, input))) => {
                self.driver(log, &settings, options)?.drive(vec![input]).await
            }
            unmoved => {
                self.release_if_finished(log.state()).await;
                let result = log.close().await.result();
                unmoved.map(|_| result)
            }
        }
    }

    /// Moves the run back onto the base and the tree that it had, where it is judged again.
    pub async fn undo_rebase(&self, id: &str, options: Options) -> Result<RunResult> {
        refuse_unless_movable(&self.store.state(id).await?)?;
        let log = self.store.claim(id).await?;
        match self.plan_undo(log.state()) {
            Ok((settings, input)) => self.driver(log, &settings, options)?.drive(vec![input]).await,
            Err(error) => {
                log.close().await;
                Err(error)
            }
        }
    }

    fn plan_undo(&self, state: &State) -> Result<(Settings, Input)> {
        refuse_unless_movable(state)?;
        let Some(SoundTree { base, tree, revision }) = state.tree_before_rebase().cloned() else {
            return Err(RunError::WrongCall(format!(
                "run {0} has no tree from before a rebase to go back to. See `donegate show {0}`",
                state.id
            )));
        };
        require_level(&state.settings, &self.env)?;
        let changes = ChangeSet::load(self.workspaces.blobs(), tree)?;
        let change = first_change(&self.workspaces.open(base)?, &changes)?;
        let settings = Settings { revision, ..(*state.settings).clone() };
        let changed = (settings != *state.settings).then(|| Box::new(settings.clone()));
        Ok((settings, Input::Rebase { settings: changed, base, change, conflicts: Vec::new() }))
    }

    /// `None` if the source is as the run copied it.
    async fn plan_rebase(
        &self,
        state: &State,
        flags: &[Flag],
    ) -> Result<Option<(Settings, Input)>> {
        refuse_unless_movable(state)?;
        let amended = self.settings_with(state, flags)?;
        let settings = self.at_tip(amended.unwrap_or_else(|| (*state.settings).clone())).await?;
        // A failed rebase may have left markers, which another merge would only nest.
        let earlier = state.tree_before_failed_rebase().cloned();
        let is_retry = earlier.is_some();
        let Carried { now, merged, .. } = self.carry_onto(state, earlier, &settings).await?;
        let (id, result) = (&state.id, state.result());
        if !is_retry && state.files.captured == Some(now.id()) {
            return Ok(None);
        } else if merged.changes.is_empty() && !result.changed_files.is_empty() {
            return Err(RunError::WrongCall(format!(
                "the repository has the change of run {id} already, so there is nothing to rebase"
            )));
        } else if state.worker == Worker::Nobody && !merged.conflicts.is_empty() {
            let advice = match result.recheck.filter(|it| it.had_agent) {
                Some(recheck) => format!("Use `donegate rebase {}`", recheck.of),
                None => format!("Merge by hand from `donegate diff {id}`"),
            };
            let why = format!("run {id} has no agent to resolve its conflicts. {advice}");
            return Err(RunError::WrongCall(why));
        }
        let (change, base) = (first_change(&now, &merged.changes)?, now.id());
        let (workspaces, owner) = (self.workspaces.clone(), id.clone());
        blocking(move || workspaces.share(&owner, &now)).await??;
        let changed = (settings != *state.settings).then(|| Box::new(settings.clone()));
        let conflicts = names(&merged.conflicts);
        Ok(Some((settings, Input::Rebase { settings: changed, base, change, conflicts })))
    }

    /// A run that began at an address moves to the tip of the branch that it is meant for.
    async fn at_tip(&self, settings: Settings) -> Result<Settings> {
        if !GitAddress::is_meant(&settings.repo) {
            return Ok(settings);
        }
        let address = GitAddress::parse(&settings.repo.to_string_lossy());
        let address = address.map_err(|fault| RunError::WrongCall(format!("`repo` {fault}")))?;
        let (home, env, branch) =
            (self.home.clone(), self.env.clone(), settings.deliver.target.clone());
        let tip =
            blocking(move || clone::checkout(&home, &env, &address, branch.as_deref())).await??;
        Ok(Settings { revision: Some(tip.commit), ..settings })
    }
}

fn refuse_unless_movable(state: &State) -> Result<()> {
    let id = &state.id;
    let why = match state.worker {
        Worker::Program => "has a Rust program's agent, which only that program can call".into(),
        _ if state.may_rebase() => return Ok(()),
        _ => format!("has not finished. Let it end, with `donegate resume {id}` if need be"),
    };
    Err(RunError::WrongCall(format!("run {id} {why}")))
}
