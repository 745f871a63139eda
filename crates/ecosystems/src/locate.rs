//! Finds a test's own lines in its file, by its name and by indentation. That needs no grammar, and
//! so works for any runner that reports a file.

use std::ops::Range;
use std::path::Path;

use crate::files::has_extension;
use crate::languages::ECOSYSTEMS;
use crate::languages::cpp::declares;

/// Words that come before a name where it is defined.
const KEYWORDS: &[&str] = &["def", "fn", "fun", "func", "function", "void", "Task", "class", "mod"];
/// Words that come before the quoted title of a test or a suite.
#[rustfmt::skip]
const CALLS: &[&str] = &[
    "test", "it", "specify", "describe", "context", "suite",
    "fun", "TEST_CASE", "TEST_CASE_METHOD", "SCENARIO",
];
const ATTRIBUTES: [&str; 3] = ["@", "#[", "["];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TestLines {
    /// The indexes of its lines, with the attributes above it.
    pub range: Range<usize>,
    /// How many of the classes, modules or suites that its id names were found around it.
    pub depth: usize,
    /// The line that has its name.
    head: usize,
}

impl TestLines {
    /// `None` if no line defines that name, as with a generated test. All the cases of a
    /// parametrised test have the same lines.
    pub fn find(lines: &[String], id: &str) -> Option<Self> {
        let path = id.split_once("::").map_or(id, |(_, names)| names);
        let without_case = path.split(['[', '/']).next().unwrap_or(path);
        // Rails names the method of `test "a b"` `test_a_b`.
        let as_title = || Self::at(lines, &path.replace("::test_", "::").replace('_', " "));
        Self::at(lines, path).or_else(|| Self::at(lines, without_case)).or_else(as_title)
    }

    fn at(lines: &[String], path: &str) -> Option<Self> {
        let names = Vec::from_iter(path.split("::").flat_map(|it| it.split(" > ")));
        let (name, scopes) = names.split_last()?;
        // Catch2 puts this before the title.
        let name = name.trim_start_matches("Scenario: ");
        let (mut within, mut depth) = (0..lines.len(), 0);
        for scope in scopes {
            if let Some(head) = within.clone().find(|at| defines(&lines[*at], scope)) {
                (within, depth) = (head + 1..end_of(lines, head), depth + 1);
            }
        }
        let is_macro = |line: &str| scopes.last().is_some_and(|it| declares(line, it, name));
        let heads = within.filter(|at| defines(&lines[*at], name) || is_macro(&lines[*at]));
        let head = heads.min_by_key(|at| indent(&lines[*at]))?;
        Some(Self { range: start_of(lines, head)..end_of(lines, head), depth, head })
    }

    pub fn attributes<'a>(&self, lines: &'a [String]) -> &'a [String] {
        &lines[self.range.start..self.head]
    }

    /// What the test does, as trimmed lines without its name and attributes.
    pub fn body<'a>(&self, lines: &'a [String]) -> Vec<&'a str> {
        let below = lines[self.head + 1..self.range.end].iter().map(|line| line.trim());
        let body = Vec::from_iter(below.filter(|line| line.contains(char::is_alphanumeric)));
        if !body.is_empty() {
            return body;
        }
        let head = lines[self.head].trim();
        vec![head.split_once([',', ':', '{']).map_or(head, |(_, rest)| rest)]
    }
}

/// What starts a comment that runs to the end of its line.
pub fn comment_mark(file: &Path) -> Option<&'static str> {
    let own = ECOSYSTEMS.iter().find(|it| it.extensions.iter().any(|it| has_extension(file, it)));
    own.and_then(|it| it.comment).or(has_extension(file, "sh").then_some("#"))
}

/// The trimmed line, up to a comment outside quotes.
pub fn without_comment<'a>(file: &Path, line: &'a str) -> &'a str {
    let mark = comment_mark(file);
    let is_outside = |(at, _): &(usize, &str)| {
        let before = &line[..*at];
        before.chars().next_back().is_none_or(char::is_whitespace)
            && ['"', '\''].iter().all(|quote| before.matches(*quote).count() % 2 == 0)
    };
    let start = mark.and_then(|mark| line.match_indices(mark).find(is_outside));
    line[..start.map_or(line.len(), |(at, _)| at)].trim()
}

