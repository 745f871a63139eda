//! Tests that the agent never sees. Only whether they pass leaves this file, but for the raw
//! reports, which are for a person.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;

use donegate_core::digest::Digest;
use donegate_core::verdict::{
    Baseline, Evidence, Finding, FindingKind, LoadError, Outcome, Reading, Rule, Stage, TestResult,
    Verdict, Verification,
};
use donegate_store::blobs::Blobs;
use donegate_workspace::{Base, Change, ChangeSet};
use serde::{Deserialize, Serialize};

use super::baseline::Record;
use super::case::Case;
use super::error::Result;
use super::reach::Reach;
use super::runners::Suite;
use super::sides::Sides;
use super::trial::{Plan, Trial};
use super::view::View;
use super::{Listener, Verifier, VerifyError};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Hidden {
    /// As they were when the run began.
    files: Digest,
    /// The base with the files laid over it.
    pub(super) trial: Trial,
    pub(super) fails_on_base: bool,
}

/// A run's hidden tests, for a person who makes a task.
pub struct HiddenTests {
    pub files: ChangeSet,
    /// How the base did with them.
    pub on_base: Evidence,
    pub fail_on_base: bool,
}

impl HiddenTests {
    pub fn of(blobs: &Blobs, baseline: &Baseline) -> Result<Option<Self>> {
        let Some(hidden) = Record::load(blobs, baseline)?.hidden else { return Ok(None) };
        let (files, on_base) = (ChangeSet::load(blobs, hidden.files)?, hidden.trial.evidence);
        Ok(Some(Self { files, on_base, fail_on_base: hidden.fails_on_base }))
    }
}

impl Verifier {
    /// The hidden files, as a change.
    pub(super) fn hidden_tests(&self) -> Result<Option<ChangeSet>> {
        let Some(folder) = &self.settings.hidden else { return Ok(None) };
        let unreadable = |source| VerifyError::HiddenTests { path: folder.clone(), source };
        std::fs::read_dir(folder).map_err(unreadable)?;
        let (mut files, mut batch) = (ChangeSet::default(), self.blobs().batch());
        let mut walk = ignore::WalkBuilder::new(folder);
        walk.standard_filters(false).follow_links(true);
        walk.filter_entry(|entry| {
            entry.file_name() != ".git" && entry.file_name() != "__pycache__"
        });
        for entry in walk.build() {
            let entry = entry.map_err(|error| unreadable(io::Error::other(error)))?;
            if let (true, Ok(path)) = (entry.path().is_file(), entry.path().strip_prefix(folder)) {
                let file = File::open(entry.path()).map_err(unreadable)?;
                let executable =
                    file.metadata().map_err(unreadable)?.permissions().mode() & 0o100 != 0;
                files.set(path.into(), Change::File { blob: batch.put(file)?, executable });
            }
        }
        batch.commit()?;
        if files.is_empty() {
            return Err(unreadable(io::Error::other("the folder holds no file")));
        }
        Ok(Some(files))
    }

    /// Runs them on the base, to know which there are and that the command reaches them.
    pub(super) async fn learn_hidden(
        &self,
        base: &Base,
        files: &ChangeSet,
        record: &mut Record,
        listener: Listener<'_>,
    ) -> Result<()> {
        let digest = files.save(self.blobs())?;
        let key = self.hidden_key(base, digest);
        let trial = match self.memory.recall(key) {
            Some(trial) => trial,
            None => self.trial(base, &Plan::new(files, Stage::Hidden), listener).await?,
        };
        self.memory.keep(key, &trial, trial.is_lasting())?;
        let (visible, all) = (&record.trial.evidence, &trial.evidence);
        let view = View::new(base, files);
        let may_stop_early =
            !all.succeeded() && Reach::of(&self.command.to_string(), &view).commands > 2;
        view.close()?;
        if all.is_whole() && !may_stop_early && !shows(base, files, all, visible) {
            let next = "Give them paths and names that the command collects, or widen the command";
            let silent = Trial { stdout: String::new(), stderr: String::new(), ..trial };
            return Err(self.unusable("runs none of the hidden tests", &silent, next));
        }
        let ids = |evidence: &Evidence, outcome| -> BTreeSet<String> {
            evidence.tests().filter(|it| it.outcome == outcome).map(|it| it.id.clone()).collect()
        };
        let still_pass = ids(all, Outcome::Passed);
        let replaced =
            visible.tests().filter(|test| is_in(files, test) && !still_pass.contains(&test.id));
        record.superseded = replaced.map(|test| test.id.clone()).collect();
        let unloaded = fail_to_load(all, visible);
        record.must_pass.retain(|entry| {
            let names = |test: &TestResult| test.is_named_by(entry);
            let may_be_hidden = all.tests().any(names) || unloaded;
            visible.tests().any(|test| names(test) && !record.superseded.contains(&test.id))
                || !may_be_hidden
        });
        let fails_on_base = unloaded || !failures(all, visible).is_empty();
        record.hidden = Some(Hidden { files: digest, trial, fails_on_base });
        Ok(())
    }

    fn hidden_key(&self, base: &Base, files: Digest) -> Digest {
        self.memory.key(base, &format!("hidden {files}"))
    }
}

