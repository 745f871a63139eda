//! The state of the agent loop, and how events change it.

use std::collections::{BTreeMap, BTreeSet};

use super::{CallState, ErrorStreak, OpenCall, Thread, Turn, fixed_bytes};
use crate::agent::moves::Move;
use crate::agent::{
    CallRef, ModelCall, Note, PlanStep, Purpose, RUN_COMMAND, ThreadId, ToolOutput, moves,
    read_arguments,
};
use crate::context::{Opening, Piece, Survey, Window};
use crate::conversation::{Ending, FaultKind, ModelFault, Reply};
use crate::digest::Digest;
use crate::event::{Charge, Event, OpenRequest, RequestKind, Resolution, Subject};

/// The state of the built-in agent's loop.
#[derive(Clone, Debug, Default)]
pub struct AgentState {
    pub(crate) survey: Survey,
    pub(crate) threads: BTreeMap<ThreadId, Thread>,
    pub(crate) threads_made: u32,
    calls_made: u32,
    /// The blobs that hold clipped tool outputs in full, by the number of the call.
    pub outputs: BTreeMap<u32, Digest>,
    /// Test files that a person has let the agent change.
    pub approved_tests: Vec<String>,
    pub(crate) plan: Vec<PlanStep>,
    pub(crate) notes: Vec<Note>,
    /// Models that the run has replaced with a fallback.
    pub(crate) failed_models: BTreeSet<String>,
    pub(crate) windows: BTreeMap<String, Window>,
    /// Whether commands may have left something in the sandbox that a restart would lose.
    pub(crate) ran_commands: bool,
}

impl AgentState {
    /// `tree` is the run's current tree, by which stall detection recognises undone edits.
    pub(crate) fn apply(&mut self, event: &Event, tree: Option<Digest>) {
        self.meter_threads(event);
        match event {
            Event::Survey(survey) => self.survey = survey.clone(),
            Event::ThreadStart { thread, role, system, tools, opening } => {
                self.start_thread(Thread {
                    id: *thread,
                    role: role.clone(),
                    system: system.clone(),
                    tools: tools.clone(),
                    fixed_bytes: fixed_bytes(system, tools),
                    opening: opening.clone(),
                    known_rules: opening.pieces.iter().filter_map(Piece::rule_file).collect(),
                    ..Thread::default()
                });
            }
            Event::ThreadFinish { thread } => drop(self.threads.remove(thread)),
            Event::Notice { thread, piece } => self.with_thread(*thread, |thread| {
                thread.known_rules.extend(piece.rule_file());
                thread.notices.push(piece.clone());
            }),
            Event::ModelCall(call) => self.call_model(call),
            Event::ModelReply { thread, charge, reply } => self.take_reply(*thread, *charge, reply),
            Event::ModelFault { thread, fault, .. } => self.take_fault(*thread, fault),
            Event::ModelAbandon { thread, .. } => drop(self.end_model_call(*thread)),
            Event::ModelFallback { thread, from, .. } => {
                self.failed_models.insert(from.clone());
                self.with_thread(*thread, |it| it.errors = ErrorStreak::default());
            }
            Event::Compaction { thread, keep_from, opening } => {
                self.with_thread(*thread, |it| it.compact(*keep_from, opening));
            }
            Event::Stall { thread, stage, .. } => {
                self.with_thread(*thread, |it| it.stalls.stage = Some(*stage));
            }
            Event::Plan { steps } => {
                if self.plan != *steps {
                    self.with_thread(ThreadId::MAIN, |it| it.stalls.plan_moved());
                }
                self.plan.clone_from(steps);
            }
            Event::Note(note) => self.notes.push(note.clone()),
            Event::TreeChange(change) => {
                for thread in self.threads.values_mut() {
                    thread.known_files.retain(|file| !change.touches(file));
                }
            }
            // A finished run that is resumed starts with no errors or stall symptoms.
            Event::RunFinish { .. } => self.with_thread(ThreadId::MAIN, |it| {
                (it.errors, it.stalls) = Default::default();
            }),
            Event::ToolCall { call, .. } | Event::ToolStart { call } => {
                self.set_stage(*call, CallState::Running);
            }
            Event::Refusal { call: Some(call), .. } => {
                self.with_call(*call, |it| it.refused = true)
            }
            Event::ActionStart { call: Some(call), .. } => self.set_stage(*call, CallState::Held),
            Event::RequestOpen(OpenRequest { subject: Subject::Call(call), .. }) => {
                self.set_stage(*call, CallState::Held);
            }
            Event::ToolResult { call, output } => self.take_result(*call, output, tree),
            _ => {}
        }
    }

