//! What donegate knows of the syntax of Rust.

use crate::ecosystem::{Grammar, NEVER};

#[rustfmt::skip]
pub(super) const RUST: Grammar = Grammar {
    extensions: &["rs"],
    language: || tree_sitter_rust::LANGUAGE.into(),
    is_safe_to_parse: |_| true,
    is_definition: |node| matches!(node.kind(), "function_item" | "function_signature_item"
        | "struct_item" | "enum_item" | "union_item" | "type_item" | "const_item"
        | "static_item" | "macro_definition"),
    scopes: &["impl_item", "trait_item", "mod_item"],
    leave: "if true { panic!() }", no_result: "", no_value: "", fail: "if true { panic!() }",
    names_only: r"^(pub(\([^)]*\))? )?(use |mod \w+;)",
    runner_marks: r#"NEXTEST|RUST_TEST_|\bcfg!\(\s*test\s*\)|"/?deps/?"\)"#,
    surroundings: r"env::(var|args|current_exe)|thread::current|Backtrace|Location::caller|/proc/self",
    wildcards: NEVER,
};
