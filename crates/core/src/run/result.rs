//! A run as its user sees it.

use std::path::PathBuf;
use std::time::SystemTime;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Action, State};
use crate::agent::{Note, PlanStep, Review};
use crate::event::{
    Acceptance, ActionKind, ActionOutcome, Candidate, Disagreement, Recheck, RequestKind, Status,
    StopReason, Worker, to_the_millisecond,
};
use crate::settings::Isolation;
use crate::usage::Usage;
use crate::verdict::Verification;

/// The status and outcome of a run. The command line prints this with `--json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RunResult {
    pub run_id: String,
    /// The release that it was started from.
    pub release: Option<String>,
    /// The keys that the release pins and the run has changed. With any, the run is no evidence
    /// about the release.
    #[serde(default)]
    pub release_overrides: Vec<String>,
    /// The harness that made the release, if another one started the run.
    pub release_harness: Option<String>,
    /// The eval that it is part of.
    pub eval: Option<String>,
    /// Who sent it to a service.
    pub submitter: Option<String>,
    pub status: Status,
    /// True only when the status is `Verified`.
    pub success: bool,
    pub stop_reason: Option<StopReason>,
    /// The stop reason in words.
    pub stop_message: Option<String>,
    /// What a person can do about that stop.
    pub advice: Option<String>,
    /// Whether it waits for a worker. Its status is then `Running`.
    #[serde(default)]
    pub queued: bool,
    pub goal: String,
    pub repo: PathBuf,
    #[serde(
        serialize_with = "to_the_millisecond",
        deserialize_with = "humantime_serde::deserialize"
    )]
    #[schemars(with = "String")]
    pub started_at: SystemTime,
    pub forked_from: Option<String>,
    /// Set if the run judges another run's tree again.
    pub recheck: Option<Recheck>,
    #[serde(default)]
    pub isolation: Isolation,
    /// False for `check`.
    pub has_agent: bool,
    pub attempts: u32,
    /// The agent's closing words. Nothing has verified them.
    pub summary: Option<String>,
    /// The digest of the change as it stands.
    pub tree: Option<String>,
    /// Sorted, and relative to the repository.
    pub changed_files: Vec<String>,
    /// New source files that an ignore rule keeps out of the change. At most 20 are named.
    #[serde(default)]
    pub ignored_files: Vec<String>,
    /// What is left to do.
    pub remaining: Vec<String>,
    /// The last verdict. Unless the run is verified, the tree may have changed since.
    pub final_verification: Option<Verification>,
    pub review: Option<Review>,
    pub acceptance: Option<Acceptance>,
    /// Whether `apply` has written the change as it stands.
    #[serde(default)]
    pub applied: bool,
    /// If the run was one of several candidates: all of them, the best first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<Candidate>,
    /// The tests on which the best candidates differ.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disagreements: Vec<Disagreement>,
    pub usage: Usage,
    pub waiting_on: Vec<Waiting>,
    pub plan: Vec<PlanStep>,
    pub notes: Vec<Note>,
    pub actions: Vec<ActionReport>,
}

/// An open request to a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Waiting {
    pub id: String,
    pub run_id: String,
    pub kind: RequestKind,
    pub preview: String,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub expires_at: Option<SystemTime>,
}

impl Waiting {
    /// The run and the request number in a request's id.
    #[doc(hidden)]
    pub fn parse_id(id: &str) -> Option<(&str, u32)> {
        let (run, number) = id.rsplit_once('-')?;
        Some((run, number.parse().ok()?))
    }
}

/// A risky action or a step of delivery.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ActionReport {
    pub name: String,
    /// Whether it is a step of `[deliver]`, and not a call by the model.
    pub is_delivery: bool,
    pub idempotency_key: String,
    /// `None` until it has finished.
    pub outcome: Option<ActionOutcome>,
    pub detail: String,
}

impl State {
    /// The status of an active run is `Running`: only the store knows whether it has a process.
    pub fn result(&self) -> RunResult {
        let stop = self.lifecycle.finished.as_ref().and(self.lifecycle.stop.as_ref());
        let status = match stop {
            Some(stop) if stop.reason == StopReason::NeedsReview && self.is_accepted() => {
                Status::Accepted
            }
            Some(stop) => stop.reason.status(),
            None if self.lifecycle.suspended => Status::Waiting,
            None => Status::Running,
        };
        let release = self.settings.release.as_ref();
        RunResult {
            run_id: self.id.clone(),
            release: release.map(|it| it.id.clone()),
            release_overrides: release.iter().flat_map(|it| it.overrides.clone()).collect(),
            release_harness: release.and_then(|it| it.harness.clone()),
            eval: self.settings.eval.clone(),
            submitter: self.settings.submitter.clone(),
            status,
            success: status == Status::Verified,
            stop_reason: stop.map(|stop| stop.reason),
            stop_message: stop.map(|stop| stop.message.clone()),
            advice: self.advice().map(Into::into),
            queued: false,
            goal: self.settings.goal.clone(),
            repo: self.settings.repo.clone(),
            started_at: self.lifecycle.started_at,
            forked_from: self.lifecycle.forked_from.clone(),
            recheck: self.lifecycle.recheck.clone(),
            isolation: self.settings.sandbox.isolation(self.image_id().map(Into::into)),
            has_agent: self.worker != Worker::Nobody,
            attempts: self.harness.attempts,
            summary: self.harness.summary.clone(),
            tree: self.tree().map(|tree| tree.to_string()),
            changed_files: self.files.changed.iter().cloned().collect(),
            ignored_files: self.files.ignored.clone(),
            remaining: self.lifecycle.finished.clone().unwrap_or_else(|| self.remaining()),
            final_verification: self.verification().cloned(),
            review: self.harness.review.clone(),
            acceptance: self.harness.acceptance.clone(),
            applied: self.is_applied(),
            candidates: self.landing.comparison.candidates.clone(),
            disagreements: self.landing.comparison.disagreements.clone(),
            usage: self.usage(),
            waiting_on: if stop.is_some() { Vec::new() } else { self.waiting_on() },
            plan: self.agent.plan.clone(),
            notes: self.agent.notes.clone(),
            actions: self.action_reports(),
        }
    }

    /// The image that the baseline ran in.
    pub fn image_id(&self) -> Option<&str> {
        self.harness.baseline.as_ref()?.image_id.as_deref()
    }

    pub fn usage(&self) -> Usage {
        self.spending.total.usage(self.settings.estimated_prices().next().is_some())
    }

    pub fn waiting_on(&self) -> Vec<Waiting> {
        let waiting = self.requests.open.values().map(|open| Waiting {
            id: format!("{}-{}", self.id, open.request),
            run_id: self.id.clone(),
            kind: open.kind,
            preview: open.preview.clone(),
            expires_at: open.expires_at,
        });
        waiting.collect()
    }

    fn action_reports(&self) -> Vec<ActionReport> {
        let report = |action: &Action| ActionReport {
            name: action.kind.to_string(),
            is_delivery: matches!(action.kind, ActionKind::Delivery(_)),
            idempotency_key: action.key.clone(),
            outcome: action.outcome().map(|(outcome, _)| outcome),
            detail: action.outcome().map_or_else(String::new, |(_, detail)| detail.into()),
        };
        self.actions.iter().filter(|action| !action.was_dropped()).map(report).collect()
    }
}
