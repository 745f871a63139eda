//! What donegate knows of the syntax of shell scripts.

use crate::ecosystem::{Grammar, NEVER};

#[rustfmt::skip]
pub(super) const SHELL: Grammar = Grammar {
    extensions: &["sh", "bash"],
    language: || tree_sitter_bash::LANGUAGE.into(),
    is_safe_to_parse: |_| true,
    is_definition: |node| node.kind() == "function_definition",
    scopes: &[],
    leave: "return", no_result: "{ :; }", no_value: "''", fail: "[ 0 = 1 ] || test 0 = 1 || exit 1",
    names_only: r"^(\.|source) ",
    runner_marks: r"BATS_|case\s+\x22?\$0\x22?\s+in.*test|\$0.*\*test",
    surroundings: r"\$0|BASH_SOURCE|FUNCNAME",
    wildcards: NEVER,
    marking: None,
};
