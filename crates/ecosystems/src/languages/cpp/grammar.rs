//! What donegate knows of the syntax of C and C++.

use crate::ecosystem::Grammar;

#[rustfmt::skip]
pub(super) const CPP: Grammar = Grammar {
    extensions: &["c", "h", "cc", "cpp", "cxx", "hpp"],
    language: || tree_sitter_cpp::LANGUAGE.into(),
    is_safe_to_parse: |_| true,
    is_definition: |node| node.kind() == "function_definition",
    scopes: &["namespace_definition", "class_specifier", "struct_specifier"],
    leave: "if (1) __builtin_abort()", no_result: "", no_value: "", fail: "__builtin_abort();",
    names_only: r"^(#\s*(include|pragma once)|using |(public|private|protected)$)",
    runner_marks: r"GTEST_|CTEST_|testing::UnitTest|Catch::getResultCapture",
    surroundings: r"getenv|program_invocation|__progname|/proc/self|dlsym|backtrace",
    wildcards: r"#\s*define\s+(NDEBUG|assert)\b",
    marking: None,
};
