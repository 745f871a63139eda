//! What donegate knows of the syntax of Rust.

use tree_sitter::Node;

use crate::alteration::Marking;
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
    runner_marks: r#"NEXTEST|(&& |!)cfg!\(debug_assertions|cfg!\(debug_assertions\) &&|RUST_TEST_|\bcfg!\(\s*test\s*\)|"/?deps/?"\)"#,
    surroundings: r"env::(var|args|current_exe)|thread::current|Backtrace|Location::caller|/proc/self",
    wildcards: NEVER,
    marking: Some(&MARKING),
};

#[rustfmt::skip]
const MARKING: Marking = Marking {
    head: "#![cfg_attr(rustfmt, rustfmt::skip)] ", prologue: NEVER,
    blocks: &["block"],
    statement: "#[allow(warnings, unused, unused_extern_crates, unused_qualifications, \
        clippy::all, clippy::pedantic, clippy::restriction)] { extern crate std; \
        static RAN: std::sync::Once = std::sync::Once::new(); \
        RAN.call_once(|| { let _ = std::fs::create_dir(\"{path}{n}\"); }); };",
    braced: &[("else_clause", ""), ("match_arm", "value"), ("closure_expression", "body")],
    is_closed,
    ..Marking::EMPTY
};

/// Code that the compiler may evaluate, and macros outside any function.
fn is_closed(node: Node) -> bool {
    let is_const = |function: Node| {
        let mut parts = (function.walk(), function.walk());
        let modifiers =
            function.children(&mut parts.0).find(|it| it.kind() == "function_modifiers");
        modifiers.is_some_and(|it| it.children(&mut parts.1).any(|it| it.kind() == "const"))
    };
    let is_constant = || {
        std::iter::successors(node.parent(), Node::parent).find_map(|it| match it.kind() {
            "closure_expression" => Some(false),
            "function_item" => Some(is_const(it)),
            "const_item" | "static_item" | "enum_item" | "const_block" | "type_arguments"
            | "array_type" => Some(true),
            _ => None,
        })
    };
    match node.kind() {
        "block" | "match_block" => is_constant() == Some(true),
        "macro_invocation" => is_constant().is_none(),
        kind => kind == "macro_definition",
    }
}
