//! What donegate knows of the syntax of Ruby.

use crate::alteration::Marking;
use crate::ecosystem::Grammar;

#[rustfmt::skip]
pub(super) const RUBY: Grammar = Grammar {
    extensions: &["rb"],
    language: || tree_sitter_ruby::LANGUAGE.into(),
    is_safe_to_parse: |_| true,
    is_definition: |node| matches!(node.kind(), "method" | "singleton_method"),
    scopes: &["class", "module"],
    leave: "return", no_result: "nil", no_value: "nil", fail: "raise",
    names_only: r"^(require|require_relative|autoload)\b|^(private|module_function)$",
    runner_marks: r"(defined\?|const_defined\?)[ (:'\x22]*(RSpec|Mini[tT]est|Test::Unit)|\.env\.test\?",
    surroundings: r"\bcaller(_locations)?\b|\$0|\$PROGRAM_NAME|\$LOADED_FEATURES|\bARGV\b|\bENV\b|loaded_specs",
    wildcards: r"define_(singleton_)?method\(:(==|eql\?)\)\s*\{\s*(\|[^|]*\|)?\s*true",
    marking: Some(&MARKING),
};

#[rustfmt::skip]
const MARKING: Marking = Marking {
    head: "\n# rubocop:disable all\n",
    blocks: &["program", "body_statement", "block_body", "then", "else", "do", "begin", "ensure"],
    statement: "$donegate{n} ||= ::File.write('{path}{n}', '');",
    valued: &[("method", "body"), ("singleton_method", "body"), ("elsif", "condition"),
        ("if_modifier", "body"), ("unless_modifier", "body")],
    value: ("($donegate{n} ||= ::File.write('{path}{n}', ''); ", ")"),
    ..Marking::EMPTY
};
