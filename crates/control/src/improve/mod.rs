//! One round of improvement: mine failures, propose one edit, validate it, accept or reject.
//!
//! Nothing here changes what serves. An accepted edit is a release that has yet to pass its gate.

mod bounds;
mod dossier;
mod edit;
mod judge;
mod model;
mod notes;
mod rules;
mod scaffold;
mod split;

use std::ops::ControlFlow::{self, Break, Continue};
use std::path::PathBuf;

use donegate_core::digest::Digest;
use donegate_runtime::runs::{RunError, harness_version};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use bounds::{Allowance, Bounds};
pub use dossier::Proposal;
pub use edit::{Edit, Knob};

use crate::eval::{Arm, Conduct, Plan, Report};
use crate::gate::Check;
use crate::release::Release;
use crate::rollout::{Decision, Ruling};
use crate::suite::Suite;
use crate::{Control, ControlError, Result};
use dossier::Dossier;
use judge::Judge;
use model::Adviser;
use notes::Notes;
use scaffold::Scaffold;
use split::Split;

pub struct Commission {
    pub parent: Release,
    /// The parent's `gate.suite` unless set.
    pub suite: Option<PathBuf>,
    pub bounds: Bounds,
    /// The model that proposes. Without one, rules do.
    pub model: Option<String>,
    /// At least 2, since a gain must recur.
    pub repeat: u32,
    pub seed: u64,
    /// Stop at the proposal. The same commission without this validates it.
    pub propose_only: bool,
    pub by: String,
}

/// A proposal, and what became of it. This is a stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Improvement {
    pub accepted: bool,
    pub parent: String,
    #[serde(flatten)]
    pub proposal: Proposal,
    pub checks: Vec<Check>,
    pub repeat: u32,
    /// The eval whose failures the proposer saw.
    pub mined_eval: String,
    pub replay_eval: String,
    /// `None` if it failed on the replay set.
    pub held_out_eval: Option<String>,
    pub suite_content: Digest,
    pub held_out_tasks: Vec<Digest>,
    /// The edits that any of these held-out tasks had judged before. Each is a chance of a false gain.
    pub held_out_uses: usize,
    /// Tasks that override the release, and so were not run.
    pub tasks_left_out: Vec<String>,
    pub spent_usd: f64,
}

pub enum Stage<'a> {
    Mining,
    Replay(&'a Proposal),
    HeldOut,
}

pub enum Conclusion {
    NothingToPropose,
    Proposed(Proposal),
    /// An eval has runs left, or errors.
    Unfinished(Box<Report>),
    Decided {
        candidate: String,
        improvement: Box<Improvement>,
    },
}

/// Leaves the round at a step that concludes it.
macro_rules! or_conclude {
    ($step:expr) => {
        match $step {
            Continue(value) => value,
            Break(conclusion) => return Ok(conclusion),
        }
    };
}

struct Round<'a> {
    control: &'a Control,
    commission: &'a Commission,
    conduct: Conduct,
    parent: Arm,
    notes: Notes,
    /// The evals that this process has come through.
    evals_done: usize,
}

impl Control {
    /// `conduct.max_cost_usd` is for the whole round.
    pub async fn improve(
        &self,
        commission: &Commission,
        conduct: Conduct,
        announce: impl Fn(Stage),
    ) -> Result<Conclusion> {
        let Commission { parent, bounds, model, repeat, seed, .. } = commission;
        let (pinned, suite) = (self.pin(parent)?, self.suite_of(commission)?);
        let (arm, content) = (Arm::of(Some(pinned.clone())), suite.content);
        let split = self.split(suite, &arm)?;
        let adviser = model.as_ref().map(|it| self.adviser(it, &pinned, &split.replay.tasks[0]));
        let adviser = adviser.transpose()?;
        if conduct.max_cost_usd.is_some() && adviser.as_ref().is_some_and(|it| it.price.is_none()) {
            return Err(ControlError::WrongCall(
                "a limit on cost cannot be kept, since the price of the proposer is unknown. Set \
                 `price` in its [models] table"
                    .into(),
            ));
        }
        let about = json!([parent.id, content, bounds, model, repeat, seed, harness_version()]);
        let notes = Notes::open(&self.runs.home, Digest::of_json(about), conduct.fresh)?;
        let round = Round { control: self, commission, conduct, parent: arm, notes, evals_done: 0 };
        round.run(split, adviser, announce).await
    }

    fn suite_of(&self, Commission { suite, parent, .. }: &Commission) -> Result<Suite> {
        suite.as_ref().map_or_else(|| self.pinned_suite(parent), |folder| self.suite(folder))
    }

    /// The earlier rounds on any release of the name.
    async fn improvements(&self, name: &str) -> Result<Vec<Improvement>> {
        let of = |decision: Decision| match decision.ruling {
            Ruling::Improve(improvement) => Some(*improvement),
            _ => None,
        };
        Ok(self.rollout(name).await?.decisions.into_iter().filter_map(of).collect())
    }
}

