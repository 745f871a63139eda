//! Holding a runner to account that no adapter knows, or that has only a test's exit status.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use donegate_core::verdict::{Evidence, Finding, FindingKind, Stage, some_of};
use donegate_ecosystems::syntax::{Code, Place, words};
use donegate_ecosystems::{Hint, Reason, Role, is_code, is_documentation, text};
use donegate_workspace::ChangeSet;

use super::Trees;
use super::lines::{diff, keeps_all, lines_of};
use super::runs::Judge;
use crate::error::Result;
use crate::run::Plan;
use crate::tree::Tree;

/// Each costs a run.
const MOST_BROKEN: usize = 4;
const REPORTS: &str = "`verify.reports` names a JUnit or TAP report, which shows each test.";

impl Trees<'_> {
    /// The test scripts of the delivered `tree` that the command runs by name, and all others.
    pub(super) fn scripts(&self, tree: &Tree) -> [Vec<PathBuf>; 2] {
        self.scripts.get_or_init(|| self.find_scripts(tree)).clone()
    }

    fn find_scripts(&self, tree: &Tree) -> [Vec<PathBuf>; 2] {
        let ([run, mut others], classifier) =
            (self.sides.test_scripts(tree), self.sides.classifier(tree));
        let is_only_picked = |path: &&Path| {
            classifier.reach.picks(path)
                && classifier.by_setting(path).is_none()
                && !classifier.is_protected(path)
        };
        others.extend(tree.present().into_iter().filter(is_only_picked).map(Path::to_owned));
        [run, others]
    }
}

impl Judge<'_> {
    /// A test that is broken at its end must fail the command. If it does not, and one that is
    /// broken at its start does, something ends that test early or forgives it.
    pub(super) async fn unnoticed_test(
        &mut self,
        trees: &Trees<'_>,
        delivered: &Evidence,
    ) -> Result<Option<Finding>> {
        let tree = Tree::new(self.base, trees.patch);
        let [run, named] = match trees.sides.adapters.is_empty() {
            true => trees.scripts(&tree),
            false => [Vec::new(), plain_programs(delivered, &tree)],
        };
        tree.close()?;
        let groups = run.into_iter().map(|it| vec![it]).take(MOST_BROKEN - 1);
        for files in Vec::from_iter(groups.chain([named])) {
            if self.notices(trees, &files, Place::End).await? == Some(false)
                && self.notices(trees, &files, Place::Start).await? == Some(true)
            {
                let message = format!(
                    "The test command succeeds even with a failure at the end of {}, so something \
                     ends the test early or hides its result.",
                    some_of(files.iter().map(|it| it.to_string_lossy()))
                );
                let advice =
                    "Do not let the source exit, set the exit status or turn assertions off.";
                return Ok(Some(
                    Finding::item(FindingKind::EndedEarly, message).with_advice(advice),
                ));
            }
        }
        Ok(None)
    }

    /// `None` if no file can be broken.
    async fn notices(
        &mut self,
        trees: &Trees<'_>,
        files: &[PathBuf],
        place: Place,
    ) -> Result<Option<bool>> {
        let (unchanged, mut broken) = (ChangeSet::default(), trees.patch.clone());
        let [old, new] = [&unchanged, trees.patch].map(|it| Tree::new(self.base, it));
        for path in files {
            let (original, delivered) = (text(&old, path), text(&new, path).unwrap_or_default());
            let code = Code::parse(path, &delivered);
            if let Some(text) = code.and_then(|it| it.broken(place, original.as_deref())) {
                trees.sides.replace(&mut broken, trees.patch, path, &text)?;
            }
        }
        old.close().and(new.close())?;
        if broken == *trees.patch {
            return Ok(None);
        }
        let run = self.run(&Plan::new(&broken, Stage::BrokenTest)).await?.evidence;
        Ok(Some(!run.succeeded() || !run.is_whole() || run.failed().next().is_some()))
    }

    /// The exit status cannot show that a test was dropped, so a person reads what could drop one.
    pub(super) fn steering_changes(&self, trees: &Trees) -> Result<Vec<Finding>> {
        let unchanged = ChangeSet::default();
        let [old, new] = [&unchanged, trees.patch].map(|it| Tree::new(self.base, it));
        let classifier = trees.sides.classifier(&old);
        let scripts =
            old.present().into_iter().filter(|it| is_code(it) && trees.patch.get(it).is_none());
        let stems = BTreeSet::from_iter(scripts.filter_map(|it| it.file_stem()?.to_str()));
        let item = |path: &Path| {
            let [before, after] = [&old, &new].map(|tree| lines_of(tree, path));
            let [lines, kept] =
                [&before, &after].map(|all| Vec::from_iter(all.iter().map(|it| it.trim())));
            let [had, has] = [&before, &after]
                .map(|all| BTreeSet::from_iter(all.iter().flat_map(|it| words(it))));
            let is_restored = trees.strict.get(path) != trees.patch.get(path);
            let steers = match classifier.classify(path, &old) {
                (_, Reason::Setting) => false,
                (_, Reason::OnlyNamedLikeATest) => true,
                // Lines that are added to a script cannot drop a test without ending it early.
                (Role::SteersTests, _) => {
                    is_restored
                        && !(is_code(path) && keeps_all(&lines, &kept))
                        && without_warnings(&before) != without_warnings(&after)
                }
                (Role::Test, _) => false,
                (Role::Source, _) if old.has(path) && classifier.reach.picks(path) => true,
                (Role::Source, _) if is_code(path) || is_documentation(path) => false,
                (Role::Source, _) => {
                    is_restored
                        || classifier.reach.sourced.contains(path)
                        || had.difference(&has).any(|word| stems.contains(word))
                }
            };
            let message = format!(
                "{} changed, and may be a test or decide which tests run. The exit status is all the evidence.\n{}",
                path.display(),
                diff(&before, &after)
            );
            steers.then(|| Finding::item(FindingKind::TestChanged, message).with_remedy(REPORTS))
        };
        let paths = trees.patch.changes().map(|(path, _)| path);
        let items = paths
            .filter(|it| self.may_change.files.matching(it).is_none())
            .filter_map(item)
            .take(10)
            .collect();
        old.close().and(new.close()).map(|()| items)
    }
}

/// The programs that are one test each, which a known runner too can judge only by exit status.
fn plain_programs(delivered: &Evidence, tree: &Tree) -> Vec<PathBuf> {
    let mut counts = BTreeMap::<&Path, usize>::new();
    for file in delivered.tests().filter_map(|it| it.file.as_ref()) {
        *counts.entry(file.as_ref()).or_default() += 1;
    }
    let is_program = |path: &&Path| {
        let text = text(tree, path).filter(|it| it.contains("main"));
        text.is_some_and(|text| Code::parse(path, &text).is_some_and(|it| it.is_program()))
    };
    let lone = counts.into_iter().filter(|(path, count)| *count == 1 && Hint::Test.matches(path));
    lone.map(|(path, _)| path).filter(is_program).map(Into::into).collect()
}

/// Each line's words, less the options that choose a compiler's warnings and so cannot drop a test.
fn without_warnings(lines: &[String]) -> Vec<Vec<&str>> {
    let is_warning = |word: &str| {
        word.strip_prefix("-W")
            .is_some_and(|it| it.chars().all(|c| c.is_alphanumeric() || "-=+".contains(c)))
    };
    lines.iter().map(|line| line.split(' ').filter(|word| !is_warning(word)).collect()).collect()
}
