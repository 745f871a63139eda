//! All that is known of a run, folded from its log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::egress::Connections;
use super::gateway::GatewayCalls;
use super::{Action, Meter, OpenRequest, Stop, StopReason, Worker};
use crate::agent::{Note, PlanStep, Review, Thread, ThreadId};
use crate::context::{Survey, Window};
use crate::digest::Digest;
use crate::settings::{Settings, VerifySettings};
use crate::snapshot::Snapshot;
use crate::verdict::{Baseline, Verdict, Verification};

/// Where the harness loop is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Capturing,
    Baselining,
    Surveying,
    /// For an attempt.
    Ready,
    Working,
    /// The agent has asked for a verdict.
    Claimed,
    Verifying,
    Diffing,
    Reviewing,
    Judged,
}

/// Only `apply` changes a state.
#[derive(Clone, Debug)]
pub struct State {
    pub id: String,
    /// Of the last record.
    pub seq: u64,
    pub settings: Arc<Settings>,
    pub worker: Worker,
    pub base: Option<Digest>,
    /// The agent's own base after a suspension. The verifier never uses it.
    pub shelf: Option<Digest>,
    pub baseline: Option<Arc<Baseline>>,
    pub snapshot: Option<Snapshot>,
    /// Test files that a person has let the agent change.
    pub approved_tests: Vec<String>,
    pub actions: Vec<Action>,
    pub requests: BTreeMap<u32, OpenRequest>,
    /// Full outputs by the number of their tool call.
    pub outputs: BTreeMap<u32, Digest>,

    pub started_at: SystemTime,
    /// The time of the last record.
    pub clock: SystemTime,
    /// Time asleep or stopped since then.
    pub(super) paused: Duration,
    pub(crate) phase: Phase,
    pub(crate) attempts: u32,
    /// Earlier attempts that did not pass. A follow-up on a pass is not a retry.
    pub(crate) failed_attempts: u32,
    /// Verdicts in a row that found the targets passing without the change.
    pub(super) verdicts_without_targets: u32,
    /// Whether the agent's last claim was a `finish`, or an exit with 0.
    pub claims_success: bool,
    /// The last line that the agent printed, if its status is a shell's for a missing program.
    pub(super) unstarted: Option<String>,
    pub(crate) changed_files: BTreeSet<String>,
    /// New source files that an ignore rule keeps out of the tree.
    pub ignored_files: Vec<String>,
    /// The last verdict, and the tree that it is about.
    pub(crate) verification: Option<(Digest, Verification)>,
    pub(crate) review: Option<Review>,
    /// What was undone when the last attempt ended.
    pub(crate) undone: Vec<String>,
    pub(crate) messages: Vec<String>,
    /// Whether a message has come since the attempt could last take it in.
    pub(crate) message_unread: bool,
    /// Whether a message has come since the run finished, and no process has taken it up.
    pub follow_up_due: bool,

    pub(crate) survey: Survey,
    pub(crate) threads: BTreeMap<ThreadId, Thread>,
    pub(crate) threads_made: u32,
    pub(crate) calls_made: u32,
    pub(crate) plan: Vec<PlanStep>,
    pub(crate) notes: Vec<Note>,
    /// Models that failed for good.
    pub(crate) failed_models: BTreeSet<String>,
    pub(crate) windows: BTreeMap<String, Window>,
    /// Whether a new sandbox would lack something that a command may have left in the last one.
    pub(crate) ran_commands: bool,
    /// Whether the run has read text from a network, a forge or an MCP server.
    pub(crate) read_outside_text: bool,
    pub(super) connections: Connections,
    pub(super) gateway: GatewayCalls,

    pub(crate) total_meter: Meter,
    pub(crate) allowance_meter: Meter,
    pub(crate) warned: BTreeSet<StopReason>,

    pub(crate) requests_made: u32,
    pub(crate) notified: BTreeSet<u32>,
    pub(crate) forked_from: Option<String>,
    pub(crate) suspended: bool,
    pub(crate) stop: Option<Stop>,
    /// Whether the tree has been saved since the stop.
    pub(crate) settled: bool,
    /// What is left to do, once the run has finished.
    pub(crate) finished: Option<Vec<String>>,
}

