//! A risky action: preview, approve, commit, then ask the real system what happened.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Effect, Event, RequestKind, Resolution, State, Subject};
use crate::agent::CallRef;
use crate::digest::Digest;
use crate::settings::{ActionSettings, Delivery};
use crate::verdict::{Verdict, Verification};

/// Commits of one action that need no person, when each was cut off and left nothing behind.
const MOST_COMMITS: u32 = 3;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ActionKind {
    /// One of the user's `[actions]`, called by the model.
    Custom(String),
    /// A step of `[deliver]`, taken by the harness after a pass.
    Delivery(Delivery),
}

impl fmt::Display for ActionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Custom(name) => f.write_str(name),
            Self::Delivery(delivery) => delivery.serialize(f),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ActionStep {
    /// Judge the tree, for an action that requires a pass.
    Verify,
    Preview,
    Commit,
    /// Ask the real system whether the effect is there, once any earlier commit has ended.
    Check,
    Compensate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub ending: CommitEnding,
    pub output: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommitEnding {
    Succeeded,
    Failed,
    /// By a crash, a time-out or a lost connection.
    CutOff,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Present,
    Absent,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ActionOutcome {
    /// The real system confirmed it.
    Done,
    Denied,
    Failed,
    /// It failed, and the compensating command ran.
    Compensated,
    /// It may or may not have happened.
    Unknown,
}

impl fmt::Display for ActionOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Stage {
    At(ActionStep),
    Asking,
    /// A person said no; the text is for the model.
    Declined(String),
    Finished(ActionOutcome, String),
}

#[derive(Clone, Debug)]
pub struct Action {
    /// From 1 within the run.
    pub number: u32,
    pub kind: ActionKind,
    pub arguments: Value,
    /// The same for every commit of this action.
    pub key: String,
    /// The last preview. During a commit it is the one that was approved.
    pub preview: String,
    tree: Option<Digest>,
    call: Option<CallRef>,
    stage: Stage,
    binding: Option<Digest>,
    /// The binding that a person approved, and who.
    approval: Option<(Digest, String)>,
    commits: u32,
    commit: Option<Commit>,
    presence: Presence,
    /// A person has asked for one more commit, should the effect be absent.
    retry_approved: bool,
}

impl Action {
    pub(super) fn new(
        state: &State,
        number: u32,
        kind: ActionKind,
        arguments: Value,
        call: Option<CallRef>,
    ) -> Self {
        let needs_pass = state.action_settings(&kind).is_some_and(|it| it.requires_verified);
        let unjudged = needs_pass && !state.tests_pass_on_tree();
        Self {
            number,
            kind,
            arguments,
            key: format!("donegate-{}-{number}", state.id),
            preview: String::new(),
            tree: state.tree(),
            call,
            stage: Stage::At(if unjudged { ActionStep::Verify } else { ActionStep::Preview }),
            binding: None,
            approval: None,
            commits: 0,
            commit: None,
            presence: Presence::Absent,
            retry_approved: false,
        }
    }

    pub(super) fn apply(&mut self, event: &Event) {
        let number = self.number;
        self.stage = match event {
            Event::ActionVerify { action, .. } | Event::ActionRetry { action }
                if *action == number =>
            {
                Stage::At(ActionStep::Preview)
            }
            Event::ActionPreview { action, preview, binding } if *action == number => {
                self.preview.clone_from(preview);
                self.binding = Some(*binding);
                return;
            }
            Event::RequestOpen(open) if open.subject == Subject::Action(number) => Stage::Asking,
            Event::ActionCommit { action, key, .. } if *action == number => {
                self.key.clone_from(key);
                self.commits += 1;
                self.presence = Presence::Unknown;
                self.retry_approved = false;
                Stage::At(ActionStep::Commit)
            }
            Event::ActionCommitEnd { action, commit } if *action == number => {
                self.commit = Some(commit.clone());
                Stage::At(ActionStep::Check)
            }
            Event::ActionCheck { action, presence, .. } if *action == number => {
                self.presence = *presence;
                return;
            }
            Event::ActionCompensate { action } if *action == number => {
                Stage::At(ActionStep::Compensate)
            }
            Event::ActionFinish { action, outcome, detail } if *action == number => {
                Stage::Finished(*outcome, detail.clone())
            }
            _ => return,
        };
    }

    pub(super) fn resolve(&mut self, asked: RequestKind, resolution: &Resolution) {
        self.stage = match resolution {
            Resolution::Approved { .. } if asked == RequestKind::ActionTrouble => {
                self.retry_approved = true;
                Stage::At(ActionStep::Check)
            }
            // The preview runs again, so that the approval covers only what it showed.
            Resolution::Approved { by } => {
                self.approval = self.binding.map(|binding| (binding, by.clone()));
                Stage::At(ActionStep::Preview)
            }
            _ => Stage::Declined(resolution.denial().unwrap_or_default()),
        };
    }

    pub(super) fn effect(&self) -> Option<Effect> {
        match self.stage {
            Stage::At(step) => Some(Effect::Action { action: self.number, step }),
            _ => None,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.outcome().is_none()
    }

    /// Between a commit and the knowledge of what it did. No stop interrupts that.
    pub(super) fn is_in_doubt(&self) -> bool {
        matches!(self.stage, Stage::At(step) if step >= ActionStep::Commit)
    }

    pub(super) fn outcome(&self) -> Option<(ActionOutcome, &str)> {
        match &self.stage {
            Stage::Finished(outcome, detail) => Some((*outcome, detail)),
            _ => None,
        }
    }

    /// What a person should know of this action when the run ends.
    pub(super) fn loose_end(&self) -> Option<String> {
        let Self { kind, key, .. } = self;
        match (self.presence, self.outcome()) {
            (Presence::Present, _) => None,
            (Presence::Unknown, _) => {
                Some(format!("Find out whether `{kind}` happened. Its idempotency key is {key}."))
            }
            (_, Some((outcome, _))) if self.call.is_none() || self.commits > 0 => {
                Some(format!("`{kind}` did not happen: {outcome}."))
            }
            (_, None) => Some(format!("`{kind}` has not happened.")),
            _ => None,
        }
    }

    pub(super) fn next(&self) -> Option<Vec<Event>> {
        let Stage::Declined(denial) = &self.stage else { return None };
        Some(match self.presence {
            Presence::Unknown => self.finish(ActionOutcome::Unknown, denial),
            _ if self.commits > 0 => self.finish(ActionOutcome::Failed, denial),
            _ => self.finish(ActionOutcome::Denied, denial),
        })
    }

    /// Ends an action that a stop finds before its commit.
    pub(super) fn call_off(&self) -> Option<Vec<Event>> {
        (self.is_open() && !self.is_in_doubt())
            .then(|| self.finish(ActionOutcome::Failed, "The run stopped first."))
    }

    pub(super) fn recover(&self) -> Option<Event> {
        let commit = Commit { ending: CommitEnding::CutOff, output: "The harness stopped.".into() };
        (self.stage == Stage::At(ActionStep::Commit))
            .then_some(Event::ActionCommitEnd { action: self.number, commit })
    }

    pub(super) fn verified(&self, tree: Digest, verification: &Verification) -> Vec<Event> {
        if verification.verdict == Verdict::Pass {
            return vec![Event::ActionVerify { action: self.number, tree }];
        }
        let detail = format!("It needs a tree that passes.\n{}", verification.feedback());
        self.finish(ActionOutcome::Failed, &detail)
    }

    pub(super) fn previewed(&self, state: &State, preview: Result<String, String>) -> Vec<Event> {
        let preview = match preview {
            Ok(preview) => preview,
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
        vec![Event::ActionPreview { action: *action, preview, binding }, then]
    }

    pub(super) fn checked(&self, state: &State, presence: Presence, detail: String) -> Vec<Event> {
        let action = self.number;
        let settings = state.action_settings(&self.kind);
        let cut_off = self.commit.as_ref().is_some_and(|it| it.ending == CommitEnding::CutOff);
        let repeatable = settings.is_none_or(|it| it.idempotent) && self.commits < MOST_COMMITS;
        let output = self.commit.as_ref().map_or("", |commit| &commit.output);
        let account = [output.trim(), detail.trim()].join("\n").trim().to_owned();
        let then = match presence {
            Presence::Present => self.finish(ActionOutcome::Done, &account),
            Presence::Unknown => self.trouble(state, "Whether it happened is unknown.", &account),
            Presence::Absent if self.retry_approved || (cut_off && repeatable) => {
                vec![Event::ActionRetry { action }]
            }
            Presence::Absent if !cut_off && settings.is_some_and(|it| it.compensate.is_some()) => {
                vec![Event::ActionCompensate { action }]
            }
            Presence::Absent => self.trouble(state, "Its effect is not there.", &account),
        };
        [Event::ActionCheck { action, presence, detail }].into_iter().chain(then).collect()
    }

    pub(super) fn compensated(&self, state: &State, outcome: Result<String, String>) -> Vec<Event> {
        let failure = self.commit.as_ref().map_or("", |commit| &commit.output);
        match outcome {
            Ok(output) => self.finish(ActionOutcome::Compensated, &format!("{failure}\n{output}")),
            Err(cause) => self.trouble(state, "It failed, and so did its compensation.", &cause),
        }
    }

    fn trouble(&self, state: &State, summary: &str, account: &str) -> Vec<Event> {
        let Self { kind, key, .. } = self;
        let preview = format!(
            "Action: {kind}\nIdempotency key: {key}\n{summary}\n{account}\n\
             Approve to look again and commit if it is absent. Deny to leave it as it is."
        );
        vec![state.ask(Subject::Action(self.number), RequestKind::ActionTrouble, preview)]
    }

    fn finish(&self, outcome: ActionOutcome, detail: &str) -> Vec<Event> {
        let finish = Event::ActionFinish { action: self.number, outcome, detail: detail.into() };
        let result = self.call.map(|call| {
            call.result(format!("Outcome: {outcome}.\n{detail}"), outcome != ActionOutcome::Done)
        });
        [finish].into_iter().chain(result).collect()
    }
}

impl State {
    pub fn action(&self, number: u32) -> Option<&Action> {
        self.actions.iter().find(|action| action.number == number)
    }

    /// Whether an action will give this call its result.
    pub(crate) fn acts_for(&self, call: CallRef) -> bool {
        self.actions.iter().any(|action| action.is_open() && action.call == Some(call))
    }

    pub(super) fn for_action(
        &self,
        number: u32,
        f: impl FnOnce(&Action) -> Vec<Event>,
    ) -> Vec<Event> {
        self.action(number).map(f).unwrap_or_default()
    }

    pub(crate) fn start_action(
        &self,
        kind: ActionKind,
        arguments: Value,
        call: Option<CallRef>,
    ) -> Event {
        let action = self.actions.last().map_or(1, |last| last.number + 1);
        Event::ActionStart { action, kind, arguments, call }
    }

    /// The next step of delivering the verified tree. One that fails ends the delivery.
    pub(super) fn next_delivery(&self) -> Option<Event> {
        for delivery in self.settings.deliver.steps() {
            let kind = ActionKind::Delivery(delivery);
            match self.actions.iter().rfind(|it| it.kind == kind && it.tree == self.tree()) {
                None => return Some(self.start_action(kind, json!({}), None)),
                Some(earlier) if earlier.presence == Presence::Present => {}
                Some(_) => break,
            }
        }
        None
    }

    fn action_settings(&self, kind: &ActionKind) -> Option<&ActionSettings> {
        match kind {
            ActionKind::Custom(name) => self.settings.actions.get(name),
            ActionKind::Delivery(_) => None,
        }
    }

    fn rule_approves(&self, kind: &ActionKind, arguments: &Value) -> bool {
        // Outside text may have chosen the arguments, or the content that is delivered.
        !self.read_outside_text
            && match kind {
                ActionKind::Delivery(step) => self.settings.deliver.auto_approve.contains(step),
                ActionKind::Custom(name) => {
                    !self.is_set_to_ask(name)
                        && self.action_settings(kind).is_some_and(|it| it.approves(arguments))
                }
            }
    }
}
