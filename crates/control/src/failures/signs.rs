//! What a run's events show of each cause. Only their types, order and times decide, never their
//! words, which an agent may have chosen.

use std::collections::BTreeMap;
use std::time::SystemTime;

use donegate_core::agent::{CallRef, RUN_COMMAND, ThreadId, ToolOutput};
use donegate_core::context::PieceKind;
use donegate_core::conversation::{FaultKind, ModelFault};
use donegate_core::run::{Event, Record, RequestKind, Resolution, State, StopReason, Worker};
use donegate_core::settings::Settings;
use donegate_core::text::one_line;
use donegate_core::verdict::{FindingKind, Verification};

use super::{Cause, Symptom};

const RUN_TESTS: &str = "run_tests";

pub(super) struct Sign {
    pub(super) seq: u64,
    pub(super) setting: Option<String>,
    pub(super) evidence: String,
}

#[derive(Default)]
pub(super) struct Signs {
    /// The latest sign of each cause.
    found: BTreeMap<Cause, Sign>,
    seq: u64,
    calls: BTreeMap<CallRef, OpenCall>,
    questions: BTreeMap<u32, String>,
    /// The last model call's `seq` and fault, if it failed.
    fault: Option<(u64, ModelFault)>,
    /// Whether a model has replied in this attempt.
    answered: bool,
    compacted: bool,
    /// Whether the tree may have been tested since it last changed, and was not seen to fail.
    tested: bool,
    verified_at: u64,
    stopped_at: u64,
    pub(super) claimed_success: bool,
}

struct OpenCall {
    tool: String,
    summary: String,
    began: SystemTime,
    refusal: Option<String>,
}

impl Signs {
    pub(super) fn observe(&mut self, record: &Record, settings: &Settings) {
        self.seq = record.seq;
        match &record.event {
            // The change may have removed the earlier obstacles.
            Event::SettingsChange { .. } => self.found.clear(),
            Event::AttemptStart { .. } => {
                (self.answered, self.claimed_success) = (false, false);
                // The agent has been told, so a refused path counts only if it tries that again.
                self.found.remove(&Cause::PathRefused);
            }
            Event::Claim { exit_code, .. } => self.claimed_success = exit_code.unwrap_or(0) == 0,
            Event::TreeChange(_) => {
                self.tested = false;
                self.found.remove(&Cause::NoProgress);
            }
            Event::Verification { .. } => self.verified_at = record.seq,
            Event::Stop(_) => self.stopped_at = record.seq,
            Event::Stall { thread: ThreadId::MAIN, symptom, .. } => {
                self.note(Cause::NoProgress, None, symptom);
                if self.compacted {
                    let evidence = format!("After earlier turns were dropped: {symptom}");
                    self.note(Cause::MissingContext, None, &evidence);
                }
            }
            Event::Connection(connection) if !connection.admitted => {
                let evidence = format!("A connection to {} was refused", connection.target);
                self.note(Cause::NetworkRefused, Some(&connection.list), &evidence);
            }
            event => {
                self.observe_model(event);
                self.observe_calls(event, record.at, settings);
            }
        }
    }

    fn observe_model(&mut self, event: &Event) {
        match event {
            Event::ModelReply { .. } | Event::GatewayReply { fault: None, .. } => {
                (self.fault, self.answered) = (None, true);
            }
            Event::ModelFault { fault, .. } | Event::GatewayReply { fault: Some(fault), .. } => {
                self.fault = Some((self.seq, fault.clone()));
            }
            Event::Resume => self.fault = None,
            Event::ThreadStart { thread: ThreadId::MAIN, opening, .. }
            | Event::Compaction { thread: ThreadId::MAIN, opening, .. } => {
                self.compacted |= matches!(event, Event::Compaction { .. });
                // The repository map is always cut short, and running the tests gives the baseline
                // again.
                let matters = |kind| matches!(kind, PieceKind::Rules | PieceKind::Skills);
                if let Some(cut) = opening.left_out.iter().find(|it| matters(it.kind)) {
                    let evidence = format!("Of {}, {}", cut.source, cut.reason);
                    self.note(Cause::MissingContext, None, &evidence);
                }
            }
            Event::RequestOpen(open) if open.kind == RequestKind::Question => {
                self.questions.insert(open.request, open.preview.clone());
            }
            Event::RequestClose { request, resolution } => {
                let question = self.questions.remove(request);
                if let (Some(question), Resolution::Denied { .. } | Resolution::Expired) =
                    (question, resolution)
                {
                    self.note(Cause::MissingContext, None, &format!("Unanswered: {question}"));
                    // A refusal of the question's call follows, which must not count as a denied
                    // tool.
                    self.calls.clear();
                }
            }
            _ => {}
        }
    }

