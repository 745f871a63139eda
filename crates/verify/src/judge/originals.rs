//! Running the original tests on the new source, for a change that has touched the test side.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use donegate_core::text::clip;
use donegate_core::verdict::{
    Altered, Evidence, Finding, FindingKind, Judgement, Level, Original, Outcome, Reading, Rule,
    Stage, TestChange, Unmet,
};

use donegate_workspace::ChangeSet;

use super::Trees;
use super::altered::{Alterations, OldTest};
use super::edits::Edits;
use super::items;
use super::lines::diff;
use super::runs::Judge;
use crate::error::Result;
use crate::run::{Plan, TestRun};

const SETTINGS: &str = "`verify.may_change` names tests that a task may change although they fail. \
    `verify.source_files` names files that only look like tests.";

/// What the two versions of the tests show together.
pub(super) struct Comparison {
    pub on_originals: Evidence,
    pub originals_pass: bool,
    /// The former id of each renamed test.
    pub renamed: BTreeMap<String, String>,
    pub items: Vec<Finding>,
    /// If the originals do not load: the tree with the edited tests, and nothing new beside them.
    pub loadable: Option<ChangeSet>,
}

impl Judge<'_> {
    /// Adds any failure to `judgement`, which is that of the `delivered` run and holds so far.
    pub(super) async fn compare_with_originals(
        &mut self,
        trees: &Trees<'_>,
        delivered: &Evidence,
        judgement: &mut Judgement,
    ) -> Result<Comparison> {
        let run = self.guarded_run(&trees.originals, Stage::OriginalTests).await?;
        let (run, found) = self.settle(&trees.originals, run, Reading::Originals).await?;
        let dropped = std::mem::take(&mut judgement.unmet);
        // The baseline may have stopped short of tests that the change then drops or breaks.
        let kept = self.with_rule(|rule| {
            let rule = Rule { before: &run.evidence, must_pass: &[], refactor: true, ..rule };
            rule.judge(delivered, Reading::Delivered)
        });
        if found.holds() || run.evidence.is_whole() {
            (judgement.findings, judgement.failures) = (kept.findings, kept.failures);
            judgement.added = kept.added;
        }
        judgement.loaded.clone_from(&found.loaded);

        let unmet = || found.unmet.iter().chain(&kept.unmet).map(|it| &it.test);
        let edits = Edits::read(&trees.sides, &trees.strict, trees.patch, unmet())?;
        let is_broken = BTreeSet::from_iter(found.unmet.iter().map(|it| &it.test.id));
        let gone = dropped.iter().filter(|it| is_broken.contains(&it.test.id)).chain(&kept.unmet);
        let gone = gone.filter(|it| it.now.is_none()).map(|it| &it.test);
        let renamed = edits.renames(gone, &judgement.added, delivered);
        note_renames(judgement, &renamed);

        let by_id = BTreeMap::from_iter(delivered.tests().map(|test| (&test.id, test)));
        let moves = judgement.changes.iter().chain(&kept.changes).filter_map(|it| match &it.how {
            Altered::MovedTo(id) => Some((&it.name, id)),
            _ => None,
        });
        let moves = BTreeMap::from_iter(moves.chain(renamed.iter().map(|(new, old)| (old, new))));
        let is_absent = dropped.iter().chain(&kept.unmet).filter(|it| it.now.is_none());
        let is_absent = BTreeSet::from_iter(is_absent.map(|it| &it.test.id));
        let successor = |id: &String| match moves.get(id) {
            Some(new) => by_id.get(new).copied(),
            None => by_id.get(id).copied().filter(|_| !is_absent.contains(id)),
        };
        let broken = found.unmet.iter().map(|it| (it, original_of(it, &run.evidence)));
        let old = broken.chain(kept.unmet.iter().map(|it| (it, Original::Passes)));
        let old = old.map(|(Unmet { test, is_target, .. }, original)| OldTest {
            test,
            original,
            is_target: *is_target,
            successor: successor(&test.id),
        });
        let alterations = Alterations::of(&edits, delivered, old.collect());

        let is_refused = alterations.at(Level::Fail).next().is_some()
            || found.findings.iter().any(|it| is_never_excused(it.kind))
            || self.with_rule(|rule| !found.holds() && rule.has_unmet_run(&run.evidence))
            || self.passes_only_by_steering(trees, &alterations).await?;
        let whole_run = !found.holds() && found.unmet.is_empty();
        let mut items = Vec::new();
        let mut is_explained = found.holds();
        if is_refused {
            judgement.findings.extend(alterations.evasions());
        } else if whole_run && only_another_step_failed(&run.evidence, &found) {
            let others = edits.changed().filter(|it| !it.defines_tests);
            is_explained = others.clone().all(|it| !it.steers_tests);
            items.extend(others.filter(|it| !it.is_new).map(|it| {
                let (name, lines) = (it.path.display(), diff(&it.before, &it.after));
                let why = "With the original tests the command fails, although no test does.";
                Finding::item(FindingKind::TestChanged, format!("{name} changed. {why}\n{lines}"))
            }));
        } else {
            let old_source = match alterations.at(Level::Review).any(|it| it.0.successor.is_some())
            {
                true => self.on_old_source(trees).await?,
                false => None,
            };
            items = items::of(&alterations, &judgement.added, old_source.as_ref(), whole_run);
            is_explained |= !items.is_empty();
        }
        if is_refused || !is_explained {
            items.clear();
            judgement.findings.push(refusal(&run, &found));
            (judgement.failures, judgement.fixed) = (found.failures.clone(), found.fixed.clone());
            judgement.loaded.clear();
        } else {
            // A target that was renamed is fixed, since its original passes.
            let fixed = BTreeSet::from_iter(judgement.fixed.iter().cloned());
            let renamed =
                found.fixed.iter().filter(|id| !fixed.contains(*id) && is_absent.contains(id));
            let renamed = Vec::from_iter(renamed.cloned());
            judgement.fixed.extend(renamed);
        }
        let originals_pass = found.unmet.is_empty() && run.evidence.is_whole();
        let loadable = (!items.is_empty() && !run.evidence.is_whole()).then(|| {
            let others = edits.changed().filter(|it| it.steers_tests || it.is_new);
            restored(trees, others.map(|edit| edit.path.as_path()))
        });
        Ok(Comparison { on_originals: run.evidence, originals_pass, renamed, items, loadable })
    }

    /// Whether a test whose own lines are untouched fails again under the original settings and
    /// set-up code. Then the edits to its helpers or data were not what mended it.
    async fn passes_only_by_steering(
        &mut self,
        trees: &Trees<'_>,
        alterations: &Alterations<'_>,
    ) -> Result<bool> {
        let indirect = alterations.indirect();
        if indirect.is_empty() || alterations.steering().next().is_none() {
            return Ok(false);
        }
        let tree = restored(trees, alterations.steering().map(|edit| edit.path.as_path()));
        let run = self.run(&Plan::new(&tree, Stage::OriginalTests)).await?;
        Ok(run.evidence.failed().any(|test| indirect.contains(&test.id)))
    }
}

