//! What the runners share whose tests are methods of classes, as on the JVM and in .NET.

use std::sync::LazyLock;

use donegate_core::verdict::{Invocation, LoadError, Outcome, TestResult};
use regex::Regex;

use super::{Origin, code_only};
use crate::files::pattern;
use crate::names::Hint;

/// The names under which runners report that a class could not be set up.
const NO_TESTS: [&str; 4] = ["", "initializationError", "executionError", "classMethod"];

/// Turns ids such as `shop.CartTest$Empty::total()` into `FILE::CartTest::Empty::total`.
pub(crate) fn name_by_class(whole: &mut Invocation, origin: &Origin, extensions: &[&str]) {
    static PARAMETERS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?:\([\w, \[\]]*\)|\{[\w, \[\]]*\})((?:\[\d+\])*)$"));
    for test in std::mem::take(&mut whole.tests) {
        let parts = Vec::from_iter(test.id.split("::"));
        // A suite may come before the class.
        let mut candidates = (0..if parts.len() > 2 { 2 } else { 1 }).rev();
        let found = candidates.find_map(|at| Some((at, file_of(parts[at], origin, extensions)?)));
        let at = found.as_ref().map_or(0, |it| it.0);
        let (class, name, file) = (parts[at], parts[at + 1..].join("::"), found.map(|it| it.1));
        let own = class.rsplit('.').next().unwrap_or(class).replace(['$', '+'], "::");
        let scope = file.as_ref().map_or_else(|| class.into(), |file| format!("{file}::{own}"));
        let is_class = NO_TESTS.contains(&name.as_str()) || name.starts_with(&format!("{class}$"));
        if is_class && test.outcome == Outcome::Failed {
            whole.errors.push(LoadError { scope, file, message: test.message });
        } else {
            let id = format!("{scope}::{}", PARAMETERS.replace(&name, "$1"));
            whole.tests.push(TestResult { id, file, ..test });
        }
    }
}

/// Folders need not follow packages, but a file in another folder must be named like a test.
fn file_of(class: &str, origin: &Origin, extensions: &[&str]) -> Option<String> {
    let names = Vec::from_iter(class.split(['$', '+']).next()?.split('.').take(32));
    (0..names.len()).find_map(|from| {
        let path = names[from..].join("/");
        let mut files = extensions.iter().filter_map(|it| origin.find(&format!("{path}.{it}")));
        files.find(|file| from == 0 || Hint::Test.is_in(file))
    })
}

/// The text with a `member` at the start of the class that has the first `mark` of a test.
pub(crate) fn with_member(text: &str, mark: &Regex, member: &str) -> Option<String> {
    let code = code_only(text);
    let mut open = Vec::new();
    for (at, brace) in code[..mark.find(&code)?.start()].match_indices(['{', '}']) {
        match brace {
            "{" => open.push(at + 1),
            _ => open.truncate(open.len().saturating_sub(1)),
        }
    }
    let (before, after) = text.split_at(open.pop()?);
    Some(format!("{before} {member}{after}"))
}