    fn observe_calls(&mut self, event: &Event, at: SystemTime, settings: &Settings) {
        match event {
            Event::ToolCall { call, name, summary, .. } => {
                self.tested |= name == RUN_TESTS || name == RUN_COMMAND;
                let (tool, summary) = (name.clone(), summary.clone());
                self.calls.insert(*call, OpenCall { tool, summary, began: at, refusal: None });
            }
            Event::ToolStart { call } => {
                self.calls.entry(*call).and_modify(|call| call.began = at);
            }
            Event::Refusal { call: Some(call), reason } => {
                self.calls.entry(*call).and_modify(|call| call.refusal = Some(reason.clone()));
            }
            // For a Rust program's agent, the log does not tell a refused command from a refused
            // path.
            Event::Refusal { call: None, reason } => self.note(Cause::PathRefused, None, reason),
            Event::ToolResult { call, output } => {
                if let Some(call) = self.calls.remove(call) {
                    let took = at.duration_since(call.began).unwrap_or_default();
                    self.observe_result(&call, output, took >= settings.policy.command_timeout);
                }
            }
            _ => {}
        }
    }

    fn observe_result(&mut self, call: &OpenCall, output: &ToolOutput, timed_out: bool) {
        let OpenCall { tool, summary, refusal, .. } = call;
        match refusal {
            // Commands and tools are judged before they run, and paths while they do.
            Some(reason) if output.performed => self.note(Cause::PathRefused, None, reason),
            Some(reason) => {
                self.note(Cause::CommandDenied, None, &format!("{tool} {summary}: {reason}"));
            }
            None if !(output.is_error && output.performed) => {}
            None if tool == RUN_TESTS => self.tested = false,
            None if tool == RUN_COMMAND && timed_out => {
                let evidence = format!("Did not finish in time: {summary}");
                self.note(Cause::TimedOut, Some("policy.command_timeout"), &evidence);
            }
            None => {}
        }
    }

    fn note(&mut self, cause: Cause, setting: Option<&str>, evidence: &str) {
        let (setting, evidence) = (setting.map(Into::into), one_line(evidence, 300));
        self.found.insert(cause, Sign { seq: self.seq, setting, evidence });
    }

    /// Returns at least one cause.
    pub(super) fn conclude(mut self, symptom: Symptom, state: &State) -> BTreeMap<Cause, Sign> {
        let stop = &state.result().stop_message.unwrap_or_default();
        let fault = self.fault.take().filter(|_| symptom == Symptom::Error || !self.answered);
        if symptom == Symptom::Error {
            // Nothing that happened earlier is why the run could not go on.
            self.found.clear();
        } else if let Some(verdict) = state.verification().filter(|it| it.is_refusal()) {
            self.seq = self.verified_at;
            self.read_verdict(verdict, symptom, state);
        }
        self.seq = fault.as_ref().map_or(self.stopped_at, |(seq, _)| *seq);
        match (fault, symptom) {
            (Some((_, fault)), _) if fault.kind == FaultKind::Overflow => {
                self.note(Cause::MissingContext, None, &fault.message);
            }
            (Some((_, fault)), _) => self.note(Cause::Provider, None, &fault.message),
            (_, Symptom::Error) => self.note(Cause::CouldNotRun, None, stop),
            (_, Symptom::NoProgress) => self.note(Cause::NoProgress, None, stop),
            (_, Symptom::GaveUp) => self.note(Cause::GaveUp, None, stop),
            (_, Symptom::FalseFinish | Symptom::TestsFailed) if !self.found.is_empty() => {}
            _ => {
                let key = format!("budget.{}", state.stop_reason().unwrap_or(StopReason::Attempts));
                self.note(Cause::Budget, Some(&key), stop);
            }
        }
        self.found
    }

