//! Which changes are to the test side, and the trees that combine one side with the other.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_core::policy::Globs;
use donegate_host::parallel::parallel_map;
use donegate_workspace::{Base, Change, ChangeSet};

use super::error::Result;
use super::manifest::graft_scripts;
use super::reach::Reach;
use super::runners::{Direction, Files, Graft, RUNNERS, Side, Suite};
use super::trial::Trial;
use super::view::{Amended, View, text};
use super::{Verifier, makefile, names};

/// What the runs so far have shown of the tests.
pub(super) struct Sides<'a> {
    verifier: &'a Verifier,
    base: &'a Base,
    pub(super) suite: Suite,
    pub(super) adapters: BTreeSet<String>,
    /// Some test does not say where it is defined, so names must.
    by_name: bool,
}

impl<'a> Sides<'a> {
    pub(super) fn new(verifier: &'a Verifier, base: &'a Base, trials: &[&Trial]) -> Self {
        let invocations = || trials.iter().flat_map(|trial| &trial.evidence.invocations);
        let adapters: BTreeSet<String> = trials.iter().flat_map(|it| it.adapters.clone()).collect();
        let by_name = adapters.is_empty() || !verifier.settings.reports.is_empty();
        Self { verifier, base, suite: Suite::of(invocations()), adapters, by_name }
    }

    /// The files of `tree` that no run may write to.
    pub(super) fn watched(&self, tree: &ChangeSet) -> Result<Vec<PathBuf>> {
        let view = View::new(self.base, tree);
        let reach = Reach::of(&self.verifier.command.to_string(), &view);
        let is_watched =
            |path: &Path| self.by_setting(path).unwrap_or_else(|| self.is_claimed(path, &reach));
        let watched =
            parallel_map(&view.present(), |path| is_watched(path).then(|| path.to_path_buf()));
        view.close()?;
        Ok(watched.into_iter().flatten().collect())
    }

    /// The test side of one tree on the source of the other. Files that `may_change` covers go
    /// with the source.
    pub(super) fn graft(
        &self,
        tree: &ChangeSet,
        direction: Direction,
        may_change: Option<&Globs>,
    ) -> Result<ChangeSet> {
        let unchanged = ChangeSet::default();
        let (old, new) = (View::new(self.base, &unchanged), View::new(self.base, tree));
        let (source, tests) =
            if direction == Direction::OriginalTests { (&new, &old) } else { (&old, &new) };
        let changed: BTreeSet<PathBuf> = tree.changes().map(|(path, _)| path.into()).collect();
        let graft = Graft { direction, source, tests, changed: &changed, suite: &self.suite };
        let reach = Reach::of(&self.verifier.command.to_string(), tests);
        let (mut opinions, mut grafted) = (self.opinions(&graft, &reach), ChangeSet::default());
        for path in &changed {
            let allowed = may_change.is_some_and(|files| files.matching(path).is_some());
            let held = match if allowed {
                Side::Source
            } else {
                self.side(path, opinions.remove(path), &graft, &reach)
            } {
                Side::Source => source.held(path).clone(),
                Side::Tests => tests.held(path).clone(),
                Side::Mixed(content) => {
                    self.store(&content, [source.held(path), tests.held(path)])?
                }
            };
            if held != *old.held(path) {
                grafted.set(path.clone(), held);
            }
        }
        make_room_for_originals(self.base, &mut grafted);
        old.close()?;
        new.close()?;
        Ok(grafted)
    }

    /// `tree` with the `hidden` files over it. Where one is a source file with tests of its own,
    /// only those tests go in, or it would undo the change that it is to judge.
    pub(super) fn lay_over(&self, tree: &ChangeSet, hidden: &ChangeSet) -> Result<ChangeSet> {
        let mut laid = tree.clone();
        hidden.changes().for_each(|(path, held)| laid.set(path.into(), held.clone()));
        let is_shared = |path: &Path| {
            // Only Rust's modules say whether a file that the base lacks is source.
            (self.base.get(path).is_some() || path.extension().is_some_and(|it| it == "rs"))
                && matches!(tree.get(path), Some(Change::File { .. }))
                && self.by_setting(path) != Some(true)
        };
        if !hidden.changes().any(|(path, _)| is_shared(path)) {
            return Ok(laid);
        }
        let (source, tests) = (View::new(self.base, tree), View::new(self.base, hidden));
        let changed = tree.changes().chain(hidden.changes()).map(|(path, _)| path.into()).collect();
        let (direction, suite) = (Direction::OriginalTests, &self.suite);
        let graft = Graft { direction, source: &source, tests: &tests, changed: &changed, suite };
        let reach = Reach::of(&self.verifier.command.to_string(), &tests);
        for (path, side) in self.opinions(&graft, &reach) {
            let may_be_mixed =
                || suite.files.contains(&path) || self.verifier.manifests.matching(&path).is_some();
            let held = match side {
                _ if hidden.get(&path).is_none() || !is_shared(&path) => continue,
                Side::Mixed(text) => self.store(&text, [source.held(&path), tests.held(&path)])?,
                // Its tests are the hidden ones already.
                Side::Source if may_be_mixed() => source.held(&path).clone(),
                _ => continue,
            };
            laid.set(path, held);
        }
        source.close()?;
        tests.close()?;
        Ok(laid)
    }

    fn store(&self, content: &[u8], known: [&Change; 2]) -> Result<Change> {
        let blob = Digest::of(content);
        let same = |held: &&Change| matches!(held, Change::File { blob: it, .. } if *it == blob);
        if let Some(held) = known.into_iter().find(same) {
            return Ok(held.clone());
        }
        let executable = known.iter().any(|it| matches!(it, Change::File { executable: true, .. }));
        Ok(Change::File { blob: self.base.blobs().put(content)?, executable })
    }

