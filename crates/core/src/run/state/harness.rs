//! The state of the harness loop: its phase, attempts and verdicts.

use std::sync::Arc;

use crate::agent::{Purpose, Review, Role, ThreadId};
use crate::digest::Digest;
use crate::event::{Acceptance, Event, StopReason, Worker};
use crate::settings::Settings;
use crate::text::clip;
use crate::verdict::{Baseline, Verdict, Verification};

const MAX_SUMMARY_BYTES: usize = 4000;

/// Where the harness loop is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    #[default]
    Capturing,
    Baselining,
    Surveying,
    /// The next attempt can start.
    Ready,
    Working,
    /// The agent has asked for a verdict.
    Claimed,
    Verifying,
    Diffing,
    Reviewing,
    Judged,
}

#[derive(Clone, Debug, Default)]
pub struct HarnessState {
    pub(crate) phase: Phase,
    pub baseline: Option<Arc<Baseline>>,
    pub(crate) attempts: u32,
    /// Earlier attempts that did not pass. A follow-up on a pass is not a retry.
    pub(crate) failed_attempts: u32,
    /// Whether the agent's last claim was a `finish`, or an exit with 0.
    pub claims_success: bool,
    /// The status with which a command agent last exited.
    pub(crate) exit_code: Option<i32>,
    /// The agent's last line of output, if it exited as a shell does for a missing program.
    pub(crate) missing_program: Option<String>,
    /// What policy refused or undid when the last attempt ended.
    pub(crate) undone: Vec<String>,
    /// The last verdict, and the tree that it is about.
    pub(crate) verification: Option<(Digest, Verification)>,
    pub(crate) review: Option<Review>,
    /// Whether an attempt has begun with review items as its feedback.
    pub(crate) heard_of_review: bool,
    pub(crate) acceptance: Option<Acceptance>,
    /// The agent's closing words, which are not evidence.
    pub(crate) summary: Option<String>,
    /// Verdicts in a row that found the targets passing without the change.
    pub(crate) verdicts_without_targets: u32,
    /// What people have told the agent, and whether it has yet to see the last message.
    pub(crate) messages: Vec<String>,
    pub(crate) message_unread: bool,
}

impl HarnessState {
    pub(super) fn apply(&mut self, event: &Event, worker: Worker, settings: &Settings) {
        match event {
            Event::Base { .. } => self.phase = Phase::Baselining,
            Event::Baseline { baseline, .. } => {
                self.baseline = Some(Arc::new((**baseline).clone()));
                self.phase =
                    if worker == Worker::BuiltIn { Phase::Surveying } else { Phase::Ready };
            }
            Event::Survey(_) => self.phase = Phase::Ready,
            Event::AttemptStart { attempt } => {
                if let Some((_, last)) = &self.verification {
                    self.failed_attempts += u32::from(last.is_refusal());
                    self.heard_of_review |= last.verdict == Verdict::Review && !self.message_unread;
                }
                (self.attempts, self.message_unread) = (*attempt, false);
                self.phase =
                    if worker == Worker::Nobody { Phase::Verifying } else { Phase::Working };
            }
            Event::Message { text, .. } => {
                self.messages.push(text.clone());
                (self.message_unread, self.verdicts_without_targets) = (true, 0);
                (self.heard_of_review, self.acceptance) = (false, None);
            }
            Event::Stop(stop) if stop.reason == StopReason::NeedsReview => {
                (self.phase, self.heard_of_review) = (Phase::Judged, true);
            }
            Event::Accept(acceptance) => self.acceptance = Some(acceptance.clone()),
            Event::Recheck(recheck) => self.summary.clone_from(&recheck.summary),
            Event::ModelCall(call) if call.thread == ThreadId::MAIN => {
                self.message_unread &= call.purpose != Purpose::Work;
            }
            Event::Claim { summary, exit_code } => {
                self.claims_success = exit_code.unwrap_or(0) == 0;
                self.exit_code = *exit_code;
                let line = summary.trim_end().lines().next_back();
                let is_missing = matches!(exit_code, Some(126 | 127));
                self.missing_program = line.filter(|_| is_missing).map(Into::into);
                if !summary.trim().is_empty() {
                    self.summary = Some(clip(summary.trim(), MAX_SUMMARY_BYTES));
                }
                self.undone.clear();
                self.phase = Phase::Claimed;
            }
            Event::Refusal { call: None, reason } => self.undone.push(reason.clone()),
            Event::Verification { tree, verification } => {
                let review = !verification.is_refusal() && settings.reviewer().is_some();
                self.phase = if review { Phase::Diffing } else { Phase::Judged };
                let lost = verification.has_lost_its_targets();
                self.verdicts_without_targets =
                    if lost { self.verdicts_without_targets + 1 } else { 0 };
                self.verification = Some((*tree, (**verification).clone()));
                (self.review, self.acceptance) = (None, None);
            }
            Event::ThreadStart { role: Role::Reviewer, .. } => self.phase = Phase::Reviewing,
            Event::Review(review) => {
                self.verification.iter_mut().for_each(|(_, it)| review.apply_to(it));
                (self.review, self.phase) = (Some(review.clone()), Phase::Judged);
            }
            _ => {}
        }
    }
}
