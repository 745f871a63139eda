//! Folding the agent's events into its threads.

use super::call::{Call, Stage};
use super::thread::Setbacks;
use super::{
    Access, CallRef, ModelCall, Purpose, RUN_COMMAND, Role, Thread, ThreadId, ToolOutput, Turn,
    moves,
};
use crate::context::{Opening, Piece, PieceKind};
use crate::conversation::{Ending, FaultKind, ModelFault, Reply};
use crate::run::{Charge, Event, Meter, Phase, RequestKind, Resolution, State, Subject};

impl State {
    pub(crate) fn apply_to_threads(&mut self, event: &Event) {
        match event {
            Event::ThreadStart { thread, role, system, tools, opening } => {
                let (system, tools, opening) = (system.clone(), tools.clone(), opening.clone());
                self.start_thread(Thread::new(*thread, role.clone(), system, tools, opening));
            }
            Event::ThreadFinish { thread } => {
                let reviewer =
                    self.threads.remove(thread).is_some_and(|it| it.role == Role::Reviewer);
                if reviewer && self.phase == Phase::Reviewing {
                    self.phase = Phase::Diffing;
                }
            }
            Event::Notice { thread, piece } => self.notice(*thread, piece),
            Event::ModelCall(call) => self.call_model(call),
            Event::ModelReply { thread, charge, reply } => self.take_reply(*thread, *charge, reply),
            Event::ModelFault { thread, charge, fault } => self.take_fault(*thread, *charge, fault),
            Event::ModelAbandon { thread, charge } => drop(self.end_model_call(*thread, *charge)),
            Event::ModelFallback { thread, from, .. } => {
                self.failed_models.insert(from.clone());
                self.with_thread(*thread, |it| it.setbacks = Setbacks::default());
            }
            Event::Compaction { thread, keep_from, opening } => {
                self.with_thread(*thread, |it| it.compact(*keep_from, opening));
            }
            Event::Stall { thread, stage, .. } => {
                self.with_thread(*thread, |it| it.watch.stage = Some(*stage));
            }
            Event::Plan { steps } => {
                if self.plan != *steps {
                    self.with_thread(ThreadId::MAIN, |it| it.watch.plan_moved());
                }
                self.plan.clone_from(steps);
            }
            Event::Note(note) => self.notes.push(note.clone()),
            Event::TreeChange(change) => {
                for thread in self.threads.values_mut() {
                    thread.known_files.retain(|file| !change.touches(file));
                }
            }
            // Whoever takes a finished run up again gives it a fresh start.
            Event::RunFinish { .. } => self.with_thread(ThreadId::MAIN, |it| {
                (it.setbacks, it.watch) = Default::default();
            }),
            _ => self.apply_to_calls(event),
        }
    }

    fn apply_to_calls(&mut self, event: &Event) {
        match event {
            Event::ToolCall { call, risky, .. } => {
                self.meter_thread(call.thread, |meter| {
                    meter.tool_calls += 1;
                    meter.risky_actions += u32::from(*risky);
                });
                self.set_stage(*call, Stage::Running);
            }
            Event::Refusal { call: Some(call), .. } => {
                self.with_call(*call, |it| it.refused = true)
            }
            Event::ToolStart { call } => self.set_stage(*call, Stage::Running),
            Event::ActionStart { call: Some(call), .. } => self.set_stage(*call, Stage::Held),
            Event::RequestOpen(open) => {
                if let Subject::Call(call) = open.subject {
                    self.set_stage(call, Stage::Held);
                }
            }
            Event::ToolResult { call, output } => self.take_result(*call, output),
            _ => {}
        }
    }

    fn start_thread(&mut self, thread: Thread) {
        if let Some(parent) = thread.role.parent() {
            self.set_stage(parent, Stage::Held);
        }
        if thread.role == Role::Reviewer {
            self.phase = Phase::Reviewing;
        }
        self.threads_made = self.threads_made.max(thread.id.0);
        self.threads.insert(thread.id, thread);
    }

    fn notice(&mut self, thread: ThreadId, piece: &Piece) {
        if piece.kind == PieceKind::Restart {
            self.ran_commands &= self.shelf.is_some();
        }
        self.with_thread(thread, |thread| {
            thread.known_rules.extend(piece.rule_file());
            thread.notices.push(piece.clone());
        });
    }

    fn call_model(&mut self, call: &ModelCall) {
        self.meter_thread(call.thread, |meter| meter.steps += 1);
        let working = call.purpose == Purpose::Work;
        self.message_unread &= !(working && call.thread == ThreadId::MAIN);
        self.with_thread(call.thread, |thread| {
            if working && !thread.notices.is_empty() {
                thread.turns.push(Turn::Notices(std::mem::take(&mut thread.notices)));
            }
            thread.setbacks.fault = None;
            thread.calling = Some(call.clone());
        });
    }

    /// Gives the call if it was one of work, with the size of its request.
    fn end_model_call(&mut self, id: ThreadId, charge: Charge) -> Option<(ModelCall, usize)> {
        self.meter_thread(id, |meter| meter.charge(charge));
        let thread = self.threads.get_mut(&id)?;
        let call = thread.calling.take().filter(|call| call.purpose == Purpose::Work)?;
        Some((call, thread.bytes()))
    }

