//! Applying a run: merge, judge what has not been judged, and only then write.

use std::path::PathBuf;

use donegate_core::run::{Application, Input, MergeVerdict, State};
use donegate_core::settings::Settings;
use donegate_core::verdict::{Verdict, Verification};
use donegate_store::{Log, StoreError};
use donegate_workspace::{Base, ChangeSet, GitAddress, Turn};

use super::{Carried, NotLanded, Receipt, names};
use crate::driver::{Options, crash};
use crate::error::{Result, RunError};
use crate::execution::{ExecutionError, blocking};
use crate::runs::Runs;
use crate::settings;

/// How often a merged tree is judged before a source that keeps changing is given up on.
const MOST_VERDICTS: usize = 3;

pub struct ApplyRequest {
    /// Another copy of the repository than the one in which the run began.
    pub to: Option<PathBuf>,
    /// Asks for no verdict: neither the run's own, nor one on the merged tree.
    pub unverified: bool,
    /// Allows the loss of work that git has no copy of.
    pub discard: bool,
    pub by: String,
}

#[derive(Debug, Default)]
pub struct Landed {
    pub source: PathBuf,
    pub changed: Vec<String>,
    /// The paths to which the change had come already.
    pub already: Vec<String>,
    /// The verdict on the merged tree, if one was needed.
    pub verification: Option<Box<Verification>>,
    pub refusal: Option<NotLanded>,
}

impl From<NotLanded> for Landed {
    fn from(refusal: NotLanded) -> Self {
        Self { refusal: Some(refusal), ..Self::default() }
    }
}

impl ApplyRequest {
    fn refusal_of(&self, state: &State) -> Option<NotLanded> {
        NotLanded::for_status(&state.id, state.result().status).filter(|_| !self.unverified)
    }
}

impl Runs {
    /// Writes all of the run's change or none. After a crash, the same call finishes the job.
    pub async fn apply(
        &self,
        id: &str,
        request: &ApplyRequest,
        options: &Options,
    ) -> Result<Landed> {
        // Asked first, so that a live run is refused at once instead of being waited for.
        let state = self.store.state(id).await?;
        if let Some(refusal) = request.refusal_of(&state) {
            return Ok(refusal.into());
        }
        let repo = &state.settings.repo;
        if request.to.is_none() && GitAddress::is_meant(repo) {
            let advice =
                format!("run {id} began at {}. Name your clone of it with -C", repo.display());
            return Err(RunError::WrongCall(advice));
        }
        let turn = self.take_turn(request.to.as_ref().unwrap_or(repo).clone()).await?;
        // While the log is held, the run cannot go on to another tree.
        let mut log = self.store.claim(id).await?;
        let landed = Box::pin(self.land(&mut log, &turn, request, options)).await;
        self.release_if_finished(log.state()).await;
        log.close().await;
        Ok(Landed { source: turn.source().into(), ..landed? })
    }