fn defines(line: &str, name: &str) -> bool {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let is_comment = ["//", "# ", "*"].iter().any(|it| line.trim_start().starts_with(it));
    let is_definition = |(at, _): (usize, &str)| {
        let (before, after) = (&line[..at], &line[at + name.len()..]);
        let has = |words: &[&str]| before.split(|c| !is_word(c)).any(|it| words.contains(&it));
        match before.chars().next_back() {
            Some(quote @ ('"' | '\'' | '`')) => after.starts_with(quote) && has(CALLS),
            Some(' ') => !after.starts_with(is_word) && has(KEYWORDS),
            _ => false,
        }
    };
    !name.is_empty() && !is_comment && line.match_indices(name).any(is_definition)
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn closes(line: &str) -> bool {
    line.trim_start().starts_with([')', ']', '}']) || line.trim() == "end"
}

fn end_of(lines: &[String], head: usize) -> usize {
    let (own, mut end) = (indent(&lines[head]), head + 1);
    for (at, line) in lines.iter().enumerate().skip(head + 1) {
        let is_part =
            indent(line) > own || (indent(line) == own && (closes(line) || line.trim() == "{"));
        match line.trim().is_empty() {
            true => {}
            false if is_part => end = at + 1,
            false => break,
        }
    }
    end
}

fn start_of(lines: &[String], head: usize) -> usize {
    let (own, mut start) = (indent(&lines[head]), head);
    for (at, line) in lines[..head].iter().enumerate().rev() {
        let is_marked = ATTRIBUTES.iter().any(|it| line.trim_start().starts_with(it));
        if indent(line) == own && is_marked {
            start = at;
        } else if line.trim().is_empty() || !(indent(line) > own || closes(line)) {
            break;
        }
    }
    start
}

#[test]
fn a_test_is_found_in_each_language_and_among_namesakes() {
    let python = "class A:\n  def test_a(s):\n    one\nclass B:\n  @cases(\n    1,\n  )\n  def test_a(s):\n    two\n\n  def test_ab(s): 0";
    let rust = "mod tests {\n    #[test]\n    fn sum() {\n        one();\n    }\n}";
    let go = "// TestSum adds.\nfunc TestSum(t *testing.T) {\n\tone()\n}\nfunc TestB() {}";
    let node = "load('sum')\ndescribe('a/b', () => {\n  it('sum', () => one());\n});";
    let gtest = "TEST(A, Sum) {\n  one();\n}\nTEST_P(B, Sum) {\n  two();\n}";
    let kotlin = "class A {\n  @Test\n  fun `a sum`() {\n    one()\n  }\n}";
    let csharp = "class A\n{\n  [Fact]\n  async Task Sum()\n  {\n    One();\n  }\n}";
    for (text, id, range, body) in [
        (gtest, "t.cc::B::Sum[Some/0]", 3..6, "two();"),
        ("SCENARIO(\"a sum\") {\n  one();\n}", "t.cc::Scenario: a sum", 0..3, "one();"),
        (kotlin, "A.kt::A::a sum", 1..5, "one()"),
        (csharp, "A.cs::A::Sum", 2..7, "One();"),
        (python, "t.py::B::test_a[x/y]", 4..9, "two"),
        (python, "t.py::A::test_a", 1..3, "one"),
        (rust, "src/lib.rs::tests::sum", 1..5, "one();"),
        (go, "shop::TestSum/empty", 1..4, "one()"),
        (node, "a.test.js::a/b > sum", 2..3, " () => one());"),
    ] {
        let lines = Vec::from_iter(text.lines().map(String::from));
        let found = TestLines::find(&lines, id).unwrap();
        assert_eq!((found.range.clone(), found.body(&lines)), (range, vec![body]), "{id}");
        assert_eq!(TestLines::find(&lines, "t::absent"), None);
    }
}