    fn start_thread(&mut self, thread: Thread) {
        if let Some(parent) = thread.role.parent() {
            self.set_stage(parent, CallState::Held);
        }
        self.threads_made = self.threads_made.max(thread.id.0);
        self.threads.insert(thread.id, thread);
    }

    fn call_model(&mut self, call: &ModelCall) {
        self.with_thread(call.thread, |thread| {
            if call.purpose == Purpose::Work && !thread.notices.is_empty() {
                thread.turns.push(Turn::Notices(std::mem::take(&mut thread.notices)));
            }
            thread.errors.fault = None;
            thread.calling = Some(call.clone());
        });
    }

    /// Returns the call and the size of its request, unless the call asked for a summary.
    fn end_model_call(&mut self, id: ThreadId) -> Option<(ModelCall, usize)> {
        let thread = self.threads.get_mut(&id)?;
        let call = thread.calling.take().filter(|call| call.purpose == Purpose::Work)?;
        Some((call, thread.bytes()))
    }

    fn take_reply(&mut self, id: ThreadId, charge: Charge, reply: &Reply) {
        let Some((call, sent)) = self.end_model_call(id) else { return };
        self.windows.entry(call.model).or_default().learn_density(sent, charge.tokens.prompt());
        let Some(thread) = self.threads.get_mut(&id) else { return };
        let made = if reply.ending == Ending::Complete { reply.calls.as_slice() } else { &[] };
        for written in made {
            self.calls_made += 1;
            let tool = thread.tool(&written.name);
            let arguments = read_arguments(&written.arguments, tool);
            let access = tool.map(|tool| tool.access);
            let id = CallRef { thread: id, number: self.calls_made };
            let (written, stage) = (written.clone(), CallState::Queued);
            thread.calls.push(OpenCall { id, written, arguments, access, stage, refused: false });
        }
        thread.take_reply(call.step, reply);
    }

    fn take_fault(&mut self, id: ThreadId, fault: &ModelFault) {
        let Some((call, sent)) = self.end_model_call(id) else { return };
        let overflow = fault.kind == FaultKind::Overflow;
        if overflow {
            self.windows.entry(call.model.clone()).or_default().learn_overflow(sent, fault.window);
        }
        self.with_thread(id, |Thread { errors, .. }| {
            *(if overflow { &mut errors.overflows } else { &mut errors.faults }) += 1;
            errors.fault = Some(fault.clone());
            errors.model = call.model;
        });
    }

    fn take_result(&mut self, id: CallRef, output: &ToolOutput, tree: Option<Digest>) {
        let Some(call) = self.open_call(id).cloned() else { return };
        self.ran_commands |= call.stage == CallState::Running && call.name() == RUN_COMMAND;
        self.outputs.extend(output.full.map(|full| (id.number, full)));
        let (text, is_error) = (output.text.clone(), output.is_error);
        self.set_stage(id, CallState::Done { text, is_error });
        let planned = id.thread == ThreadId::MAIN && self.plan.iter().any(|step| step.is_open());
        self.with_thread(id.thread, |thread| {
            let ends = moves::ends_thread(call.name()) && !output.is_error;
            if call.stage != CallState::Queued && !ends {
                thread.stalls.observe(&call, output, tree, planned);
            }
            thread.known_files.extend(output.file.clone());
            thread.append_results();
        });
    }

