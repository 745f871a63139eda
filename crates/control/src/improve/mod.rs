//! One round of improvement: mine failures, propose one edit, validate it, accept or reject.
//!
//! Nothing here changes what serves. An accepted edit is a release that has yet to pass its gate.

mod bounds;
mod context;
mod judge;
mod model;
mod progress;
mod rules;
mod split;
mod tunables;

use std::ops::ControlFlow::{self, Break, Continue};
use std::path::PathBuf;

use donegate_core::digest::Digest;
use donegate_runtime::runs::{RunError, harness_version};
use serde_json::json;

use crate::decision::{Decision, Ruling};
pub use crate::decision::{Edit, Improvement, Parameter, Proposal};
use crate::eval::{Arm, EvalOptions, Plan, Report};
use crate::release::Release;
use crate::suite::Suite;
use crate::{Control, ControlError, Result};
pub use bounds::{Allowance, Bounds};
use context::ProposalContext;
use judge::Judge;
use model::ModelProposer;
use progress::SavedProgress;
use split::Split;
use tunables::Tunables;

pub struct ImproveRequest {
    pub parent: Release,
    /// The parent's `gate.suite` unless set.
    pub suite: Option<PathBuf>,
    pub bounds: Bounds,
    /// The model that proposes. Without one, rules do.
    pub model: Option<String>,
    /// At least 2, since a gain must recur.
    pub repeat: u32,
    pub seed: u64,
    /// Stop at the proposal. The same request without this flag validates it.
    pub propose_only: bool,
    pub by: String,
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
    request: &'a ImproveRequest,
    options: EvalOptions,
    parent: Arm,
    proposer: Option<ModelProposer>,
    progress: SavedProgress,
    /// How many of the round's evals this process has reached.
    evals_done: usize,
}

impl Control {
    /// `options.max_cost_usd` is for the whole round.
    pub async fn improve(
        &self,
        request: &ImproveRequest,
        options: EvalOptions,
        announce: impl Fn(Stage),
    ) -> Result<Conclusion> {
        let ImproveRequest { parent, bounds, model, repeat, seed, .. } = request;
        let (pinned, suite) = (self.pin(parent)?, self.suite_of(request)?);
        let (arm, content) = (Arm::of(Some(pinned.clone())), suite.content);
        let split = self.split(suite, &arm)?;
        let proposer = model.as_ref().map(|it| self.proposer(it, &pinned, &split.replay.tasks[0]));
        let proposer = proposer.transpose()?;
        if options.max_cost_usd.is_some() && proposer.as_ref().is_some_and(|it| it.price.is_none())
        {
            let cause = "a limit on cost cannot be kept, since the price of the proposer is unknown. Set \
                 `price` in its [models] table";
            return Err(ControlError::WrongCall(cause.into()));
        }
        let about = json!([parent.id, content, bounds, model, repeat, seed, harness_version()]);
        let progress = SavedProgress::open(&self.runs.home, Digest::of_json(about), options.fresh)?;
        let round = Round {
            control: self,
            request,
            options,
            parent: arm,
            proposer,
            progress,
            evals_done: 0,
        };
        round.run(split, announce).await
    }

    fn suite_of(&self, ImproveRequest { suite, parent, .. }: &ImproveRequest) -> Result<Suite> {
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
    async fn run(mut self, split: Split, announce: impl Fn(Stage)) -> Result<Conclusion> {
        let (control, ImproveRequest { parent, by, .. }) = (self.control, self.request);
        let earlier = control.improvements(&parent.content.name).await?;

        announce(Stage::Mining);
        let mined = or_conclude!(self.eval(&split.replay, None).await?);
        if self.progress.proposal.is_none() {
            self.propose(&mined, &earlier).await?;
        }
        let Some(proposal) = self.progress.proposal.clone() else {
            return self.progress.close().map(|()| Conclusion::NothingToPropose);
        };
        if self.request.propose_only {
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
        if control.suite_of(self.request)?.content != mined.suite_content {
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
            spent_usd: self.progress.spent_usd,
        });
        let ruling = Ruling::Improve(improvement.clone());
        control.add_decision(&candidate.content.name, &candidate.id, ruling, by).await?;
        self.progress.close()?;
        Ok(Conclusion::Decided { candidate: candidate.id, improvement })
    }

    /// Evaluates the parent alone, or a candidate against it. A candidate runs on new seeds, since
    /// on the mined ones the parent's bad luck would look like a gain.
    async fn eval(
        &mut self,
        suite: &Suite,
        candidate: Option<&Release>,
    ) -> Result<ControlFlow<Conclusion, Report>> {
        self.evals_done += 1;
        if let Some(id) = self.progress.evals.get(self.evals_done - 1) {
            return self.control.report(id).await.map(Continue);
        }
        let ImproveRequest { repeat, seed, .. } = *self.request;
        let (suite, parent) = (suite.clone(), self.parent.clone());
        let mut plan = Plan { suite, candidate: parent, baseline: None, repeat, seed };
        if let Some(release) = candidate {
            let arm = Arm::of(Some(self.control.pin(release)?));
            plan.baseline = Some(std::mem::replace(&mut plan.candidate, arm));
            plan.seed = seed.wrapping_add(1);
        }
        let max_cost_usd = self.options.max_cost_usd.map(|cap| cap - self.progress.spent_usd);
        let report =
            self.control.eval(plan, EvalOptions { max_cost_usd, ..self.options.clone() }).await?;
        if !report.is_complete() {
            return Ok(Break(Conclusion::Unfinished(Box::new(report))));
        }
        self.progress.evals.push(report.eval_id.clone());
        self.progress.spent_usd += report.spent_usd;
        self.progress.save().map(|()| Continue(report))
    }

    async fn propose(&mut self, mined: &Report, earlier: &[Improvement]) -> Result<()> {
        let parent = &self.request.parent;
        // More repeats may show a gain that fewer could not. Another seed alone is no new evidence.
        let was_rejected = |it: &&Improvement| {
            let is_alike = it.parent == parent.id && it.suite_content == mined.suite_content;
            !it.accepted && is_alike && it.repeat >= mined.repeat
        };
        let rejected = earlier.iter().filter(was_rejected).map(|it| it.proposal.edit.clone());
        let context = ProposalContext {
            release: Tunables::of(parent)?,
            bounds: self.request.bounds.clone(),
            runs: mined.all.candidate.runs,
            verified: mined.all.candidate.verified,
            failures: self.control.clusters_in(mined).await?,
            rejected_edits: rejected.collect(),
        };
        let is_spent = self.options.max_cost_usd.is_some_and(|cap| self.progress.spent_usd >= cap);
        let proposal = match &self.proposer {
            None => Ok(rules::propose(&context)),
            Some(_) if is_spent => Err(ControlError::Refused(
                "the cost cap is reached. Give the same command with a higher --max-cost".into(),
            )),
            Some(proposer) => {
                let asked = proposer.propose(&context, &mut self.progress.spent_usd);
                let answer = self.options.cancel.run_until_cancelled(asked).await;
                answer.unwrap_or(Err(RunError::Interrupted.into())).map(Some)
            }
        };
        // What a proposer cost counts even if nothing came of it.
        self.progress.proposal = proposal.as_ref().ok().cloned().flatten();
        self.progress.save().and(proposal.map(drop))
    }
}
