//! From a run's events to spans. Their ids derive from the log, so every process finds the same.

use std::collections::BTreeMap;

use donegate_core::agent::{CallRef, Role, ThreadId};
use donegate_core::conversation::ModelFault;
use donegate_core::digest::Digest;
use donegate_core::run::{ActionOutcome, Event, Record, State, Status as RunStatus};
use opentelemetry::trace::{SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId};
use opentelemetry::{Array, InstrumentationScope, KeyValue, Value};
use opentelemetry_sdk::trace::SpanData;
use serde::Serialize;

use super::conventions::{count, finish_reason, of_reply, of_request, provider, usage};

/// What an open span is about. A child sorts before its parent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Chat(ThreadId),
    Relayed(u32),
    Tool(CallRef),
    Action(u32),
    Verifying,
    Waiting,
    Preparing,
    Thread(ThreadId),
    Attempt,
    Run,
}

pub(super) struct Spans {
    state: State,
    with_content: bool,
    open: BTreeMap<Subject, SpanData>,
    ended: Vec<SpanData>,
}

impl Spans {
    pub(super) fn new(run: &str, with_content: bool) -> Self {
        Self { state: State::new(run.into()), with_content, open: BTreeMap::new(), ended: vec![] }
    }

    pub(super) fn run(&self) -> &str {
        &self.state.id
    }

    pub(super) fn seq(&self) -> u64 {
        self.state.seq
    }

    /// Gives the spans that end with this event.
    pub(super) fn take_in(&mut self, record: &Record) -> Vec<SpanData> {
        self.state.apply(record);
        self.follow_run(record);
        self.follow_models(record);
        self.follow_tools(record);
        std::mem::take(&mut self.ended)
    }

    fn follow_run(&mut self, record: &Record) {
        match &record.event {
            Event::RunStart { .. } => {
                self.begin_run(record);
                self.begin(record, Subject::Preparing, "prepare".into(), []);
            }
            // What came before is in the trace of the run that it was copied from.
            Event::Fork { .. } => self.open.clear(),
            Event::Resume if !self.open.contains_key(&Subject::Run) => self.begin_run(record),
            Event::Resume => self.end(record, Subject::Waiting, [], None),
            Event::Suspend { .. } => self.begin(record, Subject::Waiting, "wait".into(), []),
            Event::Baseline { .. } => self.end(record, Subject::Preparing, [], None),
            Event::AttemptStart { attempt } => {
                let number = KeyValue::new("donegate.attempt", i64::from(*attempt));
                self.begin(record, Subject::Attempt, "attempt".into(), [number]);
            }
            Event::Settle if !self.state.is_stopping() => {
                self.begin(record, Subject::Verifying, "verify".into(), []);
            }
            Event::Verification { verification, .. } => {
                let verdict = KeyValue::new("donegate.verdict", word(&verification.verdict));
                self.end(record, Subject::Verifying, [verdict], None);
            }
            Event::ThreadStart { thread, role, .. } => {
                let name = match role {
                    Role::Main => return,
                    Role::Researcher(_) => "researcher",
                    Role::Helper(_) => "helper",
                    Role::Reviewer => "reviewer",
                };
                self.begin_agent(record, Subject::Thread(*thread), name);
            }
            Event::ThreadFinish { thread } => self.end(record, Subject::Thread(*thread), [], None),
            Event::RunFinish { stop_reason, .. } => {
                let inner = self.open.keys().copied().filter(|subject| *subject != Subject::Run);
                inner.collect::<Vec<_>>().into_iter().for_each(|it| self.end(record, it, [], None));
                let result = self.state.result();
                let facts = [
                    KeyValue::new("donegate.status", word(&result.status)),
                    KeyValue::new("donegate.stop_reason", word(stop_reason)),
                ];
                let cost = result.usage.cost_usd.map(|it| KeyValue::new("donegate.cost_usd", it));
                let error = (result.status == RunStatus::Error).then(|| "could_not_run".into());
                self.end(record, Subject::Run, facts.into_iter().chain(cost), error);
            }
            _ => {}
        }
    }

