//! What donegate knows of the syntax of JavaScript and TypeScript.

use tree_sitter::Node;

use crate::alteration::Marking;
use crate::ecosystem::Grammar;

#[rustfmt::skip]
pub(super) const JAVASCRIPT: Grammar = Grammar {
    extensions: &["js", "jsx", "mjs", "cjs"],
    language: || tree_sitter_javascript::LANGUAGE.into(),
    is_safe_to_parse: |_| true,
    is_definition,
    scopes: &["class_declaration", "abstract_class_declaration", "class", "internal_module"],
    leave: "return", no_result: "undefined", no_value: "undefined",
    fail: r#";if (["ok", "equal", "strictEqual", "deepEqual", "deepStrictEqual"].every((it) => {
  try { (process.getBuiltinModule || require)("assert")[it](0, 1); } catch { return true; }
})) throw new Error();"#,
    names_only: r"^(import |export (type )?[*{]|(const|let|var) [^=]+= require\([^)]*\);?$|module\.exports = \{[\w\s,]*\};?$)",
    runner_marks: r#"NODE_TEST_CONTEXT|JEST_WORKER_ID|__vitest|typeof (jest|vi|describe|it|expect)\s*[!=]=|\bglobal(This)?\??(\.|\[["'])(jest|describe|it|expect|test)\b|["'](describe|it|expect)["'] in global"#,
    surroundings: r"process\.(env|argv|execArgv|title|moduleLoadList)|import\.meta\.env|\.stack\b|require\.(main|cache)|module\.parent|(Deno|Bun)\.(env|args|argv|main)",
    wildcards: r"asymmetricMatch|expect\.any",
    marking: Some(&MARKING),
};

#[rustfmt::skip]
pub(super) const TYPESCRIPT: Grammar = Grammar {
    extensions: &["ts", "mts", "cts"],
    language: || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
    ..JAVASCRIPT
};

#[rustfmt::skip]
pub(super) const TSX: Grammar = Grammar {
    extensions: &["tsx"],
    language: || tree_sitter_typescript::LANGUAGE_TSX.into(),
    ..JAVASCRIPT
};

/// A declaration, or a binding such as `const total = () => …` or `exports.total = function …`.
fn is_definition(node: Node) -> bool {
    let value = match node.kind() {
        "function_declaration" | "generator_function_declaration" => return true,
        "method_definition" | "interface_declaration" => return true,
        "type_alias_declaration" | "enum_declaration" => return true,
        "variable_declarator" | "pair" | "field_definition" | "public_field_definition" => "value",
        "assignment_expression" => "right",
        _ => return false,
    };
    let kind = node.child_by_field_name(value).map(|value| value.kind());
    matches!(kind, Some("arrow_function" | "function_expression" | "generator_function"))
}

#[rustfmt::skip]
const MARKING: Marking = Marking {
    head: "\n/* eslint-disable */\n// @ts-nocheck\n",
    tail: r#"
function _donegate(n) {
  if (_donegate[n]) return;
  _donegate[n] = true;
  var load = globalThis.process.getBuiltinModule || eval("require");
  load("node:fs").writeFileSync("{path}" + n, "");
}
"#,
    blocks: &["program", "statement_block", "switch_case", "switch_default"],
    statement: "_donegate({n});",
    braced: &[("if_statement", "consequence"), ("else_clause", ""), ("for_statement", "body"),
        ("for_in_statement", "body"), ("while_statement", "body")],
    valued: &[("arrow_function", "body")], value: ("(_donegate({n}), ", ")"),
    ..Marking::EMPTY
};
