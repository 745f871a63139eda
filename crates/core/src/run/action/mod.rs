//! A risky action: preview, approve, commit, then ask the real system what happened.

mod decide;
mod delivery;

use std::sync::Arc;
use std::time::SystemTime;

use serde_json::Value;

use super::{Effect, State};
use crate::agent::CallRef;
use crate::digest::Digest;
use crate::event::{
    ActionKind, ActionOutcome, Commit, CommitEnding, Event, Presence, RequestKind, Resolution,
    Subject,
};
use crate::settings::{ActionSettings, Settings};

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

#[derive(Clone, Debug, PartialEq)]
enum ActionState {
    At(ActionStep),
    Asking,
    /// A crash cut the compensation off, and only a person can say what it has left.
    HalfCompensated,
    /// A person denied it. The text is for the model.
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
    pub started_at: SystemTime,
    /// The git commits that a delivery has tried to write, the latest last.
    pub git_commits: Vec<String>,
    previewed_git_commit: Option<String>,
    /// The run's tree and settings when the action started.
    tree: Option<Digest>,
    settings: Arc<Settings>,
    /// The tree that was verified for this action's `requires_verified`.
    passed: Option<Digest>,
    call: Option<CallRef>,
    stage: ActionState,
    binding: Option<Digest>,
    /// The preview digest (`binding`) that a person approved, and their name.
    approval: Option<(Digest, String)>,
    commits: u32,
    commit: Option<Commit>,
    presence: Presence,
    /// Another process has resumed the run since the last commit began.
    resumed: bool,
    /// A person has asked for one more commit, should the effect be absent.
    retry_approved: bool,
    /// A failure or an unknown outcome was escalated to a person.
    escalated: bool,
    /// For a person: what went wrong, if anything, and then why it was left.
    account: String,
    /// A person has since asked for this delivery again, or for more work.
    superseded: bool,
}

impl Action {
    pub(super) fn new(
        state: &State,
        number: u32,
        kind: ActionKind,
        arguments: Value,
        call: Option<CallRef>,
    ) -> Self {
        Self {
            number,
            kind,
            arguments,
            key: format!("donegate-{}-{number}", state.id),
            preview: String::new(),
            started_at: state.clock,
            git_commits: Vec::new(),
            previewed_git_commit: None,
            tree: state.tree(),
            settings: state.settings.clone(),
            passed: None,
            call,
            stage: ActionState::At(ActionStep::Preview),
            binding: None,
            approval: None,
            commits: 0,
            commit: None,
            presence: Presence::Absent,
            resumed: false,
            retry_approved: false,
            escalated: false,
            account: String::new(),
            superseded: false,
        }
    }

    pub(super) fn apply(&mut self, event: &Event) {
        let number = self.number;
        self.resumed |= matches!(event, Event::Resume);
        self.stage = match event {
            Event::Resume if self.stage == ActionState::At(ActionStep::Compensate) => {
                ActionState::HalfCompensated
            }
            Event::Deliver | Event::Message { .. } => {
                self.superseded |= self.call.is_none() && !matches!(self.stage, ActionState::At(_));
                return;
            }
            // The change may keep its digest on the new base, and is yet to be delivered there.
            Event::Rebase { .. } => {
                self.tree = None;
                self.superseded |= self.call.is_none();
                return;
            }
            Event::ActionVerify { action, tree } if *action == number => {
                self.passed = Some(*tree);
                return;
            }
            Event::ActionRetry { action } if *action == number => {
                ActionState::At(ActionStep::Preview)
            }
            Event::ActionPreview { action, preview, binding, git_commit } if *action == number => {
                self.previewed_git_commit.clone_from(git_commit);
                self.preview.clone_from(preview);
                self.binding = Some(*binding);
                return;
            }
            Event::RequestOpen(open) if open.subject == Subject::Action(number) => {
                self.escalated = open.kind == RequestKind::ActionTrouble;
                self.account = decide::trouble_in(open).unwrap_or_default().into();
                ActionState::Asking
            }
            Event::ActionCommit { action, key, .. } if *action == number => {
                self.key.clone_from(key);
                self.commits += 1;
                self.git_commits.extend(self.previewed_git_commit.clone());
                self.presence = Presence::Unknown;
                (self.resumed, self.retry_approved) = (false, false);
                ActionState::At(ActionStep::Commit)
            }
            Event::ActionCommitEnd { action, commit } if *action == number => {
                self.commit = Some(commit.clone());
                ActionState::At(ActionStep::Check)
            }
            Event::ActionCheck { action, presence, .. } if *action == number => {
                self.presence = *presence;
                return;
            }
            Event::ActionCompensate { action } if *action == number => {
                ActionState::At(ActionStep::Compensate)
            }
            Event::ActionFinish { action, outcome, detail } if *action == number => {
                ActionState::Finished(*outcome, detail.clone())
            }
            _ => return,
        };
    }

