//! What follows from each step of an action.

use serde_json::{Value, json};

use super::{Action, ActionState, ActionStep};
use crate::digest::Digest;
use crate::event::{
    ActionKind, ActionOutcome, Commit, CommitEnding, Event, OpenRequest, Presence, Preview,
    RequestKind, Subject,
};
use crate::run::State;
use crate::settings::Decision;
use crate::verdict::{Verdict, Verification};

/// How often an action is committed without asking a person, if each commit was cut off and had no
/// effect.
const MAX_COMMITS: u32 = 3;
const HOW_TO_DECIDE: &str =
    "Approve to look again, and to try again if it is absent. Deny to leave it as it is.";

/// What went wrong, without the lines that `escalate` puts around it.
pub(super) fn trouble_in(request: &OpenRequest) -> Option<&str> {
    let preview = request.preview.strip_suffix(HOW_TO_DECIDE)?;
    preview.splitn(3, '\n').nth(2).filter(|_| request.kind == RequestKind::ActionTrouble)
}

impl Action {
    pub(in crate::run) fn next(&self, state: &State) -> Option<Vec<Event>> {
        if self.stage == ActionState::HalfCompensated {
            return Some(self.escalate(state, "It failed, and its compensation was cut off.", ""));
        }
        if let (ActionKind::Delivery(step), ActionState::At(ActionStep::Preview)) =
            (&self.kind, &self.stage)
            && !state.settings.deliver.steps().contains(step)
        {
            return Some(self.finish(ActionOutcome::Denied, "It is no longer in `deliver.to`."));
        }
        let ActionState::Declined(denial) = &self.stage else { return None };
        let outcome = match self.presence {
            Presence::Unknown => ActionOutcome::Unknown,
            _ if self.commits > 0 || self.escalated => ActionOutcome::Failed,
            _ => ActionOutcome::Denied,
        };
        Some(self.finish_and_tell(outcome, &self.account, denial))
    }

    /// Ends an action that has not reached its commit when the run stops.
    pub(in crate::run) fn cancel(&self) -> Option<Vec<Event>> {
        (self.is_open() && !self.is_in_doubt())
            .then(|| self.finish(ActionOutcome::Failed, "The run stopped first."))
    }

    pub(in crate::run) fn recover(&self) -> Option<Event> {
        let commit = Commit { ending: CommitEnding::CutOff, output: "The harness stopped.".into() };
        (self.stage == ActionState::At(ActionStep::Commit))
            .then_some(Event::ActionCommitEnd { action: self.number, commit })
    }

    pub(in crate::run) fn verified(&self, tree: Digest, verification: &Verification) -> Vec<Event> {
        if verification.verdict == Verdict::Pass {
            return vec![Event::ActionVerify { action: self.number, tree }];
        }
        let [detail, told] =
            [verification.remaining().join("\n"), verification.feedback().to_string()]
                .map(|why| format!("It needs a tree that passes.\n{why}"));
        self.finish_and_tell(ActionOutcome::Failed, &detail, &told)
    }

    pub(in crate::run) fn previewed(
        &self,
        state: &State,
        preview: Result<Preview, String>,
    ) -> Vec<Event> {
        let Preview { text: preview, git_commit, merge } = match preview {
            Ok(preview) => preview,
            // A delivery has no model to tell, so its failure would otherwise go unseen.
            Err(cause) if self.call.is_none() => {
                return self.escalate(state, "It cannot start.", &cause);
            }
            Err(cause) => return self.finish(ActionOutcome::Failed, &cause),
        };
        let Self { number: action, kind, arguments, .. } = self;
        let definition = state.action_settings(kind);
        let binding = Digest::of_json(json!([kind, definition, arguments, preview, state.tree()]));
        let person = self.approval.as_ref().filter(|(approved, _)| *approved == binding);
        let rule = state.rule_approves(kind, arguments).then(|| "a rule".to_owned());
        let then = match person.map(|(_, by)| by.clone()).or(rule) {
            Some(approver) => {
                Event::ActionCommit { action: *action, key: self.key.clone(), approver }
            }
            None => {
                let mut shown = format!("Action: {kind}\n");
                if arguments.as_object().is_some_and(|given| !given.is_empty()) {
                    shown += &format!("Arguments: {arguments}\n");
                }
                if self.approval.is_some() {
                    shown += "This has changed since it was approved.\n";
                }
                state.ask(Subject::Action(*action), RequestKind::Action, shown + &preview)
            }
        };
        let previewed = Event::ActionPreview { action: *action, preview, binding, git_commit };
        merge.map(Event::MergeVerification).into_iter().chain([previewed, then]).collect()
    }

