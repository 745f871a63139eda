//! Recognising a tool call that came as text, because the server did not parse the model's format.

use std::sync::LazyLock;

use regex::Regex;

use super::Thread;
use crate::conversation::Reply;

impl Thread {
    /// Such a call is never run, since text may only be quoting one from a file.
    pub(crate) fn has_call_as_text(&self, reply: &Reply) -> bool {
        reply.is_text_only() && self.tools.iter().any(|tool| calls(&reply.text, tool.name()))
    }
}

fn calls(text: &str, tool: &str) -> bool {
    const MARKS: &str = r#"<\|?tool.call|\[TOOL_CALLS\]|<\|python_tag\|>|<function[=>]|<invoke name=|to=functions\.|tool▁call|"(arguments|parameters)" ?:"#;
    static MARK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(MARKS).expect("the pattern is valid"));
    let is_named = text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|it| it == tool);
    let after_name = text.trim().trim_start_matches(['[', '`']).strip_prefix(tool);
    (is_named && MARK.is_match(text)) || after_name.is_some_and(|rest| rest.starts_with('('))
}

#[test]
fn calls_are_told_from_words_about_tools() {
    for text in [
        "I will look.\n<tool_call>\n{\"name\": \"search\", \"arguments\": {}}\n</tool_call>",
        "```json\n{\"name\": \"search\", \"parameters\": {\"pattern\": \"a\"}}\n```",
        "<function=search>\n<parameter=pattern>a</parameter>\n</function>",
        "[TOOL_CALLS]search[ARGS]{}",
        "[search(pattern=\"a\")]",
    ] {
        assert!(calls(text, "search"), "{text}");
    }
    for text in ["I fixed search(), and it passes.", "The file has {\"name\": \"search\"}."] {
        assert!(!calls(text, "search"), "{text}");
    }
}
