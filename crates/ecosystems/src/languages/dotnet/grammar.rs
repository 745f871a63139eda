//! What donegate knows of the syntax of C#.

use crate::ecosystem::{Grammar, NEVER};

#[rustfmt::skip]
pub(super) const C_SHARP: Grammar = Grammar {
    extensions: &["cs"],
    language: || tree_sitter_c_sharp::LANGUAGE.into(),
    is_safe_to_parse: |_| true,
    is_definition: |node| node.kind() == "method_declaration",
    scopes: &["namespace_declaration", "class_declaration", "struct_declaration"],
    leave: "throw new System.Exception()", no_result: "=> throw new System.Exception()",
    no_value: "", fail: "throw new System.Exception();",
    names_only: "^(using |namespace [^{]*;)",
    runner_marks: r#"(?i)"(xunit|nunit|testhost|Microsoft\.VisualStudio\.Test)"#,
    surroundings: "StackTrace|GetAssemblies|GetEnvironmentVariable|GetCommandLineArgs|ProcessName",
    wildcards: NEVER,
    marking: None,
};
