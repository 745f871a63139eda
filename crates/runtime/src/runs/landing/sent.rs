//! Applying a server's run on another machine, which has neither its log nor its base.

use donegate_core::digest::Digest;
use donegate_core::run::{Acceptance, Application, Input, RunResult, Status, Worker};
use donegate_core::settings::{LeastLevel, Level, Settings};
use donegate_store::Store;
use donegate_workspace::{ApplyError, Base, Change, ChangeSet};

use super::{ApplyRequest, Landed, NotLanded, names};
use crate::driver::Options;
use crate::error::{Result, RunError};
use crate::execution::{blocking, first_change};
use crate::runs::{Runs, keep_only_the_reviewer, start};
use crate::settings::{self, Flag, Sources};

/// Stands for a folder on another machine, whose path would mean nothing here.
const ELSEWHERE: &str = "a copy on another machine";

/// A run's change, as a server sends it.
pub struct SentChange {
    /// Has only the changed paths, and the folder to apply to as its source.
    pub base: Base,
    pub changes: ChangeSet,
    /// The run's status with exactly these changes.
    pub status: Status,
    /// That of the run's whole base.
    pub fingerprint: Option<Digest>,
}

impl Runs {
    /// The server's verdict holds if the folder has the files that the run began with. Otherwise the
    /// change is checked here, under this machine's settings, since a server's must run nothing.
    pub async fn apply_sent(
        &self,
        run: &RunResult,
        sent: &SentChange,
        sources: Sources,
        request: &ApplyRequest,
        options: &Options,
    ) -> Result<Landed> {
        let refusal = NotLanded::for_status(&run.run_id, sent.status);
        if let Some(refusal) = refusal.filter(|_| !request.unverified) {
            return Ok(refusal.into());
        } else if !request.discard
            && let Some(refusal) = NotLanded::for_losses(run, &sent.base, &sent.changes)?
        {
            return Ok(refusal.into());
        }
        // The id of the check, if one is needed, and the owner of the folder's copy.
        let check = Store::new_id();
        let landed = Box::pin(self.land_sent(&check, run, sent, sources, request, options)).await;
        let workspaces = self.workspaces.clone();
        // `gc` frees whatever this leaves.
        let _ = blocking(move || workspaces.release(&check)).await;
        landed
    }

    async fn land_sent(
        &self,
        check: &str,
        run: &RunResult,
        sent: &SentChange,
        sources: Sources,
        request: &ApplyRequest,
        options: &Options,
    ) -> Result<Landed> {
        let turn = self.take_turn(sent.base.source().to_owned()).await?;
        if request.unverified {
            return write(sent);
        }
        let repo = turn.source().to_owned();
        let mut sources = Sources { repo: Some(repo.clone()), ..sources };
        // This machine cannot tell who wrote the goal.
        sources.flags.push(Flag::new("apply", "goal_is_outside_text", true));
        // Only a check needs settings, so a fault in them is not yet an error.
        let loaded = settings::load(&sources);
        let mut settings = Settings { repo, ..loaded.as_ref().ok().cloned().unwrap_or_default() };
        let was_in_microvm = run.isolation.level == Level::Microvm;
        settings.sandbox.raise_to(was_in_microvm.then_some(LeastLevel::Microvm));
        let (workspaces, owner, wanted) =
            (self.workspaces.clone(), check.to_owned(), settings.clone());
        let now = blocking(move || workspaces.capture_for(&owner, &wanted)).await??;
        if sent.fingerprint.is_some() && sent.fingerprint == now.fingerprint() {
            return write(sent);
        }
        let changes = still_to_make(sent, &now)?;
        if changes.is_empty() {
            return write(sent);
        } else if loaded?.verify.command.is_none() {
            return Ok(NotLanded::Unjudged(run.run_id.clone()).into());
        }
        // Landing the check takes a turn of its own, and sees to what has changed by then.
        drop(turn);
        let checked = self.check_sent(check, settings, (now, changes), options).await?;
        let verification = checked.final_verification.map(Box::new);
        let covers = |it: &&Acceptance| verification.iter().any(|found| it.covers(found));
        match (checked.status, run.acceptance.as_ref().filter(covers)) {
            (Status::Verified, _) => {}
            (Status::NeedsReview, Some(acceptance)) => {
                self.accept(check, acceptance.by.clone(), None).await?;
            }
            (Status::Cancelled, _) => return Err(RunError::Interrupted),
            _ => {
                let mut reasons = checked.remaining;
                reasons.extend(checked.stop_message.filter(|_| verification.is_none()));
                let (run, check) = (run.run_id.clone(), check.to_owned());
                return Ok(Landed {
                    verification,
                    ..NotLanded::FailsHere { run, check, reasons }.into()
                });
            }
        }
        // Losses have been looked for, with the run's own goal.
        let by = request.by.clone();
        let request = ApplyRequest { to: None, unverified: false, discard: true, by };
        let landed = self.apply(check, &request, options).await?;
        Ok(Landed { verification: landed.verification.or(verification), ..landed })
    }

    /// As `check --patch`, on the very copy that `changes` were fitted to.
    async fn check_sent(
        &self,
        id: &str,
        mut settings: Settings,
        (now, changes): (Base, ChangeSet),
        options: &Options,
    ) -> Result<RunResult> {
        settings::require_folders(&settings, &self.env)?;
        // No goal is this change's, and as in any landing no reviewer is asked.
        settings.goal.clear();
        settings.criteria.clear();
        settings.deliver = Default::default();
        settings.review.enabled = Some(false);
        keep_only_the_reviewer(&mut settings);
        let captured = Input::Captured { base: now.id(), change: first_change(&now, &changes)? };
        let (workspaces, owner, carried) =
            (self.workspaces.clone(), id.to_owned(), settings.clone());
        blocking(move || {
            workspaces.share(&owner, &now)?;
            workspaces.carry_folders(&owner, &carried, None)?;
            Ok::<_, RunError>(())
        })
        .await??;
        let driver =
            self.driver(self.store.begin_as(Some(id.into()))?, &settings, options.clone())?;
        driver.drive(vec![start(Worker::Nobody, settings), captured]).await
    }

    /// The server's side: logs that a client has applied the run, if it still has that `tree`.
    pub async fn note_applied(&self, id: &str, tree: Option<&str>, by: String) -> Result<()> {
        let mut log = self.store.claim(id).await?;
        let state = log.state();
        let present = state.tree().filter(|it| Some(it.to_string().as_str()) == tree);
        let is_news = state.tree_applied_to(ELSEWHERE) != present;
        if let Some(tree) = present.filter(|_| is_news) {
            log.commit([Input::Applied(Application { to: ELSEWHERE.into(), tree, by })]).await?;
        }
        log.close().await;
        Ok(())
    }
}

fn write(sent: &SentChange) -> Result<Landed> {
    let applied = sent.base.apply(&sent.changes)?;
    let (changed, already) = (names(&applied.changed), names(&applied.already));
    Ok(Landed { source: sent.base.source().into(), changed, already, ..Landed::default() })
}

/// The changes that `now` lacks. A server sends no old content, so an edited file cannot be merged.
fn still_to_make(sent: &SentChange, now: &Base) -> Result<ChangeSet, ApplyError> {
    let (mut changes, mut paths) = (sent.changes.clone(), Vec::new());
    for (path, new) in sent.changes.changes() {
        if now.get(path).unwrap_or(&Change::Deleted) == new {
            changes.revert(path);
        } else if now.get(path) != sent.base.get(path) {
            paths.push(path.to_owned());
        }
    }
    if paths.is_empty() { Ok(changes) } else { Err(ApplyError::Conflict { paths }) }
}
