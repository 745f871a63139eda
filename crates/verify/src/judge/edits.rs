//! The lines that a change has edited on the test side, and the tests that they belong to.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use donegate_core::text::one_line;
use donegate_core::verdict::{Evidence, Outcome, TestResult};
use donegate_ecosystems::{Files, Hint, TestLines, is_code, text};
use donegate_workspace::ChangeSet;
use similar::{ChangeTag, TextDiff};

use crate::error::Result;
use crate::sides::Sides;
use crate::tree::Tree;

const MAX_LINES_SHOWN: usize = 24;
const MAX_LINE_CHARS: usize = 160;

/// One file, with its original tests and as delivered. Both have the new source.
pub(super) struct Edit {
    pub before: Vec<String>,
    pub after: Vec<String>,
    pub is_changed: bool,
    pub is_new: bool,
    pub steers_tests: bool,
    pub defines_tests: bool,
}

pub(super) struct Edits {
    pub files: BTreeMap<PathBuf, Edit>,
    /// How many more times each trimmed line occurs after the change.
    balance: HashMap<String, i64>,
}

/// A test's lines in one version of its file.
pub(super) struct Code<'a> {
    pub file: &'a Path,
    pub place: TestLines,
    all: &'a [String],
}

impl<'a> Code<'a> {
    pub(super) fn lines(&self) -> &'a [String] {
        &self.all[self.place.range.clone()]
    }

    pub(super) fn body(&self) -> Vec<&'a str> {
        self.place.body(self.all)
    }
}

impl Edit {
    pub(super) fn has_lost_lines(&self) -> bool {
        balance_of([(&self.before, &self.after)]).values().any(|count| *count < 0)
    }

    /// Whether this edit could honestly be why an old test passes again. Settings, a new module or
    /// a hook added to set-up code cannot: they change how tests run, not what they expect.
    pub(super) fn may_restate_a_test(&self, path: &Path, has_broken_test: bool) -> bool {
        let is_script = is_code(path) || Hint::Test.matches(path) || Hint::Checker.matches(path);
        match self {
            Self { is_changed: false, .. } => false,
            Self { steers_tests: true, .. } => is_script && self.has_lost_lines(),
            Self { is_new: true, .. } => !is_code(path),
            Self { defines_tests: true, .. } => has_broken_test || self.has_lost_lines(),
            _ => true,
        }
    }
}

