//! The tools that change only the run's own state.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::call::Call;
use super::{Access, Note, PlanStep, ReviewFinding, Role, Thread, ToolSpec, plan};
use crate::policy::PathPolicy;
use crate::run::{Event, RequestKind, State, Stop, Subject};

#[derive(Deserialize)]
#[serde(tag = "tool", content = "arguments", rename_all = "snake_case")]
enum Move {
    Finish {
        #[serde(default)]
        summary: String,
    },
    GiveUp {
        #[serde(default)]
        reason: String,
    },
    UpdatePlan {
        steps: Vec<PlanStep>,
    },
    Note(Note),
    AskUser {
        question: String,
    },
    RequestTestChange {
        paths: Vec<String>,
        reason: String,
    },
    Delegate {
        task: String,
        #[serde(default)]
        write: bool,
    },
    Report {
        conclusion: String,
        #[serde(default)]
        references: Vec<String>,
    },
    Review {
        summary: String,
        findings: Vec<ReviewFinding>,
    },
}

impl Move {
    fn parse(tool: &str, arguments: Value) -> serde_json::Result<Self> {
        serde_json::from_value(json!({"tool": tool, "arguments": arguments}))
    }

    fn of(call: &Call) -> Option<Self> {
        let arguments = call.arguments().ok().filter(|_| call.access == Some(Access::Move))?;
        Self::parse(call.name(), arguments).ok()
    }
}

pub(super) fn ends_thread(tool: &str) -> bool {
    matches!(tool, "finish" | "give_up" | "report" | "review")
}

pub(super) fn is_research(call: &Call) -> bool {
    matches!(Move::of(call), Some(Move::Delegate { write: false, .. }))
}

pub(super) fn tests_to_change(call: &Call) -> Option<Vec<String>> {
    let Move::RequestTestChange { paths, .. } = Move::of(call)? else { return None };
    Some(paths)
}

pub(super) fn offered(role: &Role, max_depth: u32) -> Vec<ToolSpec> {
    let names: &[&str] = match role {
        Role::Main => &[
            "update_plan",
            "note",
            "delegate",
            "ask_user",
            "request_test_change",
            "give_up",
            "finish",
        ],
        Role::Researcher(_) | Role::Helper(_) => &["delegate", "report"],
        Role::Reviewer => &["review"],
    };
    let wanted =
        |name: &str| names.contains(&name) && (name != "delegate" || role.depth() < max_depth);
    all().into_iter().filter(|tool| wanted(tool.name())).collect()
}

/// The names of all moves, which no action may take.
pub fn names() -> Vec<String> {
    all().into_iter().map(|tool| tool.definition.name).collect()
}

/// The system prompts and the moves, as a model reads them.
pub fn built_in_wording() -> Value {
    json!([crate::context::SYSTEM_PROMPTS, all()])
}

#[rustfmt::skip]
fn all() -> Vec<ToolSpec> {
    let tool = |name, about, properties, required| ToolSpec::new(name, Access::Move, about, properties, required);
    let (text, flag) = (json!({"type": "string"}), json!({"type": "boolean"}));
    let list = |items: &Value| json!({"type": "array", "items": items});
    let object = |properties: Value, required: &[&str]| json!({"type": "object", "properties": properties, "required": required});
    let status = json!({"type": "string", "enum": ["pending", "active", "done", "dropped"]});
    let step = object(json!({"title": text, "status": status}), &["title", "status"]);
    let finding = object(json!({"message": text, "blocking": flag}), &["message", "blocking"]);
    let kind = json!({"type": "string", "enum": ["note", "decision"]});
    vec![
        tool("update_plan", "Replace your plan. Keep the statuses current.",
            json!({"steps": list(&step)}), &["steps"]),
        tool("note", "Keep a fact or a decision. Notes outlast the conversation.",
            json!({"text": text, "kind": kind}), &["text"]),
        tool("delegate", "Give a task to a sub-agent that sees nothing else of this conversation. It only reads unless `write` is set; readers run in parallel.",
            json!({"task": text, "write": flag}), &["task"]),
        tool("ask_user", "Ask what you cannot find out yourself. The run stops until a person answers.",
            json!({"question": text}), &["question"]),
        tool("request_test_change", "Ask a person for leave to change existing tests that the goal makes wrong.",
            json!({"paths": list(&text), "reason": text}), &["paths", "reason"]),
        tool("give_up", "End the run, if the goal cannot be met honestly.",
            json!({"reason": text}), &["reason"]),
        tool("finish", "Ask the verifier to judge your change.",
            json!({"summary": text}), &["summary"]),
        tool("report", "End your task with a short conclusion, and references as path:line.",
            json!({"conclusion": text, "references": list(&text)}), &["conclusion"]),
        tool("review", "Give your opinion. A finding is blocking only if the goal or a criterion is not met.",
            json!({"summary": text, "findings": list(&finding)}), &["summary", "findings"]),
    ]
}

impl State {
    pub(super) fn make_move(&self, thread: &Thread, call: &Call, arguments: Value) -> Vec<Event> {
        let done = |text: &str, event| vec![call.id.result(text, false), event];
        let wrong = |mistake: String| vec![call.id.result(mistake, true)];
        let ask = |kind, preview| vec![self.ask(Subject::Call(call.id), kind, preview)];
        match Move::parse(call.name(), arguments) {
            Err(error) => wrong(format!("Wrong arguments: {error}.")),
            Ok(Move::Finish { summary }) => done(
                "The verifier is judging the change.",
                Event::Claim { summary, exit_code: None },
            ),
            Ok(Move::GiveUp { reason }) => done("The run ends.", Stop::gave_up(&reason)),
            Ok(Move::UpdatePlan { steps }) => match plan::check(&steps) {
                Ok(()) => vec![Event::Plan { steps }, call.id.result("The plan is kept.", false)],
                Err(mistake) => wrong(mistake),
            },
            Ok(Move::Note(note)) => {
                note.check().map_or_else(wrong, |()| done("Noted.", Event::Note(note)))
            }
            Ok(Move::AskUser { question }) => ask(RequestKind::Question, question),
            Ok(Move::RequestTestChange { paths, reason }) => match self.may_change(&paths) {
                Ok(()) => {
                    ask(RequestKind::TestChange, format!("Tests: {paths:?}\nReason: {reason}"))
                }
                Err(refusal) => call.id.refuse(refusal),
            },
            Ok(Move::Delegate { task, write }) => self.delegate(thread, call.id, &task, write),
            Ok(Move::Report { conclusion, references }) => {
                let taken = call.id.result("Reported.", false);
                [taken].into_iter().chain(thread.conclude(&conclusion, &references)).collect()
            }
            Ok(Move::Review { summary, findings }) => {
                let taken = call.id.result("Recorded.", false);
                [taken].into_iter().chain(self.end_review(thread, &summary, findings)).collect()
            }
        }
    }

    fn may_change(&self, paths: &[String]) -> Result<(), String> {
        let policy = PathPolicy::new(&self.settings.policy).map_err(|error| error.to_string())?;
        if paths.is_empty() || crate::policy::Globs::new(paths).is_err() {
            return Err("Name the test files, relative to the repository.".into());
        }
        paths
            .iter()
            .try_for_each(|path| policy.may_change(Path::new(path)).map_err(|it| it.to_string()))
    }
}