    fn take_reply(&mut self, id: ThreadId, charge: Charge, reply: &Reply) {
        let Some((call, sent)) = self.end_model_call(id, charge) else { return };
        self.windows.entry(call.model).or_default().learn_density(sent, charge.tokens.prompt());
        let Some(thread) = self.threads.get_mut(&id) else { return };
        let made = if reply.ending == Ending::Complete { reply.calls.as_slice() } else { &[] };
        for written in made {
            self.calls_made += 1;
            let access = thread.tool(&written.name).map(|tool| tool.access);
            let id = CallRef { thread: id, number: self.calls_made };
            thread.calls.push(Call {
                id,
                written: written.clone(),
                access,
                stage: Stage::Queued,
                refused: false,
            });
        }
        thread.take_reply(call.step, reply);
    }

    fn take_fault(&mut self, id: ThreadId, charge: Charge, fault: &ModelFault) {
        let Some((call, sent)) = self.end_model_call(id, charge) else { return };
        let overflow = fault.kind == FaultKind::Overflow;
        if overflow {
            self.windows.entry(call.model.clone()).or_default().learn_overflow(sent, fault.window);
        }
        self.with_thread(id, |Thread { setbacks, .. }| {
            *(if overflow { &mut setbacks.overflows } else { &mut setbacks.faults }) += 1;
            setbacks.fault = Some(fault.clone());
            setbacks.model = call.model;
        });
    }

    fn take_result(&mut self, id: CallRef, output: &ToolOutput) {
        let Some(call) = self.open_call(id).cloned() else { return };
        let (ran, is_command) = (call.stage == Stage::Running, call.name() == RUN_COMMAND);
        let outside = matches!(call.access, Some(Access::Lookup | Access::Risky));
        self.read_outside_text |= ran && (outside || is_command && self.has_network());
        self.ran_commands |= ran && is_command;
        self.outputs.extend(output.full.map(|full| (id.number, full)));
        self.set_stage(id, Stage::Done { text: output.text.clone(), is_error: output.is_error });
        let planned = id.thread == ThreadId::MAIN && self.plan.iter().any(|step| step.is_open());
        let tree = self.tree();
        self.with_thread(id.thread, |thread| {
            let ends = moves::ends_thread(call.name()) && !output.is_error;
            if call.stage != Stage::Queued && !ends {
                thread.watch.observe(&call, output, tree, planned);
            }
            thread.known_files.extend(output.file.clone());
            thread.file_results();
        });
    }

    pub(crate) fn resolve_call(&mut self, id: CallRef, kind: RequestKind, resolution: &Resolution) {
        if kind == RequestKind::TestChange && resolution.denial().is_none() {
            let asked = self.open_call(id).and_then(moves::tests_to_change);
            self.approved_tests.extend(asked.into_iter().flatten());
        }
        self.set_stage(id, Stage::Resolved(kind, resolution.clone()));
    }

    fn set_stage(&mut self, id: CallRef, stage: Stage) {
        self.with_call(id, |call| call.stage = stage);
    }

    fn with_call(&mut self, id: CallRef, change: impl FnOnce(&mut Call)) {
        self.with_thread(id.thread, |thread| {
            if let Some(call) = thread.calls.iter_mut().find(|it| it.id == id && !it.is_done()) {
                change(call);
            }
        });
    }

    fn with_thread(&mut self, id: ThreadId, change: impl FnOnce(&mut Thread)) {
        self.threads.get_mut(&id).map(change);
    }

    /// Counts toward the run, the thread, and each thread that it works for.
    fn meter_thread(&mut self, id: ThreadId, add: impl Fn(&mut Meter)) {
        self.meter(&add);
        let mut next = Some(id);
        while let Some(thread) = next.and_then(|id| self.threads.get_mut(&id)) {
            add(&mut thread.spent);
            next = thread.role.parent().map(|call| call.thread);
        }
    }
}

impl Thread {
    fn take_reply(&mut self, step: u32, reply: &Reply) {
        let acts = self.calls.iter().any(|call| call.access.is_some() && call.arguments().is_ok());
        let before = std::mem::take(&mut self.setbacks);
        if reply.only_speaks() {
            self.setbacks.replies_without_calls = before.replies_without_calls + 1;
            self.setbacks.unusable_replies = before.unusable_replies;
        } else if !acts {
            self.setbacks.unusable_replies = before.unusable_replies + 1;
            self.setbacks.withheld_for.clone_from(&reply.withheld_for);
        }
        let native = reply.native.as_ref().map_or(0, |native| native.blocks.to_string().len());
        let bytes = reply.bytes().max(native);
        self.turns.push(Turn::Reply { step, reply: reply.clone(), bytes });
    }

    /// Results join the conversation together and in the order of their calls.
    fn file_results(&mut self) {
        if !self.calls.iter().all(Call::is_done) {
            return;
        }
        for Call { id, written, stage, .. } in self.calls.drain(..) {
            if let Stage::Done { text, is_error } = stage {
                let (number, call_id, tool) = (id.number, written.id, written.name);
                self.turns.push(Turn::Result { number, call_id, tool, text, is_error });
            }
        }
    }

    fn compact(&mut self, keep_from: usize, opening: &Opening) {
        self.turns.drain(..keep_from.min(self.turns.len()));
        for turn in &mut self.turns {
            // A signature covers what came before it, which is no longer there.
            if let Turn::Reply { reply, bytes, .. } = turn {
                reply.native = None;
                *bytes = reply.bytes();
            }
        }
        self.opening = opening.clone();
        self.setbacks.fault = None;
    }
}
