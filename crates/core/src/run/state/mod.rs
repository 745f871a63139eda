//! All that is known of a run, folded from its log.

mod apply;
mod files;
mod harness;
mod landing;
mod lifecycle;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use smart_default::SmartDefault;

use super::Action;
use super::egress::Connections;
use super::gateway::GatewayCalls;
use super::request::Requests;
use crate::digest::Digest;
use crate::event::{StopReason, Worker};
use crate::settings::{Settings, VerifySettings};
use crate::thread::AgentState;
use crate::usage::Spending;
use crate::verdict::{Verdict, Verification};
use files::Files;
use harness::HarnessState;
pub(crate) use harness::Phase;
use landing::Landing;
pub use landing::SoundTree;
use lifecycle::Lifecycle;

/// Only `apply` changes a state. Each part folds the events that concern it.
#[derive(Clone, Debug, SmartDefault)]
pub struct State {
    pub id: String,
    /// The sequence number of the last record.
    pub seq: u64,
    /// The time of the last record.
    #[default(SystemTime::UNIX_EPOCH)]
    pub clock: SystemTime,
    /// How long the process has been asleep or stopped since the last record.
    pub(super) paused: Duration,
    pub settings: Arc<Settings>,
    pub worker: Worker,
    /// Whether the run has read text from a network, a forge or an MCP server.
    pub(super) read_outside_text: bool,

    pub lifecycle: Lifecycle,
    pub files: Files,
    pub harness: HarnessState,
    pub agent: AgentState,
    pub requests: Requests,
    pub actions: Vec<Action>,
    pub(super) landing: Landing,
    pub(super) spending: Spending,
    pub(super) gateway: GatewayCalls,
    pub(super) connections: Connections,
}

impl State {
    pub fn new(id: String) -> Self {
        Self { id, ..Self::default() }
    }

    /// Neither finished nor waiting for a person.
    pub fn is_active(&self) -> bool {
        self.seq > 0 && self.lifecycle.finished.is_none() && !self.lifecycle.suspended
    }

    pub fn stop_reason(&self) -> Option<StopReason> {
        self.lifecycle.finished.as_ref().and(self.lifecycle.stop.as_ref()).map(|stop| stop.reason)
    }

    /// Whether the run has been told to end, and has not yet finished.
    pub fn is_stopping(&self) -> bool {
        self.lifecycle.stop.is_some() && self.lifecycle.finished.is_none()
    }

    /// A copy of an open action or request could let one approval take effect twice.
    pub fn may_fork(&self) -> bool {
        let open = !self.requests.open.is_empty() || self.actions.iter().any(Action::is_open);
        self.worker != Worker::Nobody && self.is_active() && !open
    }

    /// The first changed key on which the base, the baseline or the conversation already depends.
    pub fn fixed_key_changed_in(&self, new: &Settings) -> Option<&'static str> {
        let (old, baselined) = (&*self.settings, self.harness.baseline.is_some());
        let isolation = |settings: &Settings| settings.sandbox.isolation(None);
        let verify = VerifySettings { timeout: old.verify.timeout, ..new.verify.clone() };
        let changed = [
            ("goal", old.goal != new.goal),
            ("criteria", old.criteria != new.criteria),
            ("verify", baselined && old.verify != verify),
            ("services", baselined && old.services != new.services),
            ("sandbox.isolation", baselined && isolation(old) != isolation(new)),
            ("policy.hidden", old.policy.hidden != new.policy.hidden),
            ("workspace.include", old.workspace != new.workspace),
            ("agent.command", old.agent.command.is_some() != new.agent.command.is_some()),
            ("agent.preset", old.agent.preset != new.agent.preset),
        ];
        changed.into_iter().find_map(|(key, changed)| changed.then_some(key))
    }

    pub fn attempts(&self) -> u32 {
        self.harness.attempts
    }

    /// The number of the last attempt that the budget allows.
    pub fn attempt_limit(&self) -> u32 {
        (self.harness.attempts - self.spending.current.attempts)
            .saturating_add(self.settings.budget.attempts)
    }

    pub(crate) fn has_network(&self) -> bool {
        !self.settings.policy.network.is_empty()
    }

    pub fn tree(&self) -> Option<Digest> {
        self.files.snapshot.as_ref().map(|snapshot| snapshot.tree)
    }

    pub fn judged_tree(&self) -> Option<Digest> {
        self.harness.verification.as_ref().map(|(tree, _)| *tree)
    }

    pub fn verification(&self) -> Option<&Verification> {
        self.harness.verification.as_ref().map(|(_, verification)| verification)
    }

    /// Whether the verifier, and the reviewer if there is one, have passed exactly this tree.
    pub fn is_verified(&self) -> bool {
        self.harness.phase == Phase::Judged && self.tests_pass_on_tree()
    }

    pub(crate) fn tests_pass_on_tree(&self) -> bool {
        self.verdict_on_tree() == Some(Verdict::Pass)
    }

    pub(super) fn verdict_on_tree(&self) -> Option<Verdict> {
        let (tree, verification) = self.harness.verification.as_ref()?;
        (Some(*tree) == self.tree()).then_some(verification.verdict)
    }

    /// Whether an agent made the change, in this run or in one that it judges again.
    pub fn is_agents_work(&self) -> bool {
        self.worker != Worker::Nobody || self.lifecycle.recheck.iter().any(|it| it.had_agent)
    }
}