    pub(crate) fn resolve_call(&mut self, id: CallRef, kind: RequestKind, resolution: &Resolution) {
        let asked = self.open_call(id).and_then(OpenCall::as_move);
        let granted = kind == RequestKind::TestChange && resolution.denial().is_none();
        if granted && let Some(Move::RequestTestChange { paths, .. }) = asked {
            self.approved_tests.extend(paths);
        }
        self.set_stage(id, CallState::Resolved(kind, resolution.clone()));
    }

    fn set_stage(&mut self, id: CallRef, stage: CallState) {
        self.with_call(id, |call| call.stage = stage);
    }

    fn with_call(&mut self, id: CallRef, change: impl FnOnce(&mut OpenCall)) {
        self.with_thread(id.thread, |thread| {
            if let Some(call) = thread.calls.iter_mut().find(|it| it.id == id && !it.is_done()) {
                change(call);
            }
        });
    }

    fn with_thread(&mut self, id: ThreadId, change: impl FnOnce(&mut Thread)) {
        self.threads.get_mut(&id).map(change);
    }

    pub(crate) fn open_call(&self, id: CallRef) -> Option<&OpenCall> {
        self.threads.get(&id.thread)?.calls.iter().find(|call| call.id == id && !call.is_done())
    }

    /// A thread's spending also counts toward each thread above it.
    fn meter_threads(&mut self, event: &Event) {
        let mut next = match event {
            Event::ModelCall(ModelCall { thread, .. })
            | Event::ModelReply { thread, .. }
            | Event::ModelFault { thread, .. }
            | Event::ModelAbandon { thread, .. }
            | Event::ToolCall { call: CallRef { thread, .. }, .. } => Some(*thread),
            _ => None,
        };
        while let Some(thread) = next.and_then(|id| self.threads.get_mut(&id)) {
            thread.spent.apply(event);
            next = thread.role.parent().map(|call| call.thread);
        }
    }
}

impl Thread {
    fn take_reply(&mut self, step: u32, reply: &Reply) {
        let acts = self.calls.iter().any(|call| call.access.is_some() && call.arguments().is_ok());
        let before = std::mem::take(&mut self.errors);
        if !acts {
            self.errors.calls_as_text = before.calls_as_text;
        }
        if self.has_call_as_text(reply) {
            self.errors.calls_as_text += 1;
        } else if reply.is_text_only() {
            self.errors.replies_without_calls = before.replies_without_calls + 1;
            self.errors.unusable_replies = before.unusable_replies;
        } else if !acts {
            self.errors.unusable_replies = before.unusable_replies + 1;
            self.errors.withheld_for.clone_from(&reply.withheld_for);
        }
        let native = reply.native.as_ref().map_or(0, |native| native.blocks.to_string().len());
        let bytes = reply.bytes().max(native);
        self.turns.push(Turn::Reply { step, reply: reply.clone(), bytes });
    }

    /// Results join the conversation together and in the order of their calls.
    fn append_results(&mut self) {
        if !self.calls.iter().all(OpenCall::is_done) {
            return;
        }
        for OpenCall { id, written, stage, .. } in self.calls.drain(..) {
            if let CallState::Done { text, is_error } = stage {
                let (number, call_id, tool) = (id.number, written.id, written.name);
                self.turns.push(Turn::Result { number, call_id, tool, text, is_error });
            }
        }
    }

    fn compact(&mut self, keep_from: usize, opening: &Opening) {
        self.turns.drain(..keep_from.min(self.turns.len()));
        for turn in &mut self.turns {
            // A provider's thinking signature covers the earlier turns, which are now gone.
            if let Turn::Reply { reply, bytes, .. } = turn {
                reply.native = None;
                *bytes = reply.bytes();
            }
        }
        self.opening = opening.clone();
        self.errors.fault = None;
    }
}
