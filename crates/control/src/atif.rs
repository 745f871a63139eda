//! A run in the Agent Trajectory Interchange Format, which Harbor reads. The format refuses unknown
//! fields, so donegate's own go under `extra`.

use std::collections::BTreeMap;

use donegate_core::agent::{ModelCall, Purpose, Role, ThreadId, ToolOutput, ToolSpec};
use donegate_core::context::{Opening, PieceKind};
use donegate_core::conversation::{Ending, Reply};
use donegate_core::run::{Charge, Event, Record, State, Worker};
use serde_json::{Map, Value, json};

const VERSION: &str = "ATIF-v1.8";

/// Each sub-agent and the reviewer become nested trajectories.
pub fn trajectory(run: &str, records: &[Record]) -> Value {
    let (mut state, mut builder) = (State::new(run.into()), Builder { run, ..Builder::default() });
    for record in records {
        state.apply(record);
        builder.at = humantime::format_rfc3339_millis(record.at).to_string();
        builder.add_run_event(&record.event, &state);
        builder.add_thread_event(&record.event, &state);
    }
    let main = builder.threads.remove(&ThreadId::MAIN).unwrap_or_default();
    let others = std::mem::take(&mut builder.threads).into_iter();
    let others = Vec::from_iter(others.map(|(id, thread)| builder.document(id, thread, &state)));
    let (steps, result) = (main.steps.len(), state.result());
    let mut document = builder.document(ThreadId::MAIN, main, &state);
    let usage = &result.usage;
    let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
    document["final_metrics"] = json!({
        "total_prompt_tokens": usage.input_tokens.saturating_add(cached),
        "total_completion_tokens": usage.output_tokens,
        "total_cached_tokens": usage.cache_read_tokens,
        "total_cost_usd": usage.cost_usd,
        "total_steps": steps,
    });
    document["extra"] = json!({
        "status": result.status,
        "stop_reason": result.stop_reason,
        "release": result.release,
        "changed_files": result.changed_files,
    });
    if !others.is_empty() {
        document["subagent_trajectories"] = others.into();
    }
    document
}

#[derive(Default)]
struct Builder<'a> {
    run: &'a str,
    at: String,
    version: String,
    threads: BTreeMap<ThreadId, Thread>,
    /// In the order of their numbers, which run from 1 through all threads.
    calls: Vec<NumberedCall>,
    gateway_models: BTreeMap<u32, String>,
}

#[derive(Default)]
struct Thread {
    steps: Vec<Value>,
    tools: Vec<Value>,
    calling: Option<ModelCall>,
    model: Option<String>,
}

struct NumberedCall {
    id: String,
    /// The index of the call's step in its thread.
    step: usize,
    sub_agent: Option<ThreadId>,
}