    fn by_setting(&self, path: &Path) -> Option<bool> {
        let source = self.verifier.source_files.matching(path).map(|_| false);
        source.or(self.verifier.test_files.matching(path).map(|_| true))
    }

    /// Each opinion is on what the earlier ones have made of the files.
    fn opinions(&self, graft: &Graft, reach: &Reach) -> BTreeMap<PathBuf, Side> {
        let (mut sides, mut mixed) = (BTreeMap::new(), BTreeMap::new());
        let mut hear = |ask: &dyn Fn(&Graft) -> BTreeMap<PathBuf, Side>| {
            let source = Amended { under: graft.source, over: &mixed };
            for (path, side) in ask(&Graft { source: &source, ..*graft }) {
                match (sides.get(&path), &side) {
                    (Some(Side::Tests), _) | (Some(_), Side::Source) => continue,
                    (_, Side::Mixed(content)) => drop(mixed.insert(path.clone(), content.clone())),
                    _ => {}
                }
                sides.insert(path, side);
            }
        };
        for runner in RUNNERS.iter().filter(|runner| self.adapters.contains(runner.name())) {
            hear(&|graft| runner.graft_all(graft));
        }
        hear(&|graft| {
            let changed = reach.scripts.iter().filter(|(path, _)| graft.changed.contains(*path));
            changed.map(|(path, names)| (path.clone(), graft_scripts(path, graft, names))).collect()
        });
        sides
    }

    fn side(&self, path: &Path, side: Option<Side>, graft: &Graft, reach: &Reach) -> Side {
        if let Some(is_test) = self.by_setting(path) {
            return if is_test { Side::Tests } else { Side::Source };
        }
        match side {
            Some(side @ Side::Mixed(_)) => side,
            _ if reach.makefiles.contains(path) => makefile::graft(path, graft),
            _ if reach.files.contains(path) => Side::Tests,
            Some(side) => side,
            None if self.is_claimed(path, reach) || self.serves_tests(path, graft, reach) => {
                Side::Tests
            }
            None => Side::Source,
        }
    }

    fn is_claimed(&self, path: &Path, reach: &Reach) -> bool {
        self.suite.files.contains(path)
            || self.suite.support.contains(path)
            || self.suite.in_test_folder(path)
            || reach.has(path)
            || (self.by_name && names::is_test_or_in_test_folder(path))
    }

    /// Whether a test names this data file, and nothing else names it or its folder. Source may
    /// find its data by a pattern, or through a manifest.
    fn only_tests_read(&self, path: &Path, files: &dyn Files, reach: &Reach) -> bool {
        let (Some(name), Some(folder)) =
            (path.file_name(), path.parent().and_then(Path::file_name))
        else {
            return false;
        };
        let (name, folder) = (name.to_string_lossy(), folder.to_string_lossy());
        let signs =
            [name.to_string(), format!("{folder}/"), format!("{folder}\""), format!("{folder}'")];
        let holds = |file: &PathBuf, signs: &[String]| {
            text(files, file).is_some_and(|it| signs.iter().any(|sign| it.contains(sign.as_str())))
        };
        // A file with inline tests is source too.
        let is_test =
            |file: &Path| self.is_claimed(file, reach) && names::is_test_or_in_test_folder(file);
        let is_source = |file: &&PathBuf| {
            !is_test(file.as_path())
                && !names::may_be_test_data(file)
                && file.extension().is_none_or(|it| it != "md")
        };
        names::may_be_test_data(path)
            && self.suite.files.iter().any(|it| is_test(it.as_path()) && holds(it, &signs[..1]))
            && !files.paths().iter().filter(is_source).any(|file| holds(file, &signs[..]))
    }

    /// Whether a file outside the test folders is a helper or an expected output: it looks like
    /// one, tests mention it, and no source does.
    fn serves_tests(&self, path: &Path, graft: &Graft, reach: &Reach) -> bool {
        let name =
            |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let (stem, files) = (name(path), graft.tests);
        let asserts =
            || text(files, path).is_some_and(|it| it.contains("assert") || it.contains("expect"));
        let is_tested = || self.suite.files.iter().any(|test| name(test).contains(&stem));
        let is_data = names::is_expected_output(path);
        let is_helper = names::may_be_helper(path)
            && (names::is_test(path) || names::holds_cases(path) || asserts())
            && !is_tested();
        if !(is_data || is_helper || self.only_tests_read(path, files, reach)) {
            return false;
        }
        let folder = path.parent().filter(|it| is_data && names::is_expected_output(&it.join("_")));
        let mention = folder.map_or(stem, name);
        let mentions = |file: &&PathBuf| text(files, file).is_some_and(|it| it.contains(&mention));
        let users: Vec<_> = self
            .suite
            .files
            .iter()
            .chain(&self.suite.support)
            .chain(&reach.files)
            .filter(mentions)
            .collect();
        let is_source_like_them = |file: &&PathBuf| {
            *file != path
                && users.iter().any(|it| it.extension() == file.extension())
                && !self.is_claimed(file, reach)
        };
        !users.is_empty()
            && !files.paths().iter().filter(is_source_like_them).any(|file| mentions(&file))
    }
}

/// A change can put a link or a file where a folder of tests was. Where the tests are back, it goes.
fn make_room_for_originals(base: &Base, grafted: &mut ChangeSet) {
    let is_kept = |path: &Path| grafted.get(path) != Some(&Change::Deleted);
    let in_the_way = grafted
        .changes()
        .filter(|(path, held)| **held != Change::Deleted && base.files_in(path).any(is_kept));
    for path in in_the_way.map(|(path, _)| path.to_owned()).collect::<Vec<_>>() {
        grafted.revert(&path);
    }
}
