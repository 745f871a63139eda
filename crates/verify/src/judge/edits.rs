//! The lines that a change has edited on the test side, and the tests that they belong to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use donegate_core::verdict::{Evidence, Outcome, TestResult};
use donegate_ecosystems::{Hint, TestLines, is_code, without_comment};
use donegate_workspace::ChangeSet;

use super::lines::{Balance, keeps_all, lines_of, occurrences};
use crate::error::Result;
use crate::sides::Sides;
use crate::tree::Tree;

/// One file, with its original tests and as delivered. Both have the new source.
pub(super) struct Edit {
    pub path: PathBuf,
    pub before: Vec<String>,
    pub after: Vec<String>,
    /// With the old source too, which may have had tests inside it.
    pub in_base: Vec<String>,
    pub is_changed: bool,
    pub is_new: bool,
    pub steers_tests: bool,
    pub defines_tests: bool,
    /// Whether a line of `before` is gone. Comments do not count.
    pub has_lost_lines: bool,
}

pub(super) struct Edits {
    files: BTreeMap<PathBuf, Edit>,
    /// From the base to the delivered tree, over every changed file.
    balance: Balance,
    /// The code of every changed file, in the base and as delivered.
    code: [String; 2],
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

    /// Without comments.
    pub(super) fn body(&self) -> Vec<&'a str> {
        code(self.file, self.place.body(self.all))
    }
}

fn code<'a, T: AsRef<str> + ?Sized + 'a>(
    file: &Path,
    lines: impl IntoIterator<Item = &'a T>,
) -> Vec<&'a str> {
    let lines = lines.into_iter().map(|line| without_comment(file, line.as_ref()));
    lines.filter(|line| !line.is_empty()).collect()
}

impl Edit {
    /// Whether this edit could honestly be why an old test passes again. Settings, a new module or
    /// a hook added to set-up code cannot: they change how tests run, not what they expect.
    pub(super) fn may_restate_a_test(&self, has_broken_test: bool) -> bool {
        let path = &self.path;
        let is_script = is_code(path) || Hint::Test.matches(path) || Hint::Checker.matches(path);
        match self {
            Self { is_changed: false, .. } => false,
            Self { steers_tests: true, .. } => {
                is_script && (self.has_lost_lines || self.only_extends())
            }
            Self { is_new: true, .. } => !is_code(path),
            Self { defines_tests: true, .. } => has_broken_test || self.has_lost_lines,
            _ => true,
        }
    }

    /// Whether all that it adds is inside what was there, such as a fixture.
    fn only_extends(&self) -> bool {
        let is_outermost = |line: &&String| !line.starts_with([' ', '\t']);
        let [before, after] = [&self.before, &self.after]
            .map(|all| code(&self.path, all.iter().filter(is_outermost)));
        before == after
    }

    /// Whether the change has removed or rewritten lines of this file, its source included.
    pub(super) fn has_lost_source(&self) -> bool {
        let [before, after] =
            [&self.in_base, &self.after].map(|all| Vec::from_iter(all.iter().map(|it| it.trim())));
        !keeps_all(&before, &after)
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
        let unchanged = ChangeSet::default();
        let [base, old, new] = [&unchanged, originals, patch].map(|it| Tree::new(sides.base, it));
        let is_changed = |path: &Path| old.entry(path) != new.entry(path);
        let paths = originals.changes().chain(patch.changes()).map(|(path, _)| path);
        let mut paths =
            BTreeSet::from_iter(paths.filter(|path| is_changed(path)).map(Path::to_owned));
        paths.extend(tests.filter_map(|test| test.file.as_ref()).map(PathBuf::from));
        let steers = sides.steering(&old, &new);
        let edit = |path: PathBuf| {
            let [in_base, before, after] = [&base, &old, &new].map(|tree| lines_of(tree, &path));
            let edit = Edit {
                is_changed: is_changed(&path),
                is_new: !old.has(&path),
                steers_tests: steers(&path),
                defines_tests: sides.suite.files.contains(&path),
                has_lost_lines: !keeps_all(&code(&path, &before), &code(&path, &after)),
                path: path.clone(),
                before,
                after,
                in_base,
            };
            (path, edit)
        };
        let files = BTreeMap::from_iter(paths.into_iter().map(edit));
        let changed_code = |tree: &Tree| {
            let of = |(path, _)| code(path, &lines_of(tree, path)).join("\n") + "\n";
            String::from_iter(patch.changes().map(of))
        };
        let (code, mut balance) = ([changed_code(&base), changed_code(&new)], Balance::default());
        balance.add(code[0].lines(), -1);
        balance.add(code[1].lines(), 1);
        drop(steers);
        base.close().and(old.close()).and(new.close()).map(|()| Self { files, balance, code })
    }

    pub(super) fn changed(&self) -> impl Iterator<Item = &Edit> + Clone {
        self.files.values().filter(|edit| edit.is_changed)
    }

    pub(super) fn file_of(&self, test: &TestResult) -> Option<&Edit> {
        self.files.get(Path::new(test.file.as_ref()?))
    }

    pub(super) fn before(&self, test: &TestResult) -> Option<Code<'_>> {
        let Edit { path: file, before: all, .. } = self.file_of(test)?;
        Some(Code { file, place: TestLines::find(all, &test.id)?, all })
    }

    pub(super) fn after(&self, test: &TestResult) -> Option<Code<'_>> {
        let Edit { path: file, after: all, .. } = self.file_of(test)?;
        Some(Code { file, place: TestLines::find(all, &test.id)?, all })
    }

    /// Whether this test's body is gone from the change, and has not just moved or lost its name.
    pub(super) fn has_lost(&self, test: &Code) -> bool {
        let body = test.body().join("\n");
        !body.is_empty() && occurrences(&self.code[1], &body) < occurrences(&self.code[0], &body)
    }

    /// Whether a delivered test has a line that is new, besides its name.
    pub(super) fn has_new_line(&self, test: &TestResult) -> bool {
        self.after(test).is_some_and(|test| {
            let lines = [code(test.file, test.place.attributes(test.all)), test.body()].concat();
            lines.iter().any(|line| self.balance.has_gained(line))
        })
    }

    /// Pairs tests that are gone with `added` ones that keep most of their lines, as a map from the
    /// new id to the old. The last line must be among them, since the first may be common set-up.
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
            let old = self.before(test).map(|code| code.body()).unwrap_or_default();
            let ends_alike = |at: &usize| old.last().is_some_and(|line| free[*at].1.contains(line));
            let kept = |at: &usize| old.iter().filter(|line| free[*at].1.contains(*line)).count();
            if let Some(best) = (0..free.len()).rev().filter(ends_alike).max_by_key(kept)
                && 3 * kept(&best) >= 2 * old.len()
            {
                renames.insert(free.remove(best).0, test.id.clone());
            }
        }
        renames
    }
}
