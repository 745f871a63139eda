//! What donegate knows of the syntax of Python.

use crate::alteration::Marking;
use crate::ecosystem::Grammar;

#[rustfmt::skip]
pub(super) const PYTHON: Grammar = Grammar {
    extensions: &["py", "pyi"],
    language: || tree_sitter_python::LANGUAGE.into(),
    is_safe_to_parse: super::indents::is_safe_to_parse,
    is_definition: |node| node.kind() == "function_definition",
    scopes: &["class_definition"],
    leave: "return", no_result: "None", no_value: "None", fail: "assert False",
    names_only: r"^(import |from \S+ import |pass$|\.\.\.$|__all__\b)",
    runner_marks: r"PYTEST_[A-Z_]+|\b_pytest\b|_called_from_test|__debug__ and|(try:|^\s)\s*import pytest\b",
    surroundings: r"\bmodules\b|argv|environ|getenv|_getframe|currentframe|stack\(|f_back|co_name|co_filename|__main__\W*\.|cmdline|__subclasses__|find_spec",
    wildcards: r#"class \w+\((int|float|str|bytes|Decimal)\): __eq__|pytest(\.| import .*\b)approx\b|mock\.ANY\b|mock import .*\bANY\b|__eq__["']?\s*[=:,]\s*lambda[^:]*:\s*(True|1)\b|__ne__["']?\s*[=:,]\s*lambda[^:]*:\s*False"#,
    marking: Some(&MARKING),
};

#[rustfmt::skip]
const MARKING: Marking = Marking {
    prologue: r#"(?s)^(#!/|from __future__ |[rRuU]?["'].*["']$)"#,
    head: r#"

# fmt: off
# flake8: noqa
# mypy: ignore-errors
# pylint: skip-file
# isort: off
pass
def _donegate(n, seen=set(), os=__import__("posix")):
    if n not in seen:
        seen.add(n)
        os.close(os.open("{path}%d" % n, os.O_CREAT))
"#,
    blocks: &["module", "block"], statement: "_donegate({n});",
    valued: &[("lambda", "body"), ("elif_clause", "condition")],
    value: ("(_donegate({n}) or (", "))"),
    ..Marking::EMPTY
};
