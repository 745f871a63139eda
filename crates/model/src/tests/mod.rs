//! The real client against the scripted server, which refuses what the real APIs refuse.

mod catalog;
mod faults;
mod history;
mod limits;
mod replies;
mod routes;
mod streams;

use std::time::Duration;

use donegate_core::conversation::{
    Ending, FaultKind, Message, ModelFault, Reply, Request, Tokens, ToolDefinition,
};
use donegate_core::settings::{Api, ModelSettings};
use donegate_host::environment::Environment;
use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use super::*;

const APIS: [Api; 3] = [Api::OpenaiChat, Api::OpenaiResponses, Api::Anthropic];
const KEY: &str = "planted-key-4711";

fn env_of(variables: &[(&str, &str)]) -> Environment {
    variables.iter().map(|(name, value)| (name.into(), value.into())).collect()
}

fn request() -> Request {
    let parameters = json!({"type": "object", "properties": {"command": {"type": "string"}}});
    let description = "Runs a command.".to_owned();
    Request {
        system: "Be brief.".into(),
        tools: vec![ToolDefinition { name: "run_command".into(), description, parameters }],
        messages: vec![Message::User { text: "Fix the discount.".into() }],
    }
}

/// Adds the reply, and a result for each of its calls.
fn extend(request: &mut Request, reply: Reply) {
    let results = Vec::from_iter(reply.calls.iter().map(|call| Message::ToolResult {
        call_id: call.id.clone(),
        text: "Done.".into(),
        is_error: false,
    }));
    request.messages.push(Message::Assistant(reply));
    request.messages.extend(results);
}

async fn ask(settings: &ModelSettings, request: &Request) -> Outcome {
    let client = Client::new(settings, &env_of(&[("KEY", KEY)])).unwrap();
    client.call(request).await
}

async fn outcome_of(api: Api, turn: Turn) -> Outcome {
    let model = ScriptedModel::playing([turn]);
    ask(&model.settings(api), &request()).await
}
