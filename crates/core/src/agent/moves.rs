//! Moves: the tools that change only the run's own state, such as `finish` and `update_plan`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::system::SYSTEM_PROMPTS;
use super::{Access, Note, PlanStep, ReviewFinding, Role, ToolSpec};

#[derive(Deserialize)]
#[serde(tag = "tool", content = "arguments", rename_all = "snake_case")]
pub(crate) enum Move {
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
    pub(crate) fn parse(tool: &str, arguments: Value) -> serde_json::Result<Self> {
        serde_json::from_value(json!({"tool": tool, "arguments": arguments}))
    }
}

pub(crate) fn ends_thread(tool: &str) -> bool {
    matches!(tool, "finish" | "give_up" | "report" | "review")
}

pub(crate) fn offered(role: &Role, max_depth: u32) -> Vec<ToolSpec> {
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
    json!([SYSTEM_PROMPTS, all()])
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
        tool("request_test_change", "Ask a person for leave to change tests that fail now because they are wrong. Passing tests need no leave.",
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
