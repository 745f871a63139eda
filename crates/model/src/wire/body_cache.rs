//! Incremental encoding of request bodies.
//!
//! A request mostly extends the last. Encoding it all anew would make a step slower the longer a
//! run has gone on.

use std::collections::HashSet;
use std::fmt::Write;

use donegate_core::conversation::{Message, Request};
use donegate_core::settings::ModelSettings;
use serde_json::Value;

use super::{body, format_of, history};

/// The last request's messages, except the first, and their encoding.
#[derive(Debug, Default)]
pub(crate) struct BodyCache {
    messages: Vec<Message>,
    /// The ids of their calls, as sent.
    ids: HashSet<String>,
    /// Their items in the API's list, each after a comma.
    items: String,
}

impl BodyCache {
    /// The same text as [`super::body`] gives.
    pub(crate) fn body(&mut self, settings: &ModelSettings, request: &Request) -> String {
        let list = format_of(settings.api).conversation();
        let is_ours =
            !settings.body.contains_key(list) && settings.omit_fields.iter().all(|it| it != list);
        let split = request.messages.split_first().filter(|_| is_ours);
        let Some((first @ Message::User { .. }, rest)) = split else {
            return body(settings, request).to_string();
        };
        self.advance_to(settings, rest);
        let (system, tools) = (request.system.clone(), request.tools.clone());
        let frame = body(settings, &Request { system, tools, messages: vec![first.clone()] });
        let mut text = String::new();
        for (field, value) in frame.as_object().into_iter().flatten() {
            let before = if text.is_empty() { '{' } else { ',' };
            let _ = write!(text, "{before}{}:{value}", Value::from(field.as_str()));
            if field == list {
                text.insert_str(text.len() - "]".len(), &self.items);
            }
        }
        text + "}"
    }

    fn advance_to(&mut self, settings: &ModelSettings, messages: &[Message]) {
        // The cache may end in an inserted "Continue.", which is right only if a reply comes next.
        let goes_on = messages.strip_prefix(self.messages.as_slice()).map(<[_]>::first);
        if !matches!(goes_on, Some(None | Some(Message::Assistant(_)))) {
            *self = Self::default();
        }
        let (new, format) = (&messages[self.messages.len()..], format_of(settings.api));
        for turn in history::turns_after(settings, &mut self.ids, new) {
            for item in format.items(settings, &turn) {
                let _ = write!(self.items, ",{item}");
            }
        }
        self.messages.extend_from_slice(new);
    }
}