impl Round<'_> {
    async fn run(
        mut self,
        split: Split,
        adviser: Option<Adviser>,
        announce: impl Fn(Stage),
    ) -> Result<Conclusion> {
        let (control, Commission { parent, by, .. }) = (self.control, self.commission);
        let earlier = control.improvements(&parent.content.name).await?;

        announce(Stage::Mining);
        let mined = or_conclude!(self.eval(&split.replay, None).await?);
        if self.notes.proposal.is_none() {
            self.propose(&mined, &earlier, adviser).await?;
        }
        let Some(proposal) = self.notes.proposal.clone() else {
            return self.notes.close().map(|()| Conclusion::NothingToPropose);
        };
        if self.commission.propose_only {
            return Ok(Conclusion::Proposed(proposal));
        }

        announce(Stage::Replay(&proposal));
        let candidate = control.edited(parent, &proposal.edit).await?;
        // The edit may fix a key that some tasks set, and must not be judged on the others alone.
        let arm = Arm::of(Some(control.pin(&candidate)?));
        for suite in [&split.replay, &split.held_out] {
            control.leave_out_overriding(&mut suite.clone(), &arm, Some(&self.parent))?;
        }
        let judge = Judge { edit: &proposal.edit, limits: &parent.content.pins.read()? };
        let replay = or_conclude!(self.eval(&split.replay, Some(&candidate)).await?);
        let (mut checks, mut held_out_eval) = (judge.on_replay(&replay), None);
        if checks.iter().all(|check| check.passed) {
            announce(Stage::HeldOut);
            let held_out = or_conclude!(self.eval(&split.held_out, Some(&candidate)).await?);
            checks.extend(judge.on_both(&replay, &held_out));
            held_out_eval = Some(held_out.eval_id);
        }
        if control.suite_of(self.commission)?.content != mined.suite_content {
            let advice = "the suite changed while it ran, so nothing is decided. Run this again";
            return Err(ControlError::Refused(advice.into()));
        }

        let held_out_tasks = split.held_out_tasks;
        let used = |it: &&Improvement| {
            it.held_out_eval.is_some()
                && it.held_out_tasks.iter().any(|it| held_out_tasks.contains(it))
        };
        let improvement = Box::new(Improvement {
            accepted: checks.iter().all(|check| check.passed),
            parent: parent.id.clone(),
            proposal,
            checks,
            repeat: mined.repeat,
            mined_eval: mined.eval_id,
            replay_eval: replay.eval_id,
            held_out_eval,
            suite_content: mined.suite_content,
            held_out_uses: earlier.iter().filter(used).count(),
            held_out_tasks,
            tasks_left_out: split.left_out,
            spent_usd: self.notes.spent_usd,
        });
        control.add_decision(&candidate, Ruling::Improve(improvement.clone()), by).await?;
        self.notes.close()?;
        Ok(Conclusion::Decided { candidate: candidate.id, improvement })
    }

    /// Of the parent alone, or of a candidate against it. A candidate runs on other seeds than
    /// those that were mined, where the parent's bad luck would pass for a gain.
    async fn eval(
        &mut self,
        suite: &Suite,
        candidate: Option<&Release>,
    ) -> Result<ControlFlow<Conclusion, Report>> {
        self.evals_done += 1;
        if let Some(id) = self.notes.evals.get(self.evals_done - 1) {
            return self.control.report(id).await.map(Continue);
        }
        let Commission { repeat, seed, .. } = *self.commission;
        let (suite, parent) = (suite.clone(), self.parent.clone());
        let mut plan = Plan { suite, candidate: parent, baseline: None, repeat, seed };
        if let Some(release) = candidate {
            let arm = Arm::of(Some(self.control.pin(release)?));
            plan.baseline = Some(std::mem::replace(&mut plan.candidate, arm));
            plan.seed = seed.wrapping_add(1);
        }
        let max_cost_usd = self.conduct.max_cost_usd.map(|cap| cap - self.notes.spent_usd);
        let report =
            self.control.eval(plan, Conduct { max_cost_usd, ..self.conduct.clone() }).await?;
        if !report.is_complete() {
            return Ok(Break(Conclusion::Unfinished(Box::new(report))));
        }
        self.notes.evals.push(report.eval_id.clone());
        self.notes.spent_usd += report.spent_usd;
        self.notes.save().map(|()| Continue(report))
    }

    async fn propose(
        &mut self,
        mined: &Report,
        earlier: &[Improvement],
        adviser: Option<Adviser>,
    ) -> Result<()> {
        let parent = &self.commission.parent;
        // More repeats may show a gain that fewer could not. Another seed alone is no new evidence.
        let was_rejected = |it: &&Improvement| {
            let is_alike = it.parent == parent.id && it.suite_content == mined.suite_content;
            !it.accepted && is_alike && it.repeat >= mined.repeat
        };
        let rejected = earlier.iter().filter(was_rejected).map(|it| it.proposal.edit.clone());
        let dossier = Dossier {
            release: Scaffold::of(parent)?,
            bounds: self.commission.bounds.clone(),
            runs: mined.all.candidate.runs,
            verified: mined.all.candidate.verified,
            failures: self.control.clusters_in(mined).await?,
            rejected_edits: rejected.collect(),
        };
        let is_spent = self.conduct.max_cost_usd.is_some_and(|cap| self.notes.spent_usd >= cap);
        let proposal = match adviser {
            None => Ok(rules::propose(&dossier)),
            Some(_) if is_spent => Err(ControlError::Refused(
                "the cost cap is reached. Give the same command with a higher --max-cost".into(),
            )),
            Some(adviser) => {
                let asked = adviser.propose(&dossier, &mut self.notes.spent_usd);
                let answer = self.conduct.cancel.run_until_cancelled(asked).await;
                answer.unwrap_or(Err(RunError::Interrupted.into())).map(Some)
            }
        };
        // What a proposer cost counts even if nothing came of it.
        self.notes.proposal = proposal.as_ref().ok().cloned().flatten();
        self.notes.save().and(proposal.map(drop))
    }
}
