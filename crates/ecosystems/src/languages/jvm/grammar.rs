//! What donegate knows of the syntax of Java and Kotlin.

use crate::alteration::Marking;
use crate::ecosystem::{Grammar, NEVER};

#[rustfmt::skip]
pub(super) const JAVA: Grammar = Grammar {
    extensions: &["java"],
    language: || tree_sitter_java::LANGUAGE.into(),
    is_safe_to_parse: |_| true,
    is_definition: |node| node.kind() == "method_declaration",
    scopes: &["class_declaration", "interface_declaration", "record_declaration"],
    leave: "if (true) throw new Error()", no_result: "", no_value: "",
    fail: "if (true) throw new Error();",
    names_only: "^(package|import) ",
    runner_marks: r#""org\.(junit|testng|gradle\.test)|surefire"#,
    surroundings: r"[sS]tackTrace|StackWalker|Class\.forName|getProperty|getenv|getResource|currentThread",
    wildcards: NEVER,
    marking: Some(&MARKING),
};

#[rustfmt::skip]
pub(super) const KOTLIN: Grammar = Grammar {
    extensions: &["kt"],
    language: || tree_sitter_kotlin_ng::LANGUAGE.into(),
    is_definition: |node| node.kind() == "function_declaration",
    scopes: &["class_declaration", "object_declaration"],
    leave: "if (true) throw Error()", no_result: "= throw Error()", fail: "throw Error();",
    marking: None,
    ..JAVA
};

#[rustfmt::skip]
const MARKING: Marking = Marking {
    blocks: &["block", "constructor_body", "switch_block_statement_group"],
    statement: "if (System.getProperties().putIfAbsent(\"donegate{n}\", \"\") == null) \
        new java.io.File(\"{path}{n}\").mkdir();",
    braced: &[("if_statement", "consequence"), ("if_statement", "alternative"),
        ("for_statement", "body"), ("enhanced_for_statement", "body"), ("while_statement", "body")],
    ..Marking::EMPTY
};
