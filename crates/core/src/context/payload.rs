//! Leaving base64 out of a file's text. It costs many tokens, and tells a model nothing.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Keys, hashes and long names are shorter.
const MIN_PAYLOAD_BYTES: usize = 400;

/// `text` with a mark in place of each payload. Every line keeps its number.
pub fn without_payloads(text: &str) -> Cow<'_, str> {
    // On one line, or wrapped: by line breaks, or by `\n` inside a string.
    const RUN: &str =
        r"(?:base64,)?[A-Za-z0-9+/]{60,}(?:(?:\r?\n[ \t]*|\\n)[A-Za-z0-9+/]{60,})*={0,2}";
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(RUN).expect("the pattern is valid"));
    PATTERN.replace_all(text, |found: &Captures| {
        let label = if found[0].starts_with("base64,") { "base64," } else { "" };
        let run = &found[0][label.len()..];
        // Lists of hashes, digits and rulers have letters of one case at most.
        let has_both_cases = run.contains(char::is_uppercase) && run.contains(char::is_lowercase);
        if run.len() < MIN_PAYLOAD_BYTES || (label.is_empty() && !has_both_cases) {
            return found[0].to_owned();
        }
        let breaks = "\n".repeat(run.matches('\n').count());
        format!("{label}[… {} bytes of base64 left out …]{breaks}", run.len())
    })
}

/// Whether `text` has a mark of [`without_payloads`]. To write it back would lose the payload.
pub fn has_payload_mark(text: &str) -> bool {
    let mut marks = text.match_indices(" bytes of base64 left out …]");
    marks.any(|(at, _)| text[..at].ends_with(|c: char| c.is_ascii_digit()))
}

#[test]
fn payloads_go_and_all_else_stays_on_its_line() {
    let line = "iVBORw0KGgo+".repeat(6);
    let inline = format!("<img src=\"data:image/png;base64,{}==\">\nend", line.repeat(9));
    let wrapped = format!("begin\r\n{}end", format!("{line}\r\n").repeat(9));
    for text in [inline, wrapped] {
        let shown = without_payloads(&text);
        assert!(has_payload_mark(&shown) && !shown.contains("iVBOR") && shown.ends_with("\nend"));
        assert_eq!(shown.lines().count(), text.lines().count());
    }
    for text in [line, format!("{}\n", "0123456789abcdef".repeat(4)).repeat(20)] {
        assert_eq!(without_payloads(&text), text);
    }
}
