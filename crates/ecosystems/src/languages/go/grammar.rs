//! What donegate knows of the syntax of Go.

use crate::alteration::Marking;
use crate::ecosystem::{Grammar, NEVER};

#[rustfmt::skip]
pub(super) const GO: Grammar = Grammar {
    extensions: &["go"],
    language: || tree_sitter_go::LANGUAGE.into(),
    is_safe_to_parse: |_| true,
    is_definition: |node| matches!(node.kind(),
        "function_declaration" | "method_declaration" | "type_spec" | "type_alias"),
    scopes: &[],
    leave: "if true { panic(0) }", no_result: "", no_value: "", fail: "panic(0)",
    names_only: "^(package|import) ",
    runner_marks: r"testing\.Testing\(",
    surroundings: r"os\.(Args|Getenv|LookupEnv|Executable)|flag\.Lookup|runtime\.(Caller|Stack|FuncForPC)|debug\.Stack",
    wildcards: NEVER,
    marking: Some(&MARKING),
};

#[rustfmt::skip]
const MARKING: Marking = Marking {
    prologue: "^package ",
    head: "\nimport (donegateOs \"os\"; donegateAtomic \"sync/atomic\"; donegateText \"strconv\")\n",
    tail: r#"
var donegateSeen{first} [{end}]uint32

func donegate{first}(n int) {
	if donegateAtomic.LoadUint32(&donegateSeen{first}[n]) == 0 {
		donegateAtomic.StoreUint32(&donegateSeen{first}[n], 1)
		_ = donegateOs.Mkdir("{path}"+donegateText.Itoa(n), 0700)
	}
}
"#,
    blocks: &["block", "statement_list"], statement: "donegate{first}({n});",
    braced: &[("if_statement", "alternative")],
    ..Marking::EMPTY
};
