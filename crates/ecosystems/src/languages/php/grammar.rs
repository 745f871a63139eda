//! What donegate knows of the syntax of PHP.

use crate::alteration::Marking;
use crate::ecosystem::{Grammar, NEVER};

#[rustfmt::skip]
pub(super) const PHP: Grammar = Grammar {
    extensions: &["php"],
    language: || tree_sitter_php::LANGUAGE_PHP.into(),
    is_safe_to_parse: |_| true,
    is_definition: |node| matches!(node.kind(), "function_definition" | "method_declaration"),
    scopes: &["class_declaration", "trait_declaration", "interface_declaration"],
    leave: r"throw new \Error()", no_result: "null", no_value: "null", fail: r"throw new \Error();",
    names_only: r"^(<\?php|use |namespace [^{]*;|declare\(|require|include)",
    runner_marks: r"PHPUNIT_|_exists\([^)]*PHPUnit|runningUnitTests",
    surroundings: r"debug_backtrace|getTrace|\$_(SERVER|ENV)|\$argv|getenv|get_included_files|get_declared_classes",
    wildcards: NEVER,
    marking: Some(&MARKING),
};

#[rustfmt::skip]
const MARKING: Marking = Marking {
    blocks: &["program", "compound_statement", "colon_block", "case_statement", "default_statement"],
    statement: r"$GLOBALS['donegate{n}'] ??= \touch('{path}{n}');",
    braced: &[("if_statement", "body"), ("else_clause", "body")],
    valued: &[("arrow_function", "body"), ("match_conditional_expression", "return_expression"),
        ("match_default_expression", "return_expression")],
    value: (r"[$GLOBALS['donegate{n}'] ??= \touch('{path}{n}'), ", "][1]"),
    ..Marking::EMPTY
};
