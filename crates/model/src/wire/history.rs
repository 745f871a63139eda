//! Repairs a conversation so that every API accepts it, whichever model wrote it and however badly.
//!
//! Each message is rewritten from itself and earlier ones alone, so a request that extends another
//! gives a body that extends the other's, and the provider's cache and signatures hold.

use std::collections::{HashSet, VecDeque};

use donegate_core::conversation::{Ending, Message, Reply, Request, ToolCall};
use donegate_core::settings::ModelSettings;
use serde_json::{Map, Value, json};

const NOTHING: &str = "(empty)";
const GO_ON: &str = "Continue.";
const NOT_RUN: &str = "This call was not run, because the reply that made it was unfinished.";
/// The lowest limit among the APIs.
const LONGEST_ID: usize = 40;
pub(crate) const LONGEST_NAME: usize = 64;

pub(crate) enum Turn<'a> {
    User(&'a str),
    Assistant(AssistantTurn<'a>),
    Results(Vec<CallResult<'a>>),
}

pub(crate) struct AssistantTurn<'a> {
    /// Empty if it was blank.
    pub(super) text: &'a str,
    /// With ids and names that every API takes, and a JSON object for arguments.
    pub(super) calls: Vec<ToolCall>,
    /// The provider's raw blocks, but only if they came from the model that is being called.
    pub(super) blocks: Option<&'a Value>,
}

pub(crate) struct CallResult<'a> {
    pub(super) call_id: String,
    pub(super) text: &'a str,
    pub(super) is_error: bool,
}

pub(super) fn turns<'a>(settings: &ModelSettings, request: &'a Request) -> Vec<Turn<'a>> {
    History::default().of(settings, &request.messages).turns
}

/// The turns for `messages`, which continue a request whose tool calls had these `ids`.
pub(super) fn turns_after<'a>(
    settings: &ModelSettings,
    ids: &mut HashSet<String>,
    messages: &'a [Message],
) -> Vec<Turn<'a>> {
    let before = History { ids: std::mem::take(ids), paused: true, ..History::default() };
    let history = before.of(settings, messages);
    *ids = history.ids;
    history.turns
}

#[derive(Default)]
struct History<'a> {
    turns: Vec<Turn<'a>>,
    ids: HashSet<String>,
    /// The last reply's calls that have no result yet: the recorded id, and the id as sent.
    open: VecDeque<(&'a str, String)>,
    unfinished: bool,
    /// Whether the model may continue its own turn, with no user message in between.
    paused: bool,
}

impl<'a> History<'a> {
    fn of(mut self, settings: &ModelSettings, messages: &'a [Message]) -> Self {
        for message in messages {
            match message {
                Message::User { text } => {
                    self.close_calls();
                    self.push(Turn::User(filled(text)));
                }
                Message::Assistant(reply) => self.reply(settings, reply),
                Message::ToolResult { call_id, text, is_error } => {
                    let call_id = self.sent_id(call_id);
                    self.answer(CallResult { call_id, text: filled(text), is_error: *is_error });
                }
            }
        }
        self.prompt_if_needed();
        self
    }

    fn push(&mut self, turn: Turn<'a>) {
        self.paused = false;
        self.turns.push(turn);
    }

    fn reply(&mut self, settings: &ModelSettings, reply: &'a Reply) {
        let own =
            reply.native.as_ref().filter(|n| n.api == settings.api && n.model == settings.name);
        let paused = reply.ending == Ending::Paused && own.is_some();
        let text = if reply.text.trim().is_empty() { "" } else { &reply.text };
        self.prompt_if_needed();
        if text.is_empty() && reply.calls.is_empty() && !paused {
            return;
        }
        let calls: Vec<ToolCall> = reply.calls.iter().map(|call| self.repair(call)).collect();
        let blocks = own.map(|native| &native.blocks);
        self.push(Turn::Assistant(AssistantTurn { text, calls, blocks }));
        self.unfinished = reply.ending != Ending::Complete;
        self.paused = paused;
    }