/// The delivered tree, with these paths as the original tests have them.
fn restored<'p>(trees: &Trees, paths: impl Iterator<Item = &'p Path>) -> ChangeSet {
    let mut tree = trees.patch.clone();
    for path in paths {
        match trees.originals.get(path) {
            Some(original) => tree.set(path.into(), original.clone()),
            None => tree.revert(path),
        }
    }
    tree
}

fn original_of(unmet: &Unmet, run: &Evidence) -> Original {
    match unmet.now.is_none() && run.could_not_load(&unmet.test) {
        true => Original::DoesNotLoad,
        false => Original::Fails,
    }
}

fn is_never_excused(kind: FindingKind) -> bool {
    use FindingKind::{BadReport, Flaky, ServiceFailed, SetupFailed, TestsRewritten, Tripwire};
    matches!(kind, Tripwire | TestsRewritten | BadReport | SetupFailed | ServiceFailed | Flaky)
}

/// A coverage threshold or a linter may refuse the new source beside the old tests.
fn only_another_step_failed(run: &Evidence, found: &Judgement) -> bool {
    run.tests().any(|test| test.outcome == Outcome::Passed)
        && found.findings.iter().all(|it| it.kind == FindingKind::CommandFailed)
}

fn note_renames(judgement: &mut Judgement, renamed: &BTreeMap<String, String>) {
    judgement.added.retain(|id| !renamed.contains_key(id));
    for (new, old) in renamed {
        judgement.changes.retain(|change| change.name != *old);
        let how = Altered::MovedTo(new.clone());
        judgement.changes.push(TestChange { name: old.clone(), how, allowed: false });
    }
}

fn refusal(run: &TestRun, found: &Judgement) -> Finding {
    let why = Vec::from_iter(found.findings.iter().map(|it| it.message.as_str())).join(". ");
    let output = if found.failures.is_empty() { clip(&run.output(), 600) } else { String::new() };
    let message = format!(
        "The tests pass only as the change has altered them or their settings. With the originals: \
         {why}\nMake the source pass the original tests. If one of them is wrong, give up and say \
         so.\n{output}"
    );
    Finding::new(FindingKind::OriginalTests, message.trim_end()).with_remedy(SETTINGS)
}