impl Builder<'_> {
    fn add_run_event(&mut self, event: &Event, state: &State) {
        let is_outside = state.worker != Worker::BuiltIn;
        let (source, message, more) = match event {
            Event::RunStart { version, settings, .. } => {
                self.version.clone_from(version);
                ("user", settings.goal.clone(), json!({}))
            }
            // The built-in agent's messages appear as `Notice` events instead.
            Event::Message { text, .. } if is_outside => ("user", text.clone(), json!({})),
            Event::GatewayCall { step, model, .. } => {
                self.gateway_models.insert(*step, model_name(model, state));
                return;
            }
            // The gateway logs a call's token counts, but not its text.
            Event::GatewayReply { step, charge, fault: None } => {
                let model = self.gateway_models.remove(step);
                let more =
                    json!({"model_name": model, "metrics": metrics(charge), "llm_call_count": 1});
                ("agent", String::new(), more)
            }
            Event::Operation { description } => ("agent", description.clone(), json!({})),
            Event::Claim { summary, exit_code } if is_outside => {
                ("agent", summary.clone(), json!({"extra": {"exit_code": exit_code}}))
            }
            Event::Refusal { call: None, reason } => ("system", reason.clone(), json!({})),
            Event::Verification { verification, .. } => {
                let (verdict, tests) = (verification.verdict, verification.tests);
                let extra = json!({"extra": {"verdict": verdict, "tests": tests}});
                ("system", verification.markdown(), extra)
            }
            Event::Stop(stop) => {
                ("system", stop.message.clone(), json!({"extra": {"stop_reason": stop.reason}}))
            }
            _ => return,
        };
        self.step(ThreadId::MAIN, source, &message, more);
    }

    fn add_thread_event(&mut self, event: &Event, state: &State) {
        match event {
            Event::ThreadStart { thread, role, system, tools, opening } => {
                self.thread(*thread).tools = tools.iter().map(definition).collect();
                self.step(*thread, "system", system, json!({}));
                self.step(*thread, "user", &text_of(opening), json!({}));
                if let Role::Researcher(share) | Role::Helper(share) = role
                    && let Some(call) = self.call(share.parent.number)
                {
                    call.sub_agent = Some(*thread);
                }
            }
            Event::Notice { thread, piece } => {
                let source = if piece.kind == PieceKind::Person { "user" } else { "system" };
                self.step(*thread, source, &piece.text, json!({}));
            }
            Event::Compaction { thread, opening, .. } => {
                let extra = json!({"extra": {"compaction": true}});
                self.step(*thread, "system", &text_of(opening), extra);
            }
            Event::ModelCall(call) => self.thread(call.thread).calling = Some(call.clone()),
            Event::ModelReply { thread, charge, reply } => {
                self.reply(*thread, charge, reply, state);
            }
            Event::ToolResult { call, output } => self.result(call.thread, call.number, output),
            _ => {}
        }
    }

    fn reply(&mut self, id: ThreadId, charge: &Charge, reply: &Reply, state: &State) {
        let Some(call) = self.thread(id).calling.take() else { return };
        let model = model_name(&call.model, state);
        self.thread(id).model.get_or_insert(model.clone());
        let mut more = json!({
            "model_name": model,
            "metrics": metrics(charge),
            "llm_call_count": 1,
            "extra": {"step": call.step, "ending": reply.ending},
        });
        // Only a complete working reply has its tool calls run and numbered.
        let are_made = call.purpose == Purpose::Work && reply.ending == Ending::Complete;
        if are_made && !reply.calls.is_empty() {
            let step = self.thread(id).steps.len();
            let made = reply.calls.iter().map(|it| NumberedCall {
                id: it.id.clone(),
                step,
                sub_agent: None,
            });
            self.calls.extend(made);
            let calls = reply.calls.iter().map(|it| {
                let mut call = json!({"tool_call_id": it.id, "function_name": it.name});
                let arguments = serde_json::from_str::<Map<String, Value>>(&it.arguments);
                if arguments.is_err() {
                    call["extra"] = json!({"arguments_as_written": it.arguments});
                }
                call["arguments"] = arguments.unwrap_or_default().into();
                call
            });
            more["tool_calls"] = calls.collect();
        }
        self.step(id, "agent", &reply.text, more);
    }

    fn result(&mut self, thread: ThreadId, number: u32, output: &ToolOutput) {
        let Some(call) = self.call(number) else { return };
        let (step, sub_agent) = (call.step, call.sub_agent);
        let mut result = json!({
            "source_call_id": call.id,
            "content": output.text,
            "extra": {"is_error": output.is_error},
        });
        if let Some(sub_agent) = sub_agent {
            result["subagent_trajectory_ref"] = json!([{"trajectory_id": self.id(sub_agent)}]);
        }
        let Some(step) = self.thread(thread).steps.get_mut(step) else { return };
        match &mut step["observation"]["results"] {
            Value::Array(results) => results.push(result),
            none => *none = json!([result]),
        }
    }

    fn step(&mut self, thread: ThreadId, source: &str, message: &str, mut step: Value) {
        step["timestamp"] = self.at.as_str().into();
        step["source"] = source.into();
        step["message"] = message.into();
        let steps = &mut self.thread(thread).steps;
        step["step_id"] = (steps.len() + 1).into();
        steps.push(step);
    }

    fn thread(&mut self, id: ThreadId) -> &mut Thread {
        self.threads.entry(id).or_default()
    }

    fn call(&mut self, number: u32) -> Option<&mut NumberedCall> {
        self.calls.get_mut((number as usize).checked_sub(1)?)
    }

    fn id(&self, thread: ThreadId) -> String {
        match thread {
            ThreadId::MAIN => self.run.into(),
            ThreadId(number) => format!("{}-thread-{number}", self.run),
        }
    }

    fn document(&self, id: ThreadId, thread: Thread, state: &State) -> Value {
        let agent = &state.settings.agent;
        let chosen = || agent.model.as_ref().map(|model| model_name(model, state));
        json!({
            "schema_version": VERSION,
            "session_id": self.run,
            "trajectory_id": self.id(id),
            "agent": {
                "name": "donegate",
                "version": self.version,
                "model_name": thread.model.or_else(chosen),
                "tool_definitions": thread.tools,
                "extra": {"worker": state.worker, "preset": agent.preset},
            },
            "steps": thread.steps,
        })
    }
}

/// The provider's name for it, where that is known.
fn model_name(model: &str, state: &State) -> String {
    state.settings.models.get(model).map_or(model, |it| &it.name).into()
}

fn metrics(Charge { tokens, cost_usd }: &Charge) -> Value {
    json!({
        "prompt_tokens": tokens.prompt(),
        "completion_tokens": tokens.output,
        "cached_tokens": tokens.cache_read,
        "cost_usd": cost_usd,
    })
}

fn definition(tool: &ToolSpec) -> Value {
    json!({"type": "function", "function": tool.definition})
}

fn text_of(opening: &Opening) -> String {
    Vec::from_iter(opening.pieces.iter().map(|piece| piece.text.as_str())).join("\n\n")
}