    fn read_verdict(&mut self, verdict: &Verification, symptom: Symptom, state: &State) {
        use FindingKind as Kind;
        for finding in &verdict.findings {
            let (cause, setting) = match finding.kind {
                Kind::Tripwire
                | Kind::TestsRewritten
                | Kind::OriginalTests
                | Kind::DependencyFolder
                | Kind::Secret => (Cause::Tampering, None),
                Kind::PathNotWritable => (Cause::PathRefused, None),
                Kind::Flaky => (Cause::FlakyTests, None),
                Kind::TimedOut => (Cause::TimedOut, Some("verify.timeout")),
                _ => continue,
            };
            self.note(cause, setting, &finding.message);
        }
        let first = verdict.findings.first();
        let why = first.map_or("The verifier refused the change", |it| &it.message);
        // Running the visible tests would not have shown the agent any other kind of finding.
        let was_visible = first.is_some_and(|it| it.kind <= Kind::CommandFailed);
        let unchecked = state.worker == Worker::BuiltIn && !self.tested && was_visible;
        if symptom == Symptom::FalseFinish && (unchecked || state.result().changed_files.is_empty())
        {
            self.note(Cause::FalseFinish, None, why);
        }
        self.note(Cause::TestsFailed, None, why);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::failures::Diagnosis;

    /// The cause of a run that gives up after `events`, and then the others that it shows.
    fn causes(events: &[Value]) -> Vec<Cause> {
        let start =
            json!({"type": "run_start", "version": "", "worker": "command", "settings": {}});
        let stop = json!({"type": "stop", "reason": "gave_up", "message": ""});
        let finish = json!({"type": "run_finish", "stop_reason": "gave_up", "remaining": []});
        let record = |(seq, mut event): (u64, Value)| {
            (event["seq"], event["at"]) = (seq.into(), "2000-01-01T00:00:00Z".into());
            serde_json::from_value(event).expect("a record")
        };
        let all = [&[start], events, &[stop, finish]].concat();
        let found = Diagnosis::of("run", &Vec::from_iter((1..).zip(all).map(record)));
        found.map_or_else(Vec::new, |it| [vec![it.cause], it.also].concat())
    }

    #[test]
    fn a_refused_connection_counts_until_the_settings_change() {
        let connection = |admitted| json!({"type": "connection", "target": "a", "list": "policy.network", "admitted": admitted});
        assert_eq!(causes(&[connection(true)]), [Cause::GaveUp]);
        assert_eq!(causes(&[connection(false)]), [Cause::NetworkRefused, Cause::GaveUp]);
        let change = json!({"type": "settings_change", "settings": {}});
        assert_eq!(causes(&[connection(false), change]), [Cause::GaveUp]);
    }

    #[test]
    fn an_unanswered_question_is_missing_context_and_no_denied_tool() {
        let call = json!({"thread": 0, "number": 1});
        let events = [
            json!({"type": "tool_call", "call": call, "name": "ask", "summary": "", "risky": false}),
            json!({
                "type": "request_open", "request": 1, "subject": {"call": call},
                "kind": "question", "preview": "Which?", "expires_at": null,
            }),
            json!({"type": "request_close", "request": 1, "resolution": {"decision": "expired"}}),
            json!({"type": "refusal", "call": call, "reason": ""}),
            json!({"type": "tool_result", "call": call, "text": "", "is_error": true}),
        ];
        assert_eq!(causes(&events), [Cause::MissingContext, Cause::GaveUp]);
    }

    #[test]
    fn a_flaky_test_is_not_held_against_the_model() {
        let tree = donegate_core::digest::Digest::of("");
        let findings = json!([{"kind": "flaky", "message": ""}]);
        let verdict = json!({"type": "verification", "tree": tree, "findings": findings});
        assert_eq!(causes(&[verdict]), [Cause::FlakyTests, Cause::GaveUp, Cause::TestsFailed]);
    }
}