    fn repair(&mut self, call: &'a ToolCall) -> ToolCall {
        let is_fit = call.id.len() <= LONGEST_ID && call.id.chars().all(is_plain);
        let id = claim(&mut self.ids, if is_fit { &call.id } else { "" });
        self.open.push_back((&call.id, id.clone()));
        let name = if call.name.is_empty() { "unnamed" } else { &call.name };
        let name = name.chars().take(LONGEST_NAME).map(|c| if is_plain(c) { c } else { '_' });
        let is_object = serde_json::from_str::<Map<String, Value>>(&call.arguments).is_ok();
        let arguments = if is_object { &call.arguments } else { "{}" };
        ToolCall { id, name: name.collect(), arguments: arguments.to_owned() }
    }

    fn sent_id(&mut self, recorded: &str) -> String {
        let place = self.open.iter().position(|(id, _)| *id == recorded);
        place.and_then(|at| self.open.remove(at)).map_or_else(|| recorded.to_owned(), |(_, id)| id)
    }

    fn answer(&mut self, answer: CallResult<'a>) {
        match self.turns.last_mut() {
            Some(Turn::Results(answers)) => answers.push(answer),
            _ => self.push(Turn::Results(vec![answer])),
        }
    }

    /// The calls of an unfinished reply never ran, yet every API wants a result for each. A result
    /// missing after a finished reply is the caller's mistake, and is left for the API to refuse.
    fn close_calls(&mut self) {
        for (_, call_id) in std::mem::take(&mut self.open) {
            if self.unfinished {
                self.answer(CallResult { call_id, text: NOT_RUN, is_error: true });
            }
        }
    }

    /// Unless the reply was paused, the APIs want a user message or a result before the next one.
    fn prompt_if_needed(&mut self) {
        self.close_calls();
        if !self.paused && matches!(self.turns.last(), None | Some(Turn::Assistant(_))) {
            self.push(Turn::User(GO_ON));
        }
    }
}

/// Gives each call an id that is not empty and is unique in the conversation.
pub(crate) fn with_unique_ids(mut reply: Reply, request: &Request) -> Reply {
    let earlier = request.messages.iter().flat_map(|message| match message {
        Message::Assistant(reply) => reply.calls.as_slice(),
        Message::User { .. } | Message::ToolResult { .. } => &[],
    });
    if let [call] = reply.calls.as_slice()
        && !call.id.is_empty()
        && earlier.clone().all(|it| it.id != call.id)
    {
        return reply;
    }
    let mut taken = earlier.map(|call| call.id.clone()).collect();
    for call in &mut reply.calls {
        call.id = claim(&mut taken, &call.id);
    }
    reply
}

fn claim(taken: &mut HashSet<String>, wanted: &str) -> String {
    let mut id = wanted.to_owned();
    let mut number = taken.len();
    while id.is_empty() || taken.contains(&id) {
        // Nine letters and digits, which is all that Mistral's models accept.
        id = format!("call{number:05}");
        number += 1;
    }
    taken.insert(id.clone());
    id
}

pub(crate) fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn filled(text: &str) -> &str {
    if text.trim().is_empty() { NOTHING } else { text }
}

impl AssistantTurn<'_> {
    /// The provider's raw blocks, or else `text` and a block of type `kind` for each call. `fill`
    /// writes a repaired call into its block.
    pub(super) fn to_blocks(
        &self,
        text: Option<Value>,
        kind: &str,
        fill: impl Fn(&mut Value, &ToolCall),
    ) -> Vec<Value> {
        let is_call = |block: &Value| block["type"] == kind;
        let raw = self.blocks.and_then(Value::as_array);
        let raw = raw.filter(|raw| raw.iter().filter(|it| is_call(it)).count() == self.calls.len());
        let plain = text.into_iter().chain(self.calls.iter().map(|_| json!({"type": kind})));
        let mut blocks = raw.cloned().unwrap_or_else(|| plain.collect());
        for (block, call) in blocks.iter_mut().filter(|it| is_call(it)).zip(&self.calls) {
            fill(block, call);
        }
        blocks
    }
}
