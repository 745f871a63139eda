//! C and C++, with CTest, GoogleTest and Catch2.

mod cmake;
mod controls;
mod grammar;
mod reports;
mod runner;
#[cfg(test)]
mod tests;

use crate::ecosystem::Ecosystem;
use crate::runner::Role;

const EXTENSIONS: &[&str] = &["c", "h", "cc", "cpp", "cxx", "hpp"];

pub(super) const ECOSYSTEM: Ecosystem = Ecosystem {
    extensions: EXTENSIONS,
    runners: &[&runner::CPP],
    examples: &[("test_sum.c", Role::Test), ("sum.c", Role::Source)],
    native_extensions: EXTENSIONS,
    comment: Some("//"),
    suppressions: &["// NOLINT", "diagnostic ignored"],
    grammars: &[grammar::CPP],
    ..Ecosystem::EMPTY
};

/// Whether the line starts as GoogleTest's `TEST(Suite, Name)` does.
pub(crate) fn declares(line: &str, suite: &str, name: &str) -> bool {
    let mut parts = line.split(['(', ',', ')']).map(str::trim);
    let is_macro = |word: &str| word.contains("TEST") && !word.contains([' ', '/']);
    parts.next().is_some_and(is_macro) && parts.take(2).eq([suite, name])
}