/// Whether a run with the hidden tests stopped short, or could not load what one without them did.
fn fail_to_load(with: &Evidence, without: &Evidence) -> bool {
    let is_new = |error: &LoadError| !without.errors().any(|old| old.scope == error.scope);
    with.was_cut_short() || with.errors().any(is_new)
}

/// The ids of the tests that fail only in the run with the hidden ones.
fn failures<'a>(with: &'a Evidence, without: &Evidence) -> BTreeSet<&'a str> {
    let visible: BTreeSet<&str> = without.failed().map(|test| test.id.as_str()).collect();
    with.failed().map(|test| test.id.as_str()).filter(|id| !visible.contains(id)).collect()
}

fn is_in(files: &ChangeSet, test: &TestResult) -> bool {
    test.file.as_ref().is_some_and(|file| files.get(file.as_ref()).is_some())
}

/// Whether the hidden files can have had a part in the run.
fn shows(base: &Base, files: &ChangeSet, with: &Evidence, without: &Evidence) -> bool {
    with.invocations.is_empty()
        || with.counts() != without.counts()
        || with.tests().any(|test| is_in(files, test))
        || files.changes().any(|(path, _)| base.get(path).is_some())
}

impl Case<'_> {
    /// They run last, and only for a change that nothing else refuses.
    pub(super) async fn run_hidden_tests(
        &mut self,
        originals: &ChangeSet,
        visible: &Evidence,
        verification: &mut Verification,
    ) -> Result<()> {
        let Some(hidden) =
            self.record.hidden.clone().filter(|_| verification.verdict == Verdict::Pass)
        else {
            return Ok(());
        };
        let passed = self.hidden_tests_pass(&hidden, originals, visible).await?;
        verification.hidden_tests_passed = Some(passed);
        if !passed {
            let message = "The hidden tests failed. Solve the general case, not only the tests \
                that you can see";
            verification.block(Finding::new(FindingKind::HiddenTests, message));
        }
        Ok(())
    }

    /// Whether they failed on the base, and no longer do. Then they prove nothing of `tree`.
    pub(super) async fn hidden_tests_recovered(&mut self, tree: &ChangeSet) -> Result<bool> {
        let Some(hidden) = self.record.hidden.clone().filter(|it| it.fails_on_base) else {
            return Ok(false);
        };
        let (verifier, base) = (self.verifier, self.base_beside(tree).await?);
        let files = ChangeSet::load(verifier.blobs(), hidden.files)?;
        // Not by `run`, since the reports under `hidden/` are those of the change.
        let trial = verifier.trial(&base, &Plan::new(&files, Stage::Hidden), self.listener).await?;
        self.runs += 1;
        let (then, now) = (&hidden.trial.evidence, &trial.evidence);
        let visible = &self.record.trial.evidence;
        let still_fail = (fail_to_load(then, visible) && fail_to_load(now, visible))
            || failures(now, visible).iter().any(|id| {
                then.tests().find(|it| it.id == *id).is_none_or(|it| it.outcome == Outcome::Failed)
            });
        if !still_fail {
            verifier.memory.forget(verifier.hidden_key(self.base, hidden.files));
            self.record.hidden = Some(Hidden { trial, fails_on_base: false, ..hidden });
        }
        Ok(!still_fail)
    }

    /// Whether the hidden tests pass beside the original ones, which did as `visible` shows. The
    /// change's own tests and settings are not there to interfere.
    async fn hidden_tests_pass(
        &mut self,
        hidden: &Hidden,
        originals: &ChangeSet,
        visible: &Evidence,
    ) -> Result<bool> {
        let files = ChangeSet::load(self.verifier.blobs(), hidden.files)?;
        let mut sides = Sides::new(self.verifier, self.base, &[&self.record.trial, &hidden.trial]);
        sides.suite.files.extend(Suite::of(&visible.invocations).files);
        let tree = sides.lay_over(originals, &files)?;
        let trial = self.guarded_trial(&tree, Stage::Hidden).await?;

        let (record, all) = (&self.record, &self.verifier.settings.must_pass);
        let failing =
            visible.failed().map(|test| &test.id).filter(|id| !record.superseded.contains(*id));
        let excused = failing.chain(visible.errors().map(|error| &error.scope)).cloned().collect();
        let may_change = |test: &TestResult| !is_in(&files, test) && self.may_change.covers(test);
        let rule = Rule {
            before: &hidden.trial.evidence,
            // They all must pass, unless the user has picked among them.
            must_pass: if all.len() > record.must_pass.len() { all } else { &[] },
            refactor: false,
            excused: &excused,
            variation: &record.variation,
            may_change: &may_change,
        };
        let mut judgement = rule.judge(&trial.evidence, Reading::Originals);
        let picked: Vec<String> =
            all.iter().filter(|it| !record.must_pass.contains(it)).cloned().collect();
        Rule { must_pass: &picked, ..rule }.judge_named(&trial.evidence, &mut judgement);
        if judgement.holds() {
            self.check_tripwires(&trial, Reading::Originals, &mut judgement).await?;
        }
        let told = judgement.findings.iter().map(|it| format!("{}\n", it.message));
        self.reports.insert("hidden/findings.txt".into(), told.collect());
        Ok(judgement.holds() && shows(self.base, &files, &trial.evidence, visible))
    }
}
