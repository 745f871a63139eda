//! Limits on a reply's size, checked on the JSON text before it is parsed.

use bstr::ByteSlice;
use serde_json::Value;

use super::Draft;
use super::problem::Problem;

/// Room for the longest replies that models write, at a few hundred bytes of framing a token.
pub(crate) const MAX_REPLY_BYTES: usize = 64 << 20;
/// Of one event of a stream, or of a reply that comes as one document.
pub(crate) const MAX_EVENT_BYTES: usize = 16 << 20;
pub(crate) const MAX_ERROR_BYTES: usize = 64 << 10;
pub(crate) const MAX_CALLS: usize = 1000;
/// In one piece of JSON. Parsed, a value can take a hundred times the size of its text.
pub(crate) const MAX_VALUES: usize = 500_000;
/// The log nests what it stores further, and `serde_json` cannot read past 128 levels.
pub(crate) const MAX_DEPTH: usize = 64;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Excess {
    #[error("a reply of more than {} MiB", MAX_REPLY_BYTES >> 20)]
    Reply,
    #[error("more than {} MiB in one piece of JSON", MAX_EVENT_BYTES >> 20)]
    Event,
    #[error("more than {MAX_VALUES} values in one piece of JSON")]
    Values,
    #[error("more than {MAX_CALLS} tool calls in one reply")]
    Calls,
    #[error("arguments or blocks that nest more than {MAX_DEPTH} deep")]
    Depth,
}

/// Parses a stream's event or a whole reply, within the limits.
pub(crate) fn parse(json: &[u8]) -> Result<Value, Problem> {
    if json.len() > MAX_EVENT_BYTES {
        return Err(Excess::Event.into());
    } else if Shape::has_too_many_values(json) {
        return Err(Excess::Values.into());
    }
    serde_json::from_slice(json).map_err(Problem::unreadable)
}

/// Refuses a reply that the log should not hold.
pub(super) fn admit(Draft { calls, blocks, .. }: &Draft) -> Result<(), Excess> {
    if calls.len() > MAX_CALLS {
        return Err(Excess::Calls);
    }
    let blocks = blocks.as_ref().map(Value::to_string);
    calls.iter().map(|call| &call.arguments).chain(&blocks).try_for_each(|json| {
        match Shape::of(json.as_bytes()) {
            shape if shape.depth > MAX_DEPTH => Err(Excess::Depth),
            shape if shape.values > MAX_VALUES => Err(Excess::Values),
            _ => Ok(()),
        }
    })
}

/// The depth and size of a JSON text, measured in constant memory whether it is valid or not.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Shape {
    pub depth: usize,
    /// The number of nested values. An empty list or object counts as holding one.
    pub values: usize,
}

impl Shape {
    pub(crate) fn of(mut json: &[u8]) -> Self {
        let (mut shape, mut open) = (Self::default(), 0_usize);
        while let [byte, rest @ ..] = json {
            json = rest;
            match byte {
                b'"' => json = after_string(rest),
                b'[' | b'{' => {
                    open += 1;
                    shape.depth = shape.depth.max(open);
                    shape.values += 1;
                }
                b']' | b'}' => open = open.saturating_sub(1),
                b',' => shape.values += 1,
                _ => {}
            }
        }
        shape
    }

    pub(crate) fn has_too_many_values(json: &[u8]) -> bool {
        json.len() > MAX_VALUES && Self::of(json).values > MAX_VALUES
    }
}

fn after_string(mut json: &[u8]) -> &[u8] {
    while let Some(at) = json.find_byteset(br#""\"#) {
        if json[at] == b'"' {
            return &json[at + 1..];
        }
        json = json.get(at + 2..).unwrap_or_default();
    }
    &[]
}
