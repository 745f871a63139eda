//! Which changes are to the test side, and the trees that combine one side with the other.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_core::policy::Globs;
use donegate_ecosystems::{
    Classifier, Direction, Files, Graft, Hint, Reach, Reason, Role, Side, Suite, facts, is_code,
};
use donegate_host::parallel::parallel_map;
use donegate_workspace::{Base, Change, ChangeSet};

use crate::Verifier;
use crate::error::Result;
use crate::run::TestRun;
use crate::tree::Tree;

/// What the runs so far have shown of the tests.
pub(super) struct Sides<'a> {
    verifier: &'a Verifier,
    pub(super) base: &'a Base,
    pub(super) suite: Suite,
    pub(super) adapters: BTreeSet<String>,
}

impl<'a> Sides<'a> {
    pub(super) fn new(verifier: &'a Verifier, base: &'a Base, runs: &[&TestRun]) -> Self {
        let invocations = || runs.iter().flat_map(|run| &run.evidence.invocations);
        let adapters: BTreeSet<String> = runs.iter().flat_map(|it| it.adapters.clone()).collect();
        Self { verifier, base, suite: Suite::of(invocations()), adapters }
    }

    /// A classifier that follows the test command through the scripts of `files`.
    pub(super) fn classifier(&self, files: &dyn Files) -> Classifier<'_> {
        let Verifier { source_files, test_files, command, settings, .. } = self.verifier;
        let (suite, adapters) = (&self.suite, &self.adapters);
        let trusts_names = adapters.is_empty() || !settings.reports.is_empty();
        let reach = Reach::of(&command.to_string(), files);
        Classifier { source_files, test_files, suite, adapters, reach, trusts_names }
    }

    /// Tells whether a file decides how the tests run, in either tree.
    pub(super) fn steering<'s>(
        &'s self,
        old: &'s dyn Files,
        new: &'s dyn Files,
    ) -> impl Fn(&Path) -> bool + 's {
        let classifiers = [old, new].map(|files| (self.classifier(files), files));
        move |path| {
            let steers = |(it, files): &(Classifier, &dyn Files)| {
                it.classify(path, *files).0 == Role::SteersTests
            };
            self.verifier.manifests.matching(path).is_some() || classifiers.iter().any(steers)
        }
    }

    /// The tests that no runner has reported: the scripts that the command runs, and other code that
    /// counts as a test.
    pub(super) fn test_scripts(&self, tree: &Tree) -> [Vec<PathBuf>; 2] {
        let classifier = self.classifier(tree);
        let tests = parallel_map(&tree.present(), |path| {
            (is_code(path) && classifier.is_protected(path)).then(|| path.to_path_buf())
        });
        let (run, named) =
            tests.into_iter().flatten().partition(|it| classifier.reach.run.contains(it));
        [run, named]
    }

    /// Puts `text` in `tree`, in the place of that file of `patch`.
    pub(super) fn replace(
        &self,
        tree: &mut ChangeSet,
        patch: &ChangeSet,
        path: &Path,
        text: &str,
    ) -> Result<()> {
        let entry = Tree::new(self.base, patch).entry(path);
        tree.set(path.into(), self.store(text.as_bytes(), [entry, entry])?);
        Ok(())
    }

    /// `patch` with these texts in the place of its own files.
    pub(super) fn with_files(
        &self,
        patch: &ChangeSet,
        files: &[(PathBuf, String)],
    ) -> Result<ChangeSet> {
        let mut tree = patch.clone();
        for (path, text) in files {
            self.replace(&mut tree, patch, path, text)?;
        }
        Ok(tree)
    }

    /// Adds the new files of `patch` that are named like tests, as its first run is likely to.
    pub(super) fn expect_new_tests(&mut self, patch: &ChangeSet) {
        let is_new_test = |path: &&Path| {
            self.base.get(path).is_none() && is_code(path) && Hint::Test.matches_file(path)
        };
        let paths = patch.changes().map(|(path, _)| path);
        self.suite.files.extend(paths.filter(is_new_test).map(Path::to_owned));
    }

    /// The files of `patch` that no run may write to.
    pub(super) fn watched(&self, patch: &ChangeSet) -> Result<Vec<PathBuf>> {
        let tree = Tree::new(self.base, patch);
        let classifier = self.classifier(&tree);
        let watched = parallel_map(&tree.present(), |path| {
            classifier.is_protected(path).then(|| path.to_path_buf())
        });
        tree.close()?;
        Ok(watched.into_iter().flatten().collect())
    }

    /// The test side of one tree on the source of the other. Files that `may_change` covers go
    /// with the source.
    pub(super) fn graft(
        &self,
        patch: &ChangeSet,
        direction: Direction,
        may_change: Option<&Globs>,
    ) -> Result<ChangeSet> {
        let unchanged = ChangeSet::default();
        let (old, new) = (Tree::new(self.base, &unchanged), Tree::new(self.base, patch));
        let (source, tests) =
            if direction == Direction::OriginalTests { (&new, &old) } else { (&old, &new) };
        let changed: BTreeSet<PathBuf> = patch.changes().map(|(path, _)| path.into()).collect();
        let graft = Graft { direction, source, tests, changed: &changed, suite: &self.suite };
        let classifier = self.classifier(tests);
        let (mut opinions, mut grafted) = (classifier.opinions(&graft), ChangeSet::default());
        for path in &changed {
            let (side, reason) = match may_change.and_then(|files| files.matching(path)) {
                Some(_) => (Side::Source, Reason::Setting),
                None => classifier.side(path, opinions.remove(path), &graft),
            };
            tracing::debug!(?path, ?direction, is_source = side == Side::Source, ?reason);
            let entry = match side {
                Side::Source => source.entry(path).clone(),
                Side::Tests => tests.entry(path).clone(),
                Side::Mixed(content) => {
                    self.store(&content, [source.entry(path), tests.entry(path)])?
                }
            };
            if entry != *old.entry(path) {
                grafted.set(path.clone(), entry);
            }
        }
        remove_obstacles(self.base, &mut grafted);
        old.close()?;
        new.close()?;
        Ok(grafted)
    }

    /// `patch` with the `hidden` files over it. Where one is a source file with tests of its own,
    /// only those tests go in, since the whole file would undo the change that it is to judge.
    pub(super) fn lay_over(&self, patch: &ChangeSet, hidden: &ChangeSet) -> Result<ChangeSet> {
        let mut laid = patch.clone();
        hidden.changes().for_each(|(path, entry)| laid.set(path.into(), entry.clone()));
        let (source, tests) = (Tree::new(self.base, patch), Tree::new(self.base, hidden));
        let classifier = self.classifier(&tests);
        let is_shared = |path: &Path| {
            // A file that the base lacks can be told to be source only by its declaration.
            let is_declared =
                facts(|it| it.declared_modules).any(|it| path.extension() == Some(it.as_ref()));
            (self.base.get(path).is_some() || is_declared)
                && matches!(patch.get(path), Some(Change::File { .. }))
                && classifier.by_setting(path).is_none_or(|(role, _)| role == Role::Source)
        };
        if !hidden.changes().any(|(path, _)| is_shared(path)) {
            return Ok(laid);
        }
        let changed =
            patch.changes().chain(hidden.changes()).map(|(path, _)| path.into()).collect();
        let (direction, suite) = (Direction::OriginalTests, &self.suite);
        let graft = Graft { direction, source: &source, tests: &tests, changed: &changed, suite };
        for (path, side) in classifier.opinions(&graft) {
            let may_be_mixed =
                || suite.files.contains(&path) || self.verifier.manifests.matching(&path).is_some();
            let entry = match side {
                _ if hidden.get(&path).is_none() || !is_shared(&path) => continue,
                Side::Mixed(text) => {
                    self.store(&text, [source.entry(&path), tests.entry(&path)])?
                }
                // Its tests are the hidden ones already.
                Side::Source if may_be_mixed() => source.entry(&path).clone(),
                _ => continue,
            };
            laid.set(path, entry);
        }
        source.close()?;
        tests.close()?;
        Ok(laid)
    }

    fn store(&self, content: &[u8], known: [&Change; 2]) -> Result<Change> {
        let blob = Digest::of(content);
        let same = |entry: &&Change| matches!(entry, Change::File { blob: it, .. } if *it == blob);
        if let Some(entry) = known.into_iter().find(same) {
            return Ok(entry.clone());
        }
        let executable = known.iter().any(|it| matches!(it, Change::File { executable: true, .. }));
        Ok(Change::File { blob: self.base.blobs().put(content)?, executable })
    }
}

/// Removes a link or file that a change has put where a restored folder of tests must go.
fn remove_obstacles(base: &Base, grafted: &mut ChangeSet) {
    let is_kept = |path: &Path| grafted.get(path) != Some(&Change::Deleted);
    let in_the_way = grafted
        .changes()
        .filter(|(path, entry)| **entry != Change::Deleted && base.files_in(path).any(is_kept));
    for path in in_the_way.map(|(path, _)| path.to_owned()).collect::<Vec<_>>() {
        grafted.revert(&path);
    }
}