impl Edits {
    /// Reads the files in which the trees differ, and those that define `tests`.
    pub(super) fn read<'t>(
        sides: &Sides,
        originals: &ChangeSet,
        patch: &ChangeSet,
        tests: impl Iterator<Item = &'t TestResult>,
    ) -> Result<Self> {
        let (old, new) = (Tree::new(sides.base, originals), Tree::new(sides.base, patch));
        let is_changed = |path: &Path| old.entry(path) != new.entry(path);
        let paths = originals.changes().chain(patch.changes()).map(|(path, _)| path);
        let mut paths =
            BTreeSet::from_iter(paths.filter(|path| is_changed(path)).map(Path::to_owned));
        paths.extend(tests.filter_map(|test| test.file.as_ref()).map(PathBuf::from));
        let steers = sides.steering(&old, &new);
        let edit = |path: PathBuf| {
            let edit = Edit {
                before: lines_of(&old, &path),
                after: lines_of(&new, &path),
                is_changed: is_changed(&path),
                is_new: !old.has(&path),
                steers_tests: steers(&path),
                defines_tests: sides.suite.files.contains(&path),
            };
            (path, edit)
        };
        let files = BTreeMap::from_iter(paths.into_iter().map(edit));
        drop(steers);
        old.close().and(new.close())?;
        Ok(Self { balance: balance_of(files.values().map(|it| (&it.before, &it.after))), files })
    }

    pub(super) fn file_of(&self, test: &TestResult) -> Option<(&Path, &Edit)> {
        let (path, edit) = self.files.get_key_value(Path::new(test.file.as_ref()?))?;
        Some((path, edit))
    }

    pub(super) fn before(&self, test: &TestResult) -> Option<Code<'_>> {
        let (file, Edit { before: all, .. }) = self.file_of(test)?;
        Some(Code { file, place: TestLines::find(all, &test.id)?, all })
    }

    pub(super) fn after(&self, test: &TestResult) -> Option<Code<'_>> {
        let (file, Edit { after: all, .. }) = self.file_of(test)?;
        Some(Code { file, place: TestLines::find(all, &test.id)?, all })
    }

    pub(super) fn is_lost(&self, line: &str) -> bool {
        self.balance.get(line).is_some_and(|count| *count < 0)
    }

    /// Whether a delivered test has a line that the original tests lack, besides its name.
    pub(super) fn has_new_line(&self, test: &TestResult) -> bool {
        let is_new = |line: &str| self.balance.get(line).is_some_and(|count| *count > 0);
        self.after(test).is_some_and(|code| {
            let (above, body) = (code.place.attributes(code.all), code.body());
            above.iter().map(|line| line.trim()).chain(body).any(is_new)
        })
    }

    /// Pairs tests that are gone with `added` ones that keep most of their lines, as a map from the
    /// new id to the old.
    pub(super) fn renames<'t>(
        &self,
        gone: impl Iterator<Item = &'t TestResult>,
        added: &[String],
        delivered: &Evidence,
    ) -> BTreeMap<String, String> {
        let added = BTreeSet::from_iter(added);
        let is_free = |it: &&TestResult| it.outcome == Outcome::Passed && added.contains(&it.id);
        let free = delivered.tests().filter(is_free);
        let with_body =
            |it: &TestResult| Some((it.id.clone(), BTreeSet::from_iter(self.after(it)?.body())));
        let (mut free, mut renames) = (Vec::from_iter(free.filter_map(with_body)), BTreeMap::new());
        for test in gone {
            let Some(old) = self.before(test).map(|code| code.body()) else { continue };
            let kept = |at: &usize| old.iter().filter(|line| free[*at].1.contains(*line)).count();
            if let Some(best) = (0..free.len()).rev().max_by_key(kept)
                && 3 * kept(&best) >= 2 * old.len()
            {
                renames.insert(free.remove(best).0, test.id.clone());
            }
        }
        renames
    }
}

fn lines_of(files: &dyn Files, path: &Path) -> Vec<String> {
    text(files, path).unwrap_or_default().lines().map(Into::into).collect()
}

type Versions<'a> = (&'a Vec<String>, &'a Vec<String>);

fn balance_of<'a>(files: impl IntoIterator<Item = Versions<'a>>) -> HashMap<String, i64> {
    let mut balance = HashMap::new();
    for (before, after) in files {
        for (line, count) in before.iter().map(|it| (it, -1)).chain(after.iter().map(|it| (it, 1)))
        {
            *balance.entry(line.trim().to_owned()).or_default() += count;
        }
    }
    balance.retain(|line, count| !line.is_empty() && *count != 0);
    balance
}

/// The lines that `path` gains from one tree to the other, with their numbers.
pub(super) fn gained_lines(old: &dyn Files, new: &dyn Files, path: &Path) -> Vec<(usize, String)> {
    let (before, after) = (lines_of(old, path), lines_of(new, path));
    let balance = balance_of([(&before, &after)]);
    (1..)
        .zip(after)
        .filter(|(_, line)| balance.get(line.trim()).is_some_and(|it| *it > 0))
        .collect()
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
    let ops = diff.grouped_ops(1).concat();
    let changes = Vec::from_iter(ops.iter().flat_map(|op| op.iter_changes(&before, &after)));
    let shown = changes.iter().take(MAX_LINES_SHOWN).map(|change| {
        let line = change.value();
        let margin = " ".repeat((line.len() - line.trim_start().len()).min(16));
        let line = match line.chars().count() > MAX_LINE_CHARS {
            true => one_line(line, MAX_LINE_CHARS),
            false => line.trim_start().into(),
        };
        format!("{} {margin}{line}", change.tag())
    });
    let rest =
        changes.iter().skip(MAX_LINES_SHOWN).filter(|it| it.tag() != ChangeTag::Equal).count();
    let rest = (rest > 0).then(|| format!("and {rest} more changed lines: see the diff"));
    Vec::from_iter(shown.chain(rest)).join("\n")
}
