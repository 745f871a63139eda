//! Reading the hidden tests, and learning how they do on the base.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;

use donegate_core::digest::Digest;
use donegate_core::verdict::{Baseline, Evidence, LoadError, Outcome, Stage, TestResult};
use donegate_ecosystems::{Reach, facts};
use donegate_store::blobs::Blobs;
use donegate_workspace::{Base, Change, ChangeSet};
use serde::{Deserialize, Serialize};

use super::Record;
use crate::error::Result;
use crate::run::{Plan, TestRun};
use crate::tree::Tree;
use crate::{Listener, Verifier, VerifyError};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Hidden {
    /// The hidden files as they were when the run began.
    pub files: Digest,
    /// The tests on the base, with the hidden files added.
    #[serde(rename = "trial")]
    pub run: TestRun,
    pub fails_on_base: bool,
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
        let (files, on_base) = (ChangeSet::load(blobs, hidden.files)?, hidden.run.evidence);
        Ok(Some(Self { files, on_base, fail_on_base: hidden.fails_on_base }))
    }
}

impl Verifier {
    /// The hidden files, as a change set.
    pub(super) fn hidden_tests(&self) -> Result<Option<ChangeSet>> {
        let Some(folder) = &self.settings.hidden else { return Ok(None) };
        let unreadable = |source| VerifyError::HiddenTests { path: folder.clone(), source };
        std::fs::read_dir(folder).map_err(unreadable)?;
        let (mut files, mut batch) = (ChangeSet::default(), self.blobs().batch());
        let mut walk = ignore::WalkBuilder::new(folder);
        walk.standard_filters(false).follow_links(true);
        walk.filter_entry(|entry| {
            entry.file_name() != ".git"
                && facts(|it| it.bytecode).all(|it| entry.file_name() != it.0)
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

    /// Runs the hidden tests on the base, to learn which there are and that the command reaches them.
    pub(super) async fn learn_hidden(
        &self,
        base: &Base,
        files: &ChangeSet,
        record: &mut Record,
        listener: Listener<'_>,
    ) -> Result<()> {
        let digest = files.save(self.blobs())?;
        let key = self.hidden_key(base, digest);
        let run = match self.cache.get(key) {
            Some(run) => run,
            None => self.run(base, &Plan::new(files, Stage::Hidden), listener).await?,
        };
        self.cache.put(key, &run, run.is_cacheable())?;
        let (visible, all) = (&record.run.evidence, &run.evidence);
        let tree = Tree::new(base, files);
        let may_stop_early =
            !all.succeeded() && Reach::of(&self.command.to_string(), &tree).commands > 2;
        tree.close()?;
        if all.is_whole() && !may_stop_early && !took_part(base, files, all, visible) {
            let next = "Give them paths and names that the command collects, or widen the command";
            let silent = TestRun { stdout: String::new(), stderr: String::new(), ..run };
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
        record.hidden = Some(Hidden { files: digest, run, fails_on_base });
        Ok(())
    }

    pub(crate) fn hidden_key(&self, base: &Base, files: Digest) -> Digest {
        self.cache.key(base, &format!("hidden {files}"))
    }
}

/// Whether a run with the hidden tests stopped short, or could not load what one without them did.
pub(crate) fn fail_to_load(with: &Evidence, without: &Evidence) -> bool {
    let is_new = |error: &LoadError| !without.errors().any(|old| old.scope == error.scope);
    with.was_cut_short() || with.errors().any(is_new)
}

/// The ids of the tests that fail only in the run with the hidden ones.
pub(crate) fn failures<'a>(with: &'a Evidence, without: &Evidence) -> BTreeSet<&'a str> {
    let visible: BTreeSet<&str> = without.failed().map(|test| test.id.as_str()).collect();
    with.failed().map(|test| test.id.as_str()).filter(|id| !visible.contains(id)).collect()
}

pub(crate) fn is_in(files: &ChangeSet, test: &TestResult) -> bool {
    test.file.as_ref().is_some_and(|file| files.get(file.as_ref()).is_some())
}

/// Whether the hidden files can have taken part in the run.
pub(crate) fn took_part(
    base: &Base,
    files: &ChangeSet,
    with: &Evidence,
    without: &Evidence,
) -> bool {
    with.invocations.is_empty()
        || with.counts() != without.counts()
        || with.tests().any(|test| is_in(files, test))
        || files.changes().any(|(path, _)| base.get(path).is_some())
}