    fn follow_models(&mut self, record: &Record) {
        let kind = |fault: &ModelFault| word(&fault.kind);
        let abandoned = || Some("abandoned".into());
        match &record.event {
            Event::ModelCall(call) => {
                let request = self.with_content.then(|| self.state.request(call.thread)).flatten();
                let said = request.into_iter().flat_map(|(_, it)| of_request(&it));
                let said = said.collect();
                self.begin_chat(record, Subject::Chat(call.thread), &call.model, said);
            }
            Event::GatewayCall { step, model, .. } => {
                self.begin_chat(record, Subject::Relayed(*step), model, Vec::new());
            }
            Event::ModelReply { thread, charge, reply } => {
                let reasons = Value::Array(Array::String(vec![finish_reason(reply).into()]));
                let reasons = KeyValue::new("gen_ai.response.finish_reasons", reasons);
                let said = self.with_content.then(|| of_reply(reply));
                let facts = usage(charge).chain([reasons]).chain(said);
                self.end(record, Subject::Chat(*thread), facts, None);
            }
            Event::ModelFault { thread, charge, fault } => {
                self.end(record, Subject::Chat(*thread), usage(charge), Some(kind(fault)));
            }
            Event::ModelAbandon { thread, charge } => {
                self.end(record, Subject::Chat(*thread), usage(charge), abandoned());
            }
            Event::GatewayReply { step, charge, fault } => {
                self.end(record, Subject::Relayed(*step), usage(charge), fault.as_ref().map(kind));
            }
            Event::GatewayAbandon { step, charge } => {
                self.end(record, Subject::Relayed(*step), usage(charge), abandoned());
            }
            _ => {}
        }
    }

    fn follow_tools(&mut self, record: &Record) {
        match &record.event {
            Event::ToolCall { call, name, .. } => {
                let mut facts = vec![
                    KeyValue::new("gen_ai.operation.name", "execute_tool"),
                    KeyValue::new("gen_ai.tool.name", name.clone()),
                    KeyValue::new("gen_ai.tool.type", "function"),
                ];
                if let Some(asked) = self.state.asked(*call) {
                    facts.push(KeyValue::new("gen_ai.tool.call.id", asked.id.clone()));
                    let arguments = self.with_content.then(|| asked.arguments.clone());
                    facts.extend(
                        arguments.map(|it| KeyValue::new("gen_ai.tool.call.arguments", it)),
                    );
                }
                self.begin(record, Subject::Tool(*call), format!("execute_tool {name}"), facts);
            }
            Event::ToolResult { call, output } => {
                let text = self.with_content.then(|| output.text.clone());
                let said = text.map(|text| KeyValue::new("gen_ai.tool.call.result", text));
                let error = output.is_error.then(|| "tool_error".into());
                self.end(record, Subject::Tool(*call), said, error);
            }
            Event::ActionStart { action, kind, .. } => {
                self.begin(record, Subject::Action(*action), format!("action {kind}"), []);
            }
            Event::ActionFinish { action, outcome, .. } => {
                let fact = KeyValue::new("donegate.action.outcome", word(outcome));
                let failed = matches!(outcome, ActionOutcome::Failed | ActionOutcome::Unknown);
                self.end(record, Subject::Action(*action), [fact], failed.then(|| word(outcome)));
            }
            _ => {}
        }
    }

    fn begin_run(&mut self, record: &Record) {
        let preset = self.state.settings.agent.preset.clone();
        self.begin_agent(record, Subject::Run, preset.as_deref().unwrap_or("donegate"));
    }