impl State {
    /// A run with an empty log.
    pub fn new(id: String) -> Self {
        Self {
            id,
            seq: 0,
            settings: Arc::default(),
            worker: Worker::Nobody,
            base: None,
            shelf: None,
            baseline: None,
            snapshot: None,
            approved_tests: Vec::new(),
            actions: Vec::new(),
            requests: BTreeMap::new(),
            outputs: BTreeMap::new(),
            started_at: SystemTime::UNIX_EPOCH,
            clock: SystemTime::UNIX_EPOCH,
            paused: Duration::ZERO,
            phase: Phase::Capturing,
            attempts: 0,
            failed_attempts: 0,
            verdicts_without_targets: 0,
            claims_success: false,
            unstarted: None,
            changed_files: BTreeSet::new(),
            ignored_files: Vec::new(),
            verification: None,
            review: None,
            undone: Vec::new(),
            messages: Vec::new(),
            message_unread: false,
            follow_up_due: false,
            survey: Survey::default(),
            threads: BTreeMap::new(),
            threads_made: 0,
            calls_made: 0,
            plan: Vec::new(),
            notes: Vec::new(),
            failed_models: BTreeSet::new(),
            windows: BTreeMap::new(),
            ran_commands: false,
            read_outside_text: false,
            connections: Connections::default(),
            gateway: GatewayCalls::default(),
            total_meter: Meter::default(),
            allowance_meter: Meter::default(),
            warned: BTreeSet::new(),
            requests_made: 0,
            notified: BTreeSet::new(),
            forked_from: None,
            suspended: false,
            stop: None,
            settled: false,
            finished: None,
        }
    }

    /// Neither finished nor waiting for a person.
    pub fn is_active(&self) -> bool {
        self.seq > 0 && self.finished.is_none() && !self.suspended
    }

    /// Why the run finished, if it has.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.finished.as_ref().and(self.stop.as_ref()).map(|stop| stop.reason)
    }

    /// Whether the run has been told to end, and has not yet finished.
    pub fn is_stopping(&self) -> bool {
        self.stop.is_some() && self.finished.is_none()
    }

    /// A copy of an open action or request could let one approval take effect twice.
    pub fn may_fork(&self) -> bool {
        let open = !self.requests.is_empty() || self.actions.iter().any(Action::is_open);
        self.worker != Worker::Nobody && self.is_active() && !open
    }

    /// A setting on which the base, the baseline or the conversation already rests.
    pub fn fixed_key_changed_in(&self, new: &Settings) -> Option<&'static str> {
        let old = &self.settings;
        let verify = VerifySettings { timeout: old.verify.timeout, ..new.verify.clone() };
        let changed = [
            ("goal", old.goal != new.goal),
            ("criteria", old.criteria != new.criteria),
            ("verify", self.baseline.is_some() && old.verify != verify),
            (
                "sandbox.isolation",
                self.baseline.is_some()
                    && old.sandbox.isolation(None) != new.sandbox.isolation(None),
            ),
            ("policy.hidden", old.policy.hidden != new.policy.hidden),
            ("workspace.include", old.workspace != new.workspace),
            ("agent.command", old.agent.command.is_some() != new.agent.command.is_some()),
            ("agent.preset", old.agent.preset != new.agent.preset),
        ];
        changed.into_iter().find_map(|(key, changed)| changed.then_some(key))
    }

    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// The number of the last attempt that the budget allows.
    pub fn attempt_limit(&self) -> u32 {
        (self.attempts - self.spent().attempts).saturating_add(self.settings.budget.attempts)
    }

    pub(crate) fn has_network(&self) -> bool {
        !self.settings.policy.network.is_empty()
    }

    pub fn tree(&self) -> Option<Digest> {
        self.snapshot.as_ref().map(|snapshot| snapshot.tree)
    }

    /// The tree that the last verdict is about.
    pub fn judged_tree(&self) -> Option<Digest> {
        self.verification.as_ref().map(|(tree, _)| *tree)
    }

    pub fn verification(&self) -> Option<&Verification> {
        self.verification.as_ref().map(|(_, verification)| verification)
    }

    /// Whether the verifier, and the reviewer if there is one, have passed exactly this tree.
    pub(crate) fn is_verified(&self) -> bool {
        self.phase == Phase::Judged && self.tests_pass_on_tree()
    }

    pub(crate) fn tests_pass_on_tree(&self) -> bool {
        self.verification.as_ref().is_some_and(|(tree, verification)| {
            Some(*tree) == self.tree() && verification.verdict == Verdict::Pass
        })
    }
}
