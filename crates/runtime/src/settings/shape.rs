//! Limits on the shape of one layer, checked before any work that grows with it.

use serde_json::Value;
use toml::de::DeValue;
use toml_parser::lexer::TokenKind;

/// The settings go into the log, whose reader takes 128 levels.
const MAX_DEPTH: usize = 64;
const MAX_VALUES: usize = 20_000;
/// Every value stores its whole key, so a long key costs memory for each value below it.
const MAX_KEY_BYTES: usize = 1024;

#[derive(Debug, thiserror::Error)]
pub(super) enum Oversize {
    #[error("the settings nest past the limit of {MAX_DEPTH} levels. Keep them flatter")]
    Depth,
    #[error(
        "the settings are over the limit of {MAX_VALUES} values. Use globs in place of long lists"
    )]
    Values,
    #[error("a key, with its tables, is over the limit of {MAX_KEY_BYTES} bytes. Shorten it")]
    Key,
}

/// The offset at which TOML nests too deep. The parser bounds brackets and dotted keys each on
/// their own, and the two together can overflow a stack.
pub(super) fn too_deep_at(text: &str) -> Option<usize> {
    let (mut depth, mut open) = (0, Vec::new());
    for token in toml_parser::Source::new(text).lex() {
        match token.kind() {
            TokenKind::Dot => depth += 1,
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => {
                depth += 1;
                open.push(depth);
            }
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => {
                depth = open.pop().map_or(0, |inside| inside - 1);
            }
            TokenKind::Comma | TokenKind::Newline => depth = open.last().copied().unwrap_or(0),
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Some(token.span().start());
        }
    }
    None
}

pub(super) fn check_toml(top: &DeValue) -> Result<(), Oversize> {
    check(top, |value| match value {
        DeValue::Table(table) => {
            table.iter().map(|(name, value)| (name.get_ref().len(), value.get_ref())).collect()
        }
        DeValue::Array(items) => items.iter().map(|item| (0, item.get_ref())).collect(),
        _ => Vec::new(),
    })
}

pub(super) fn check_json(top: &Value) -> Result<(), Oversize> {
    check(top, |value| match value {
        Value::Object(table) => table.iter().map(|(name, value)| (name.len(), value)).collect(),
        Value::Array(items) => items.iter().map(|item| (0, item)).collect(),
        _ => Vec::new(),
    })
}

/// `below` returns a value's children, each with the length of its name.
fn check<'a, T>(top: &'a T, below: impl Fn(&'a T) -> Vec<(usize, &'a T)>) -> Result<(), Oversize> {
    let (mut pending, mut values) = (vec![(top, 0, 0)], 0);
    while let Some((value, depth, key_bytes)) = pending.pop() {
        let held = below(value);
        values += held.len();
        if depth > MAX_DEPTH {
            return Err(Oversize::Depth);
        } else if key_bytes > MAX_KEY_BYTES {
            return Err(Oversize::Key);
        } else if values > MAX_VALUES {
            return Err(Oversize::Values);
        }
        pending.extend(held.into_iter().map(|(name, value)| (value, depth + 1, key_bytes + name)));
    }
    Ok(())
}
