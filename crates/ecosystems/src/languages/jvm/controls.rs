//! Controls: a test in each class of tests that counts the failures of false assertions.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::files::{has_extension, pattern};
use crate::runner::{code_only, with_member};

static TEST: LazyLock<Regex> = LazyLock::new(|| pattern(r"@(?:\w+\.)*(Parameterized)?Test\b"));
static CALL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[^\w.]((?:[\w.]*(?:Assert|Assertions)\.)?(assert\w+))\("));

/// An assertion, and what follows it to make it fail.
const KINDS: [(&str, &str); 7] = [
    ("assertEquals", "(1, 2)"),
    ("assertNotEquals", "(1, 1)"),
    ("assertTrue", "(false)"),
    ("assertFalse", "(true)"),
    ("assertNull", "(\"\")"),
    ("assertSame", "(\"a\", \"b\")"),
    ("assertThat", "(1).isEqualTo(2)"),
];

pub(super) fn with_control(path: &Path, text: &str, name: &str) -> Option<String> {
    let is_kotlin = has_extension(path, "kt");
    if !is_kotlin && !has_extension(path, "java") {
        return None;
    }
    let code = code_only(text);
    let mark = TEST.captures(&code)?;
    let mark = if mark.get(1).is_some() { "@org.junit.jupiter.api.Test" } else { &mark[0] };
    let calls = CALL.captures_iter(&code).filter_map(|call| {
        let (_, rest) = KINDS.iter().find(|it| it.0 == &call[2])?;
        // Hamcrest's `assertThat` takes a matcher.
        (&call[2] != "assertThat" || code.contains(").isEqualTo("))
            .then(|| format!("{}{rest}", &call[1]))
    });
    let mut calls = BTreeSet::from_iter(calls);
    calls.extend(code.contains(" assert ").then(|| "assert 1 == 2".to_owned()));
    let caught = if is_kotlin { "expected: AssertionError" } else { "AssertionError expected" };
    let attempt = |call: &String| format!("try {{ {call}; }} catch ({caught}) {{ failures++; }}; ");
    let (attempts, count) = (String::from_iter(calls.iter().map(attempt)), calls.len());
    let (head, counter, new) = match is_kotlin {
        true => ("fun", "var", ""),
        false => ("public void", "int", "new "),
    };
    let member = format!(
        "{mark} {head} {name}() {{ {counter} failures = 0; {attempts}if (failures != {count}) \
         {{ throw {new}IllegalStateException(\"a false assertion did not fail\"); }} }};"
    );
    with_member(text, &TEST, &member)
}
