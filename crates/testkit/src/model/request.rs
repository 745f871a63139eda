//! A request to the mock model, and the checks for which the real APIs would answer it with 400.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use donegate_core::digest::Digest;
use donegate_core::settings::Api;
use serde_json::{Value, json};

type Checked = Result<(), String>;

const MAX_CACHE_MARKS: usize = 4;

/// A request that reached the script.
#[derive(Clone, Debug)]
pub struct Received {
    pub api: Api,
    /// With its query.
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
    pub arrived: Instant,
    /// When the answer was ready to send; until then, `arrived`.
    pub answered: Instant,
}

impl Received {
    /// The system prompt or messages, as JSON text to search.
    pub fn conversation(&self) -> String {
        let parts =
            ["system", "instructions", "systemInstruction", "messages", "input", "contents"];
        parts.iter().filter_map(|part| self.body.get(part)).map(Value::to_string).collect()
    }

    /// The names of the tools on offer.
    pub fn tools(&self) -> Vec<&str> {
        tool_names(&self.body)
    }
}

/// The scripted model's count of a request: a token for every four bytes.
pub(super) fn tokens_in(body: &Value) -> u64 {
    body.to_string().len() as u64 / 4
}

/// Gives the reason for which `api` would refuse `body`, size aside.
pub fn check_request(api: Api, body: &Value) -> Checked {
    require(api == Api::Gemini || !text(&body["model"]).is_empty(), "model is required")?;
    require(body["tools"] != json!([]), "tools must not be an empty list")?;
    let mut names = BTreeSet::new();
    for name in tool_names(body) {
        require(
            is_name(name) && names.insert(name),
            format!("bad or repeated tool name {name:?}"),
        )?;
    }
    by_model(api, body)?;
    match api {
        Api::OpenaiChat => chat(body),
        Api::OpenaiResponses => responses(body),
        Api::Anthropic => messages(body),
        Api::Gemini => require(!list(&body["contents"]).is_empty(), "contents is required"),
    }
}

/// What only some of the vendors' models refuse.
fn by_model(api: Api, body: &Value) -> Checked {
    let is_one_of = |starts: &[&str]| starts.iter().any(|it| text(&body["model"]).starts_with(it));
    if is_one_of(&["gpt-5.6", "gpt-6"]) {
        let has_tools = api == Api::OpenaiChat && !list(&body["tools"]).is_empty();
        require(!has_tools, "function tools are not supported here; use /v1/responses")?;
    }
    if is_one_of(&["claude-sonnet-5", "claude-opus-5"]) {
        require(body["temperature"].is_null(), "temperature is not supported")?;
    }
    if is_one_of(&["claude-haiku-4-5"]) {
        require(body["thinking"]["type"] != "adaptive", "adaptive thinking is not supported")?;
        require(body["output_config"]["effort"].is_null(), "effort is not supported")?;
    }
    let fits = |budget| budget >= 1024 && Some(budget) < body["max_tokens"].as_u64();
    require(body["thinking"]["budget_tokens"].as_u64().is_none_or(fits), "bad budget_tokens")
}

fn require(holds: bool, reason: impl Into<String>) -> Checked {
    if holds { Ok(()) } else { Err(reason.into()) }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn tool_names(body: &Value) -> Vec<&str> {
    let tools = list(&body["tools"]).iter().map(|tool| tool.get("function").unwrap_or(tool));
    tools.filter_map(|tool| tool["name"].as_str()).collect()
}

fn is_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    (1..=64).contains(&name.len()) && name.chars().all(is_plain)
}

/// The calls of a conversation, and which of them still lack a result.
#[derive(Default)]
struct Calls<'a> {
    seen: BTreeSet<&'a str>,
    open: BTreeSet<&'a str>,
}

impl<'a> Calls<'a> {
    fn call(&mut self, id: &'a Value, name: &Value) -> Checked {
        let id = text(id);
        require(
            !id.is_empty() && self.seen.insert(id),
            format!("empty or repeated call id {id:?}"),
        )?;
        self.open.insert(id);
        require(is_name(text(name)), format!("bad tool name {name} in a call"))
    }

    fn result(&mut self, id: &Value) -> Checked {
        require(self.open.remove(text(id)), format!("a result without its call: {id}"))
    }

    fn all_answered(&self) -> Checked {
        require(self.open.is_empty(), format!("calls without a result: {:?}", self.open))
    }
}

/// OpenAI lets broken arguments pass, but llama.cpp and vLLM do not.
fn parsable(arguments: &Value) -> Checked {
    let parsed = serde_json::from_str::<Value>(text(arguments));
    require(parsed.is_ok_and(|value| value.is_object()), format!("broken arguments {arguments}"))
}

