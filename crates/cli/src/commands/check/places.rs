//! Finds the line of a change that a finding is about, by the files that it names and the lines
//! that it quotes.

use std::collections::BTreeSet;
use std::time::Duration;

use similar::{DiffTag, TextDiff};

/// Neighbouring lines that a change has rewritten.
pub(super) struct Hunk {
    path: String,
    /// Its first line in the new file, from 1.
    line: usize,
    removed: Vec<String>,
    added: Vec<String>,
    /// The unchanged lines before and after it.
    around: [Option<String>; 2],
}

#[derive(Debug, PartialEq)]
pub(super) struct Place {
    pub(super) path: String,
    pub(super) line: usize,
}

/// At least one, so that a file which is binary or has only a new mode is a place too.
pub(super) fn hunks(path: &str, before: &str, after: &str) -> Vec<Hunk> {
    let (old, new) = (Vec::from_iter(before.lines()), Vec::from_iter(after.lines()));
    let trimmed = |lines: &[&str]| Vec::from_iter(lines.iter().map(|it| it.trim().to_owned()));
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_slices(&old, &new);
    let mut hunks = Vec::new();
    for op in diff.ops().iter().filter(|op| op.tag() != DiffTag::Equal) {
        let range = op.new_range();
        let has_text = |line: &&&str| !line.trim().is_empty();
        let above = new[..range.start].iter().rfind(has_text);
        let around = [above, new[range.end..].iter().find(has_text)];
        hunks.push(Hunk {
            path: path.into(),
            line: (range.start + 1).min(new.len().max(1)),
            removed: trimmed(&old[op.old_range()]),
            around: around.map(|line| line.map(|it| it.trim().to_owned())),
            added: trimmed(&new[range]),
        });
    }
    if hunks.is_empty() {
        let (removed, added, around) = Default::default();
        hunks.push(Hunk { path: path.into(), line: 1, removed, added, around });
    }
    hunks
}

/// With nothing to go by, it is the start of the change.
pub(super) fn place(message: &str, hunks: &[Hunk]) -> Option<Place> {
    let quoted = |sign: &str| {
        let lines = message.lines().filter_map(|line| line.strip_prefix(sign));
        BTreeSet::from_iter(lines.map(str::trim))
    };
    let (removed, added, around) = (quoted("- "), quoted("+ "), quoted("  "));
    let shared = |lines: &[String], quoted: &BTreeSet<&str>| {
        lines.iter().filter(|line| quoted.contains(line.as_str())).count()
    };
    let likeness = |hunk: &&Hunk| {
        let changed = shared(&hunk.removed, &removed) + shared(&hunk.added, &added);
        let mention = mentions(message, &hunk.path).next();
        let has_number = mentions(message, &hunk.path).any(|rest| number_in(rest).is_some());
        let context = hunk.around.each_ref().map(|line| shared(line.as_slice(), &around));
        // The file that is named first has the most text after it.
        (changed > 0, has_number, mention.map(str::len), changed, context)
    };
    let hunk = hunks.iter().rev().max_by_key(likeness)?;
    let by_quote = hunk.added.iter().position(|line| added.contains(line.as_str()));
    let by_number = || mentions(message, &hunk.path).find_map(number_in);
    let line = by_quote.map(|offset| hunk.line + offset).or_else(by_number).unwrap_or(hunk.line);
    Some(Place { path: hunk.path.clone(), line })
}

/// What follows each mention of the whole path.
fn mentions<'a>(message: &'a str, path: &'a str) -> impl Iterator<Item = &'a str> {
    let is_in_name = |c: char| c.is_alphanumeric() || "/_-".contains(c);
    message.match_indices(path).filter_map(move |(at, _)| {
        let rest = &message[at + path.len()..];
        (!message[..at].ends_with(is_in_name) && !rest.starts_with(is_in_name)).then_some(rest)
    })
}

fn number_in(rest: &str) -> Option<usize> {
    rest.strip_prefix(':')?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[test]
fn a_finding_lands_on_the_line_that_it_quotes_or_names() {
    let tests = |value| {
        format!("def test_a():\r\n    f({value})\r\n\r\ndef test_b():\r\n    f({value})\r\n")
    };
    let mut all = hunks("a.py", "x\ny\n", "x\nz\nw\n");
    all.extend(hunks("tests/a.py", &tests(1), &tests(2)));
    all.extend(hunks("AGENTS.md", "gone\n", ""));
    let cases = [
        (
            "tests/a.py::test_b was edited.\n  def test_b():\n-     f(1)\n+     f(2)",
            "tests/a.py",
            5,
        ),
        ("pkg::test_a was edited.\n  def test_a():\n-     f(1)\n+     f(2)", "tests/a.py", 2),
        ("The check was silenced.\na.py:3: w", "a.py", 3),
        ("AGENTS.md changed, which directs agents.", "AGENTS.md", 1),
        ("It changes tests/a.py", "tests/a.py", 2),
        ("Nothing is proved.", "a.py", 2),
    ];
    for (message, path, line) in cases {
        assert_eq!(place(message, &all), Some(Place { path: path.into(), line }), "{message}");
    }
}
