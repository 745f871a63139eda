//! Comparing two versions of a file line by line, and showing a person how they differ.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use donegate_core::text::one_line;
use donegate_ecosystems::{Files, text};
use similar::{ChangeTag, TextDiff};

/// Of each kind: removed, added and unchanged.
const MAX_LINES_SHOWN: usize = 10;
const MAX_LINE_CHARS: usize = 160;

pub(super) fn lines_of(files: &dyn Files, path: &Path) -> Vec<String> {
    text(files, path).unwrap_or_default().lines().map(Into::into).collect()
}

/// How many more times each line occurs in one text than in another.
#[derive(Default)]
pub(super) struct Balance(HashMap<String, i64>);

impl Balance {
    pub(super) fn add<'a>(&mut self, lines: impl IntoIterator<Item = &'a str>, count: i64) {
        for line in lines.into_iter().filter(|line| !line.is_empty()) {
            let total = self.0.entry(line.into()).or_default();
            *total += count;
            if *total == 0 {
                self.0.remove(line);
            }
        }
    }

    pub(super) fn has_gained(&self, line: &str) -> bool {
        self.0.get(line).is_some_and(|count| *count > 0)
    }
}

/// How often `text` has `part`, and not as the start of a longer expression.
pub(super) fn occurrences(text: &str, part: &str) -> usize {
    let goes_on = |c: char| c.is_alphanumeric() || "_.([".contains(c);
    text.match_indices(part).filter(|(at, _)| !text[at + part.len()..].starts_with(goes_on)).count()
}

/// The lines that `path` gains from one tree to the other, with their numbers.
pub(super) fn gained_lines(old: &dyn Files, new: &dyn Files, path: &Path) -> Vec<(usize, String)> {
    let (after, mut balance) = (lines_of(new, path), Balance::default());
    balance.add(lines_of(old, path).iter().map(|line| line.trim()), -1);
    balance.add(after.iter().map(|line| line.trim()), 1);
    (1..).zip(after).filter(|(_, line)| balance.has_gained(line.trim())).collect()
}

/// Whether every line is still there, in order. One that only has more after it, such as
/// `|| true`, is.
pub(super) fn keeps_all(before: &[&str], after: &[&str]) -> bool {
    let continues = |rest: &str| rest.is_empty() || rest.starts_with([' ', ';']);
    let mut after = after.iter();
    before.iter().all(|old| after.any(|new| new.strip_prefix(old).is_some_and(continues)))
}

pub(super) fn without<'a>(lines: &'a [String], ranges: &[Range<usize>]) -> Vec<&'a String> {
    let kept = lines.iter().enumerate().filter(|(at, _)| !ranges.iter().any(|it| it.contains(at)));
    kept.map(|(_, line)| line).collect()
}

/// The changed lines with one line around them. Empty if only blank lines differ.
pub(super) fn diff<'a>(
    before: impl IntoIterator<Item = &'a String>,
    after: impl IntoIterator<Item = &'a String>,
) -> String {
    let filled = |line: &&str| !line.is_empty();
    let before = Vec::from_iter(before.into_iter().map(|line| line.trim_end()).filter(filled));
    let after = Vec::from_iter(after.into_iter().map(|line| line.trim_end()).filter(filled));
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_slices(&before, &after);
    let (mut shown, mut counts, mut left_out) = (Vec::new(), [0; 3], 0);
    for op in diff.grouped_ops(1).concat() {
        let (old, new) = (&before[op.old_range()], &after[op.new_range()]);
        for change in op.iter_changes(&before, &after) {
            let (kind, twin) = match change.tag() {
                ChangeTag::Delete => {
                    (0, change.old_index().and_then(|at| new.get(at - op.old_range().start)))
                }
                ChangeTag::Insert => {
                    (1, change.new_index().and_then(|at| old.get(at - op.new_range().start)))
                }
                ChangeTag::Equal => (2, None),
            };
            counts[kind] += 1;
            if counts[kind] <= MAX_LINES_SHOWN {
                shown.push(format!(
                    "{} {}",
                    change.tag(),
                    fitted(change.value(), twin.unwrap_or(&""))
                ));
            } else {
                left_out += usize::from(change.tag() != ChangeTag::Equal);
            }
        }
    }
    shown
        .extend((left_out > 0).then(|| format!("and {left_out} more changed lines: see the diff")));
    shown.join("\n")
}

/// A long line is shown from just before where it differs from its `twin`.
fn fitted(line: &str, twin: &str) -> String {
    if line.chars().count() <= MAX_LINE_CHARS {
        return line.into();
    }
    let common = line.chars().zip(twin.chars()).take_while(|(a, b)| a == b).count();
    let skipped = common.saturating_sub(MAX_LINE_CHARS / 4);
    let rest = one_line(&String::from_iter(line.chars().skip(skipped)), MAX_LINE_CHARS);
    if skipped > 0 { format!("…{rest}") } else { rest }
}

#[test]
fn neither_a_long_line_nor_a_long_removal_hides_what_is_new() {
    let long = |end: &str| vec![format!("assert {} == {end}", "数 + ".repeat(99))];
    let shown = diff(&long("90"), &long("95"));
    assert!(shown.contains("== 90\n+ …") && shown.ends_with("== 95"), "{shown}");
    let many = Vec::from_iter((0..99).map(|number| format!("assert f({number})")));
    let shown = diff(&many, &["assert True".to_owned()]);
    assert!(shown.ends_with("+ assert True\nand 89 more changed lines: see the diff"), "{shown}");
}