    async fn land(
        &self,
        log: &mut Log,
        turn: &Turn,
        request: &ApplyRequest,
        options: &Options,
    ) -> Result<Landed> {
        let state = log.state().clone();
        if let Some(refusal) = request.refusal_of(&state) {
            return Ok(refusal.into());
        }
        let (run, result, unchanged) = (state.id.clone(), state.result(), ChangeSet::default());
        let repo = turn.source().to_owned();
        let settings = Settings { repo, revision: None, ..(*state.settings).clone() };
        settings::require_source(&settings, &self.env)?;
        // An apply that was cut off may have left a verdict on this very merge.
        let allows = |it: &&MergeVerdict| it.objections(result.acceptance.as_ref()).is_none();
        let (mut judged, mut verdicts) = (state.merge_verdict().filter(allows).cloned(), 0);
        // After a verdict the source is copied again, since it may have changed during the tests.
        let (now, changes, renamed, verification) = loop {
            let Carried { now, merged, is_own_tree } =
                self.carry_onto(&state, None, &settings).await?;
            if !merged.conflicts.is_empty() {
                return Ok(NotLanded::Conflict { run, files: names(&merged.conflicts) }.into());
            }
            let (changes, renamed) = (merged.changes, names(&merged.renamed));
            if !request.discard
                && let Some(refusal) = NotLanded::for_losses(&result, &now, &changes)?
            {
                return Ok(refusal.into());
            }
            let tree = changes.save(now.blobs())?;
            let is_as_now = |onto: Base| onto.has_same_tree(&unchanged, &now, &unchanged);
            let is_judged = |it: &MergeVerdict| {
                it.tree == tree && self.workspaces.open(it.onto).is_ok_and(is_as_now)
            };
            let verification = judged.take().filter(is_judged).map(|it| it.verification);
            if verification.is_some() || is_own_tree || changes.is_empty() || request.unverified {
                break (now, changes, renamed, verification);
            } else if verdicts == MOST_VERDICTS {
                return Ok(NotLanded::KeepsMoving(run).into());
            }
            verdicts += 1;
            let verdict = self.judge(log, &settings, (&now, &changes), options).await?;
            if let Some(reasons) = verdict.objections(result.acceptance.as_ref()) {
                let refusal = match verdict.verification.verdict {
                    Verdict::Review => NotLanded::NewItems { run, reasons },
                    _ => NotLanded::Fails { run, reasons },
                };
                return Ok(Landed { verification: Some(verdict.verification), ..refusal.into() });
            }
            judged = Some(verdict);
        };
        if options.cancel.is_cancelled() {
            return Err(RunError::Interrupted);
        }
        let changed = self.write(log, turn, (now, changes), &request.by).await?;
        let mut already = result.changed_files;
        already.retain(|file| !changed.contains(file) && !renamed.contains(file));
        Ok(Landed { changed, already, verification, ..Landed::default() })
    }

    /// Judges a merged tree under the run's settings, and logs the verdict.
    async fn judge(
        &self,
        log: &mut Log,
        settings: &Settings,
        (now, changes): (&Base, &ChangeSet),
        options: &Options,
    ) -> Result<MergeVerdict> {
        let state = log.state();
        let files = self.files_to_judge(state, settings, options)?;
        let config = files.config.clone();
        let judged = Box::pin(files.judge_landing(now, changes, state));
        let judged = options.cancel.run_until_cancelled(judged).await;
        let verdict = judged.ok_or(RunError::Interrupted)??;
        let verdict = config.secrets.redact_in(verdict).map_err(StoreError::from)?;
        self.record(log, Input::MergeVerified(verdict.clone())).await?;
        Ok(verdict)
    }

    /// Returns the paths that it changed.
    async fn write(
        &self,
        log: &mut Log,
        turn: &Turn,
        (now, changes): (Base, ChangeSet),
        by: &str,
    ) -> Result<Vec<String>> {
        let (state, to) = (log.state(), turn.source().to_string_lossy().into_owned());
        let tree = state.tree().ok_or(ExecutionError::Missing("tree"))?;
        if changes.is_empty() && state.tree_applied_to(&to) == Some(tree) {
            return Ok(Vec::new());
        }
        let application = Application { to, tree, by: by.into() };
        let receipt = Receipt { run: state.id.clone(), application };
        let note = serde_json::to_string(&receipt).map_err(StoreError::from)?;
        let env = self.env.clone();
        let write = move || now.land(&changes, Some(note.as_str()), &|| crash::point(&env));
        let applied = blocking(write).await??;
        self.record(log, Input::Applied(receipt.application)).await?;
        turn.discard_receipt()?;
        Ok(names(&applied.changed))
    }

    async fn record(&self, log: &mut Log, input: Input) -> Result<()> {
        crash::point(&self.env);
        log.commit([input]).await?;
        crash::point(&self.env);
        Ok(())
    }
}
