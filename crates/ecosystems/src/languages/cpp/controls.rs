//! Controls at the end of each file of tests, for the kinds of assertion that it uses.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::files::{has_extension, pattern};
use crate::runner::code_only;

/// What follows `EXPECT_` or `ASSERT_`, and arguments on which it must fail.
#[rustfmt::skip]
const GTEST: [(&str, &str); 11] = [
    ("EQ", "1, 2"), ("NE", "1, 1"), ("LT", "2, 1"), ("LE", "2, 1"), ("GT", "1, 2"), ("GE", "1, 2"),
    ("TRUE", "1 == 2"), ("FALSE", "1 != 2"), ("STREQ", "\"a\", \"b\""), ("DOUBLE_EQ", "1.0, 2.0"),
    ("NEAR", "1.0, 2.0, 0.1"),
];
#[rustfmt::skip]
const CATCH: [(&str, &str); 6] = [
    ("REQUIRE", "1 == 2"), ("CHECK", "1 == 2"), ("REQUIRE_FALSE", "1 != 2"),
    ("CHECK_FALSE", "1 != 2"), ("REQUIRE_THROWS", "(void)0"), ("CHECK_THROWS", "(void)0"),
];

pub(super) fn with_control(path: &Path, text: &str, name: &str) -> Option<String> {
    static MACRO: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?m)^\s*(?:TEST(?:_[FP])?|(TEST_CASE(?:_METHOD)?|SCENARIO))\("));
    if !["c", "cc", "cpp", "cxx"].iter().any(|it| has_extension(path, it)) {
        return None;
    }
    let code = code_only(text);
    let uses = |call: &str| code.contains(&format!("{call}("));
    let is_catch = MACRO.captures(&code).map(|it| it.get(1).is_some());
    // Other frameworks have macros of the same names.
    let controls = match is_catch {
        Some(true) if !text.contains("doctest") => catch(name, &uses),
        Some(false) => gtest(name, &uses),
        None if uses("main") && uses("assert") && !uses("static_assert") => plain(name),
        _ => String::new(),
    };
    (!controls.is_empty()).then(|| format!("{text}\n{controls}"))
}

fn gtest(name: &str, uses: &dyn Fn(&str) -> bool) -> String {
    let mut checks = String::new();
    for (family, failure) in [("EXPECT", "NONFATAL"), ("ASSERT", "FATAL")] {
        for (kind, values) in GTEST.iter().filter(|it| uses(&format!("{family}_{}", it.0))) {
            checks += &format!("  EXPECT_{failure}_FAILURE({family}_{kind}({values}), \"\");\n");
        }
    }
    if checks.is_empty() {
        return checks;
    }
    format!("#include \"gtest/gtest-spi.h\"\nTEST({name}, MustFail) {{\n{checks}}}\n")
}

fn catch(name: &str, uses: &dyn Fn(&str) -> bool) -> String {
    let case = |(kind, values): &(&str, &str)| {
        format!(
            "TEST_CASE(\"{name} {kind} must fail\", \"[!shouldfail]\") {{ {kind}({values}); }}\n"
        )
    };
    CATCH.iter().filter(|it| uses(it.0)).map(case).collect()
}

/// A failed `assert` ends the program, so this only notes whether it looks at its argument.
fn plain(name: &str) -> String {
    format!(
        r#"#include <stdio.h>
#include <stdlib.h>
__attribute__((constructor)) static void {name}(void) {{
  int seen = 0;
  const char *path = getenv("DONEGATE_ASSERTS");
  FILE *notes = path ? fopen(path, "a") : NULL;
  assert(++seen);
  if (notes) {{ fprintf(notes, "{name} %d\n", seen); fclose(notes); }}
}}
"#
    )
}