    pub(in crate::run) fn checked(
        &self,
        state: &State,
        presence: Presence,
        detail: String,
    ) -> Vec<Event> {
        let action = self.number;
        let settings = state.action_settings(&self.kind);
        let cut_off = self.commit.as_ref().is_some_and(|it| it.ending == CommitEnding::CutOff);
        let repeatable = settings.is_none_or(|it| it.idempotent) && self.commits < MAX_COMMITS;
        let output = self.commit.as_ref().map_or("", |commit| &commit.output);
        let report = [output.trim(), detail.trim()].join("\n").trim().to_owned();
        let then = match presence {
            Presence::Present => self.finish(ActionOutcome::Done, &report),
            Presence::Unknown => self.escalate(state, "Whether it happened is unknown.", &report),
            Presence::Absent if self.retry_approved || (cut_off && repeatable) => {
                vec![Event::ActionRetry { action }]
            }
            Presence::Absent if !cut_off && settings.is_some_and(|it| it.compensate.is_some()) => {
                vec![Event::ActionCompensate { action }]
            }
            Presence::Absent => self.escalate(state, "Its effect is not there.", &report),
        };
        [Event::ActionCheck { action, presence, detail }].into_iter().chain(then).collect()
    }

    pub(in crate::run) fn compensated(
        &self,
        state: &State,
        outcome: Result<String, String>,
    ) -> Vec<Event> {
        let failure = self.commit.as_ref().map_or("", |commit| &commit.output);
        match outcome {
            Ok(output) => self.finish(ActionOutcome::Compensated, &format!("{failure}\n{output}")),
            Err(cause) => self.escalate(state, "It failed, and so did its compensation.", &cause),
        }
    }

    fn escalate(&self, state: &State, summary: &str, report: &str) -> Vec<Event> {
        let Self { kind, key, .. } = self;
        let told = format!("{summary}\n{report}");
        let preview =
            format!("Action: {kind}\nIdempotency key: {key}\n{}\n{HOW_TO_DECIDE}", told.trim_end());
        vec![state.ask(Subject::Action(self.number), RequestKind::ActionTrouble, preview)]
    }

    fn finish(&self, outcome: ActionOutcome, detail: &str) -> Vec<Event> {
        self.finish_and_tell(outcome, detail, detail)
    }

    /// `detail` is for a person, and `told` for the model that called the action.
    fn finish_and_tell(&self, outcome: ActionOutcome, detail: &str, told: &str) -> Vec<Event> {
        let finish = Event::ActionFinish { action: self.number, outcome, detail: detail.into() };
        let result = self.call.map(|call| {
            call.result(format!("Outcome: {outcome}.\n{told}"), outcome != ActionOutcome::Done)
        });
        [finish].into_iter().chain(result).collect()
    }
}

impl State {
    fn rule_approves(&self, kind: &ActionKind, arguments: &Value) -> bool {
        // Outside text may have chosen the arguments, or the content that is delivered.
        !self.read_outside_text
            && match kind {
                ActionKind::Delivery(step) => self.settings.deliver.auto_approve.contains(step),
                ActionKind::Custom(name) => {
                    // A new call has a new key, so it could repeat what may have happened.
                    let in_doubt =
                        |it: &Action| it.kind == *kind && it.presence == Presence::Unknown;
                    self.decision_for(name) != Some(Decision::Ask)
                        && !self.actions.iter().any(in_doubt)
                        && self.action_settings(kind).is_some_and(|it| it.approves(arguments))
                }
            }
    }
}
