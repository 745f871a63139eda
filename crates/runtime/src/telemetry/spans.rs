//! Turns a run's events into spans. Span ids derive from the log, so all processes agree on them.

use std::collections::BTreeMap;
use std::time::SystemTime;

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
    /// The time of the last event.
    now: SystemTime,
    with_content: bool,
    open: BTreeMap<Subject, SpanData>,
    ended: Vec<SpanData>,
}

impl Spans {
    pub(super) fn new(run: &str, with_content: bool) -> Self {
        let (state, now) = (State::new(run.into()), SystemTime::UNIX_EPOCH);
        Self { state, now, with_content, open: BTreeMap::new(), ended: vec![] }
    }

    pub(super) fn run(&self) -> &str {
        &self.state.id
    }

    pub(super) fn seq(&self) -> u64 {
        self.state.seq
    }

    /// Returns the spans that end with this event.
    pub(super) fn observe(&mut self, record: &Record) -> Vec<SpanData> {
        self.state.apply(record);
        self.now = record.at;
        self.follow_run(&record.event);
        self.follow_models(&record.event);
        self.follow_tools(&record.event);
        std::mem::take(&mut self.ended)
    }

    fn follow_run(&mut self, event: &Event) {
        match event {
            Event::RunStart { .. } => {
                self.begin_run();
                self.begin(Subject::Preparing, "prepare".into(), []);
            }
            // What came before is in the trace of the run that it was copied from.
            Event::Fork { .. } => self.open.clear(),
            Event::Resume if !self.open.contains_key(&Subject::Run) => self.begin_run(),
            Event::Resume => self.end(Subject::Waiting, [], None),
            Event::Suspend { .. } => self.begin(Subject::Waiting, "wait".into(), []),
            Event::Baseline { .. } => self.end(Subject::Preparing, [], None),
            Event::AttemptStart { attempt } => {
                let number = KeyValue::new("donegate.attempt", i64::from(*attempt));
                self.begin(Subject::Attempt, "attempt".into(), [number]);
            }
            Event::Settle if !self.state.is_stopping() => {
                self.begin(Subject::Verifying, "verify".into(), []);
            }
            Event::Verification { verification, .. } => {
                let verdict =
                    KeyValue::new("donegate.verdict", variant_name(&verification.verdict));
                self.end(Subject::Verifying, [verdict], None);
            }
            Event::ThreadStart { thread, role, .. } => {
                let name = match role {
                    Role::Main => return,
                    Role::Researcher(_) => "researcher",
                    Role::Helper(_) => "helper",
                    Role::Reviewer => "reviewer",
                };
                self.begin_agent(Subject::Thread(*thread), name);
            }
            Event::ThreadFinish { thread } => self.end(Subject::Thread(*thread), [], None),
            Event::RunFinish { stop_reason, .. } => {
                let inner = self.open.keys().copied().filter(|subject| *subject != Subject::Run);
                inner.collect::<Vec<_>>().into_iter().for_each(|it| self.end(it, [], None));
                let result = self.state.result();
                let attrs = [
                    KeyValue::new("donegate.status", variant_name(&result.status)),
                    KeyValue::new("donegate.stop_reason", variant_name(stop_reason)),
                ];
                let cost = result.usage.cost_usd.map(|it| KeyValue::new("donegate.cost_usd", it));
                let error = (result.status == RunStatus::Error).then(|| "could_not_run".into());
                self.end(Subject::Run, attrs.into_iter().chain(cost), error);
            }
            _ => {}
        }
    }

    fn follow_models(&mut self, event: &Event) {
        let kind = |fault: &ModelFault| variant_name(&fault.kind);
        let abandoned = || Some("abandoned".into());
        match event {
            Event::ModelCall(call) => {
                let request = self.with_content.then(|| self.state.request(call.thread)).flatten();
                let content = request.into_iter().flat_map(|(_, it)| of_request(&it));
                let content = content.collect();
                self.begin_chat(Subject::Chat(call.thread), &call.model, content);
            }
            Event::GatewayCall { step, model, .. } => {
                self.begin_chat(Subject::Relayed(*step), model, Vec::new());
            }
            Event::ModelReply { thread, charge, reply } => {
                let reasons = Value::Array(Array::String(vec![finish_reason(reply).into()]));
                let reasons = KeyValue::new("gen_ai.response.finish_reasons", reasons);
                let content = self.with_content.then(|| of_reply(reply));
                let attrs = usage(charge).chain([reasons]).chain(content);
                self.end(Subject::Chat(*thread), attrs, None);
            }
            Event::ModelFault { thread, charge, fault } => {
                self.end(Subject::Chat(*thread), usage(charge), Some(kind(fault)));
            }
            Event::ModelAbandon { thread, charge } => {
                self.end(Subject::Chat(*thread), usage(charge), abandoned());
            }
            Event::GatewayReply { step, charge, fault } => {
                self.end(Subject::Relayed(*step), usage(charge), fault.as_ref().map(kind));
            }
            Event::GatewayAbandon { step, charge } => {
                self.end(Subject::Relayed(*step), usage(charge), abandoned());
            }
            _ => {}
        }
    }