fn chat(body: &Value) -> Checked {
    require(!list(&body["messages"]).is_empty(), "messages must not be empty")?;
    let mut calls = Calls::default();
    for message in list(&body["messages"]) {
        require(message["tool_calls"] != json!([]), "tool_calls must not be an empty list")?;
        let made = list(&message["tool_calls"]);
        require(!message["content"].is_null() || !made.is_empty(), "content is required")?;
        match text(&message["role"]) {
            "tool" => calls.result(&message["tool_call_id"])?,
            _ => calls.all_answered()?,
        }
        for call in made {
            require(text(&call["id"]).len() <= 40, "a call id is longer than 40 characters")?;
            calls.call(&call["id"], &call["function"]["name"])?;
            parsable(&call["function"]["arguments"])?;
        }
    }
    calls.all_answered()
}

/// Stands in for the encryption of a reasoning item.
pub(super) fn seal(summary: &Value) -> String {
    Digest::of_json(summary.clone()).to_string()
}

fn responses(body: &Value) -> Checked {
    let items = list(&body["input"]);
    require(!items.is_empty() || body["input"].is_string(), "input must not be empty")?;
    let mut calls = Calls::default();
    for (index, item) in items.iter().enumerate() {
        match text(&item["type"]) {
            "function_call" => {
                calls.call(&item["call_id"], &item["name"])?;
                parsable(&item["arguments"])?;
            }
            "function_call_output" => calls.result(&item["call_id"])?,
            "reasoning" => {
                let is_intact = item["encrypted_content"] == seal(&item["summary"]);
                require(is_intact, "the encrypted content could not be verified")?;
                let leads_on = items.get(index + 1).is_some_and(|next| {
                    next["role"] == "assistant"
                        || matches!(text(&next["type"]), "function_call" | "reasoning")
                });
                require(leads_on, "a reasoning item lacks its following item")?;
            }
            _ if item["role"] == "user" => calls.all_answered()?,
            _ => {}
        }
    }
    calls.all_answered()
}

/// Covers the thinking and all that came before it, as the newer models' signatures do.
pub(super) fn signature(body: &Value, earlier_messages: usize, thinking: &str) -> String {
    let earlier = &list(&body["messages"])[..earlier_messages];
    let mut signed = json!([body["system"], body["tools"], earlier, thinking]);
    remove_marks(&mut signed);
    Digest::of_json(signed).to_string()
}

/// Removes the `cache_control` fields, and returns how many there were.
fn remove_marks(value: &mut Value) -> usize {
    match value {
        Value::Array(items) => items.iter_mut().map(remove_marks).sum(),
        Value::Object(fields) => {
            let own = usize::from(fields.remove("cache_control").is_some());
            let nested = ["system", "tools", "messages", "content"];
            let nested = fields.iter_mut().filter(|(name, _)| nested.contains(&name.as_str()));
            own + nested.map(|(_, value)| remove_marks(value)).sum::<usize>()
        }
        _ => 0,
    }
}

fn messages(body: &Value) -> Checked {
    require(body["max_tokens"].as_u64() > Some(0), "max_tokens is required")?;
    require(remove_marks(&mut body.clone()) <= MAX_CACHE_MARKS, "more than 4 cache marks")?;
    list(&body["system"]).iter().try_for_each(not_blank)?;
    let messages = list(&body["messages"]);
    for end in [messages.first(), messages.last()] {
        let is_users = end.is_some_and(|message| message["role"] == "user");
        require(is_users, "the first and last messages must be the user's")?;
    }
    let mut calls = Calls::default();
    for (index, message) in messages.iter().enumerate() {
        let content = &message["content"];
        let is_filled = !list(content).is_empty() || !text(content).trim().is_empty();
        require(is_filled, format!("messages.{index} is empty"))?;
        let results =
            list(content).iter().take_while(|block| block["type"] == "tool_result").count();
        let (results, rest) = list(content).split_at(results);
        for result in results {
            calls.result(&result["tool_use_id"])?;
            require(
                result["is_error"] != true || result["content"] != "",
                "an error result is empty",
            )?;
        }
        calls.all_answered()?;
        rest.iter().try_for_each(|block| check_block(body, index, block, &mut calls))?;
    }
    Ok(())
}

fn not_blank(block: &Value) -> Checked {
    require(!text(&block["text"]).trim().is_empty(), "a text block is blank")
}

fn check_block<'a>(body: &Value, index: usize, block: &'a Value, calls: &mut Calls<'a>) -> Checked {
    match text(&block["type"]) {
        "text" => not_blank(block),
        "tool_result" => Err("a tool_result comes after other content".to_owned()),
        "tool_use" => {
            require(is_name(text(&block["id"])), format!("bad tool_use id {}", block["id"]))?;
            require(block["input"].is_object(), "a tool_use's input must be an object")?;
            calls.call(&block["id"], &block["name"])
        }
        "thinking" => {
            require(block.get("cache_control").is_none(), "thinking cannot carry a cache mark")?;
            let is_intact = block["signature"] == signature(body, index, text(&block["thinking"]));
            require(
                is_intact,
                format!("messages.{index}: thinking, or what precedes it, was altered"),
            )
        }
        _ => Ok(()),
    }
}