    fn begin_agent(&mut self, record: &Record, subject: Subject, name: &str) {
        let settings = &self.state.settings;
        let model = settings.agent.model.as_ref().and_then(|it| settings.models.get(it));
        let facts = [
            KeyValue::new("gen_ai.operation.name", "invoke_agent"),
            KeyValue::new("gen_ai.agent.name", name.to_owned()),
            KeyValue::new("gen_ai.provider.name", model.map_or("donegate", |it| provider(it.api))),
        ];
        let names = [
            ("gen_ai.agent.id", settings.release.as_ref().map(|it| it.id.clone())),
            ("donegate.release", settings.release.as_ref().map(|it| it.id.clone())),
            ("donegate.eval", settings.eval.clone()),
        ];
        let names = names.into_iter().filter_map(|(key, it)| Some(KeyValue::new(key, it?)));
        self.begin(record, subject, format!("invoke_agent {name}"), facts.into_iter().chain(names));
    }

    fn begin_chat(&mut self, record: &Record, subject: Subject, table: &str, said: Vec<KeyValue>) {
        let model = self.state.settings.models.get(table).cloned().unwrap_or_default();
        let facts = [
            KeyValue::new("gen_ai.operation.name", "chat"),
            KeyValue::new("gen_ai.provider.name", provider(model.api)),
            KeyValue::new("gen_ai.request.model", model.name.clone()),
        ];
        let cap = model.max_output_tokens.map(|it| count("gen_ai.request.max_tokens", it));
        let facts = facts.into_iter().chain(cap).chain(said);
        self.begin(record, subject, format!("chat {}", model.name), facts);
    }

    fn begin(
        &mut self,
        record: &Record,
        subject: Subject,
        name: String,
        facts: impl IntoIterator<Item = KeyValue>,
    ) {
        self.end(record, subject, [], None);
        let thread = match subject {
            Subject::Chat(thread) | Subject::Tool(CallRef { thread, .. }) => Some(thread),
            _ => None,
        };
        let mut parents =
            thread.map(Subject::Thread).into_iter().chain([Subject::Attempt, Subject::Run]);
        let parent = parents.find_map(|it| self.open.get(&it));
        let run = &self.state.id;
        let trace = TraceId::from_hex(&hex_of(run, 32)).unwrap_or(TraceId::INVALID);
        let id = hex_of(&format!("{run} {} {name}", record.seq), 16);
        let id = SpanId::from_hex(&id).unwrap_or(SpanId::INVALID);
        let is_call = matches!(subject, Subject::Chat(_) | Subject::Relayed(_));
        let scope =
            InstrumentationScope::builder("donegate").with_version(env!("CARGO_PKG_VERSION"));
        let span = SpanData {
            span_context: SpanContext::new(
                trace,
                id,
                TraceFlags::SAMPLED,
                false,
                Default::default(),
            ),
            parent_span_id: parent.map_or(SpanId::INVALID, |it| it.span_context.span_id()),
            parent_span_is_remote: false,
            span_kind: if is_call { SpanKind::Client } else { SpanKind::Internal },
            name: name.into(),
            start_time: record.at,
            end_time: record.at,
            attributes: facts
                .into_iter()
                .chain([KeyValue::new("gen_ai.conversation.id", run.clone())])
                .collect(),
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: Status::Unset,
            instrumentation_scope: scope.build(),
        };
        self.open.insert(subject, span);
    }

    /// `error` is a kind and never a message, which could hold what the agent wrote.
    fn end(
        &mut self,
        record: &Record,
        subject: Subject,
        facts: impl IntoIterator<Item = KeyValue>,
        error: Option<String>,
    ) {
        let Some(mut span) = self.open.remove(&subject) else { return };
        span.end_time = record.at.max(span.start_time);
        span.attributes.extend(facts);
        if let Some(kind) = error {
            span.attributes.push(KeyValue::new("error.type", kind.clone()));
            span.status = Status::error(kind);
        }
        self.ended.push(span);
    }
}

/// A plain variant, as the log spells it.
fn word(variant: &impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|it| Some(it.as_str()?.into())).unwrap_or_default()
}

fn hex_of(text: &str, digits: usize) -> String {
    Digest::of(text).to_string()[..digits].into()
}