    pub(super) fn resolve(&mut self, asked: RequestKind, resolution: &Resolution) {
        self.account.extend(resolution.refusal());
        self.stage = match resolution {
            Resolution::Approved { .. } if asked == RequestKind::ActionTrouble => {
                self.retry_approved = true;
                ActionState::At(if self.commits > 0 {
                    ActionStep::Check
                } else {
                    ActionStep::Preview
                })
            }
            // The preview runs again, so that the approval covers only what it showed.
            Resolution::Approved { by } => {
                self.approval = self.binding.map(|binding| (binding, by.clone()));
                ActionState::At(ActionStep::Preview)
            }
            _ => ActionState::Declined(resolution.denial().unwrap_or_default()),
        };
    }

    pub(super) fn effect(&self, state: &State) -> Option<Effect> {
        let ActionState::At(step) = self.stage else { return None };
        // Checked before every preview, since a background job can change the tree during a wait.
        let needs_pass = state.action_settings(&self.kind).is_some_and(|it| it.requires_verified);
        let unjudged = needs_pass && self.passed != state.tree() && !state.tests_pass_on_tree();
        let step = if step == ActionStep::Preview && unjudged { ActionStep::Verify } else { step };
        Some(Effect::Action { action: self.number, step })
    }

    fn delivers_to(&self, other: &Settings) -> bool {
        let (own, other) = (&self.settings.deliver, &other.deliver);
        (&own.remote, &own.branch) == (&other.remote, &other.branch)
    }

    pub(super) fn is_open(&self) -> bool {
        self.outcome().is_none()
    }

    /// Whether a commit has begun and its outcome is not yet known. A stop waits for that outcome.
    pub(super) fn is_in_doubt(&self) -> bool {
        matches!(self.stage, ActionState::At(step) if step >= ActionStep::Commit)
    }

    /// Whether the last preview was of this git commit.
    pub fn has_previewed(&self, git_commit: &str) -> bool {
        self.previewed_git_commit.as_deref() == Some(git_commit)
    }

    /// Whether an earlier process began a commit whose end nobody has seen.
    pub fn is_orphaned(&self) -> bool {
        let cut_off = self.commit.as_ref().is_some_and(|it| it.ending == CommitEnding::CutOff);
        self.resumed && cut_off && self.presence == Presence::Unknown
    }

    pub(super) fn outcome(&self) -> Option<(ActionOutcome, &str)> {
        match &self.stage {
            ActionState::Finished(outcome, detail) => Some((*outcome, detail)),
            _ => None,
        }
    }

    /// Whether the action was superseded before any commit.
    pub(super) fn was_dropped(&self) -> bool {
        self.superseded && self.commits == 0
    }

    /// What a person should know of this action when the run ends.
    pub(super) fn remaining_work(&self, state: &State) -> Option<String> {
        let Self { kind, key, .. } = self;
        let is_later = |other: &Self| {
            let settles_it =
                self.presence != Presence::Unknown || self.delivers_to(&other.settings);
            other.number > self.number && other.kind == *kind && settles_it
        };
        match (self.presence, self.outcome()) {
            (Presence::Present, _) => None,
            _ if self.call.is_none() && state.actions.iter().any(is_later) => None,
            (Presence::Absent, _) if self.superseded => None,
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
}

impl State {
    pub fn action(&self, number: u32) -> Option<&Action> {
        self.actions.iter().find(|action| action.number == number)
    }

    /// Whether an action will give this call its result.
    pub(crate) fn acts_for(&self, call: CallRef) -> bool {
        self.actions.iter().any(|action| action.is_open() && action.call == Some(call))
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

    fn action_settings(&self, kind: &ActionKind) -> Option<&ActionSettings> {
        match kind {
            ActionKind::Custom(name) => self.settings.actions.get(name),
            ActionKind::Delivery(_) => None,
        }
    }
}