    fn follow_tools(&mut self, event: &Event) {
        match event {
            Event::ToolCall { call, name, .. } => {
                let mut attrs = vec![
                    KeyValue::new("gen_ai.operation.name", "execute_tool"),
                    KeyValue::new("gen_ai.tool.name", name.clone()),
                    KeyValue::new("gen_ai.tool.type", "function"),
                ];
                if let Some(asked) = self.state.asked(*call) {
                    attrs.push(KeyValue::new("gen_ai.tool.call.id", asked.id.clone()));
                    let arguments = self.with_content.then(|| asked.arguments.clone());
                    attrs.extend(
                        arguments.map(|it| KeyValue::new("gen_ai.tool.call.arguments", it)),
                    );
                }
                self.begin(Subject::Tool(*call), format!("execute_tool {name}"), attrs);
            }
            Event::ToolResult { call, output } => {
                let text = self.with_content.then(|| output.text.clone());
                let content = text.map(|text| KeyValue::new("gen_ai.tool.call.result", text));
                let error = output.is_error.then(|| "tool_error".into());
                self.end(Subject::Tool(*call), content, error);
            }
            Event::ActionStart { action, kind, .. } => {
                self.begin(Subject::Action(*action), format!("action {kind}"), []);
            }
            Event::ActionFinish { action, outcome, .. } => {
                let attr = KeyValue::new("donegate.action.outcome", variant_name(outcome));
                let failed = matches!(outcome, ActionOutcome::Failed | ActionOutcome::Unknown);
                self.end(Subject::Action(*action), [attr], failed.then(|| variant_name(outcome)));
            }
            _ => {}
        }
    }

    fn begin_run(&mut self) {
        let preset = self.state.settings.agent.preset.clone();
        self.begin_agent(Subject::Run, preset.as_deref().unwrap_or("donegate"));
    }

    fn begin_agent(&mut self, subject: Subject, name: &str) {
        let settings = &self.state.settings;
        let model = settings.agent.model.as_ref().and_then(|it| settings.models.get(it));
        let attrs = [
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
        self.begin(subject, format!("invoke_agent {name}"), attrs.into_iter().chain(names));
    }

    fn begin_chat(&mut self, subject: Subject, table: &str, content: Vec<KeyValue>) {
        let model = self.state.settings.models.get(table).cloned().unwrap_or_default();
        let attrs = [
            KeyValue::new("gen_ai.operation.name", "chat"),
            KeyValue::new("gen_ai.provider.name", provider(model.api)),
            KeyValue::new("gen_ai.request.model", model.name.clone()),
        ];
        let cap = model.max_output_tokens.map(|it| count("gen_ai.request.max_tokens", it));
        let attrs = attrs.into_iter().chain(cap).chain(content);
        self.begin(subject, format!("chat {}", model.name), attrs);
    }

    fn begin(&mut self, subject: Subject, name: String, attrs: impl IntoIterator<Item = KeyValue>) {
        self.end(subject, [], None);
        let thread = match subject {
            Subject::Chat(thread) | Subject::Tool(CallRef { thread, .. }) => Some(thread),
            _ => None,
        };
        let mut parents =
            thread.map(Subject::Thread).into_iter().chain([Subject::Attempt, Subject::Run]);
        let parent = parents.find_map(|it| self.open.get(&it));
        let run = &self.state.id;
        let trace = TraceId::from_hex(&hex_of(run, 32)).unwrap_or(TraceId::INVALID);
        let id = hex_of(&format!("{run} {} {name}", self.state.seq), 16);
        let id = SpanId::from_hex(&id).unwrap_or(SpanId::INVALID);
        let is_call = matches!(subject, Subject::Chat(_) | Subject::Relayed(_));
        let scope =
            InstrumentationScope::builder("donegate").with_version(env!("CARGO_PKG_VERSION"));
        let span_context =
            SpanContext::new(trace, id, TraceFlags::SAMPLED, false, Default::default());
        let conversation = KeyValue::new("gen_ai.conversation.id", run.clone());
        let span = SpanData {
            span_context,
            parent_span_id: parent.map_or(SpanId::INVALID, |it| it.span_context.span_id()),
            parent_span_is_remote: false,
            span_kind: if is_call { SpanKind::Client } else { SpanKind::Internal },
            name: name.into(),
            start_time: self.now,
            end_time: self.now,
            attributes: attrs.into_iter().chain([conversation]).collect(),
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
        subject: Subject,
        attrs: impl IntoIterator<Item = KeyValue>,
        error: Option<String>,
    ) {
        let Some(mut span) = self.open.remove(&subject) else { return };
        span.end_time = self.now.max(span.start_time);
        span.attributes.extend(attrs);
        if let Some(kind) = error {
            span.attributes.push(KeyValue::new("error.type", kind.clone()));
            span.status = Status::error(kind);
        }
        self.ended.push(span);
    }
}

fn variant_name(variant: &impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|it| Some(it.as_str()?.into())).unwrap_or_default()
}

fn hex_of(text: &str, digits: usize) -> String {
    Digest::of(text).to_string()[..digits].into()
}
