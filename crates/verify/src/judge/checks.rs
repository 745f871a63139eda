//! Named checks beside the tests, such as a type checker or a linter.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use donegate_core::settings::CommandLine;
use donegate_core::text::clip;
use donegate_core::verdict::{CheckResult, Finding, FindingKind, Progress, Stage, Verification};
use donegate_ecosystems::{Direction, Files, Graft, Reach, Side, Suite, side_for_check};
use donegate_workspace::{Change, ChangeSet};

use super::runs::Judge;
use crate::error::Result;
use crate::run::{in_words, printed};
use crate::tree::Tree;

impl Judge<'_> {
    pub(super) async fn run_checks(
        &mut self,
        patch: &ChangeSet,
        verification: &mut Verification,
    ) -> Result<()> {
        for (number, (name, check)) in self.verifier.settings.checks.iter().enumerate() {
            (self.listener)(Progress::Began(Stage::Check(name.clone())));
            let mut failure = self.run_check(&check.command, patch).await?;
            let with_originals = self.with_original_settings(&check.command, patch)?;
            if failure.is_none() && with_originals != *patch {
                let found = self.run_check(&check.command, &with_originals).await?;
                failure = found
                    .map(|(how, output)| (format!("{how} under its original settings"), output));
            }
            let (passed, advisory) = (failure.is_none(), check.advisory);
            verification.checks.push(CheckResult { name: name.clone(), passed, advisory });
            let Some((how, output)) = failure else { continue };
            let message = format!(
                "The check {name} (`{}`) {how}\n{}",
                check.command,
                self.verifier.with_advice(clip(output.trim(), 1500))
            );
            let finding = Finding::new(FindingKind::CheckFailed, message.trim_end());
            if advisory {
                verification.notes.push(finding)
            } else {
                verification.block(finding)
            }
            self.reports.insert(format!("checks/{}.txt", number + 1), output);
        }
        Ok(())
    }

    /// If the check fails, how it ended and what it printed.
    async fn run_check(
        &self,
        command: &CommandLine,
        patch: &ChangeSet,
    ) -> Result<Option<(String, String)>> {
        let verifier = self.verifier;
        let (output, when) = match verifier.set_up_again(self.base, patch, self.listener).await? {
            Ok((base, _)) => {
                let workspace = verifier.factory.clean(&base, patch).await?;
                (verifier.execute(&workspace, command, BTreeMap::new(), self.listener).await?, "")
            }
            Err(failure) => (failure, "did not run, since the set-up command "),
        };
        Ok((!output.ending.success())
            .then(|| (format!("{when}{}", in_words(&output.ending)), printed(&output))))
    }

    /// The patch, with the check's scripts and settings as the base has them.
    fn with_original_settings(
        &self,
        command: &CommandLine,
        patch: &ChangeSet,
    ) -> Result<ChangeSet> {
        let (unchanged, suite) = (ChangeSet::default(), Suite::default());
        let (old, new) = (Tree::new(self.base, &unchanged), Tree::new(self.base, patch));
        let changed: BTreeSet<PathBuf> = patch.changes().map(|(path, _)| path.into()).collect();
        let (direction, changed) = (Direction::OriginalTests, &changed);
        let graft = Graft { direction, source: &new, tests: &old, changed, suite: &suite };
        let reach = Reach::of(&command.to_string(), &old);
        let free = [&self.may_change.files, &self.verifier.source_files];
        let is_free = |path: &Path| free.iter().any(|globs| globs.matching(path).is_some());
        let mut restored = patch.clone();
        for path in changed.iter().filter(|path| !is_free(path)) {
            match side_for_check(path, &graft, &reach) {
                Side::Tests => restored.revert(path),
                Side::Mixed(content) if Some(&content) != new.read(path).as_ref() => {
                    let blob = self.base.blobs().put(&content)?;
                    restored.set(path.clone(), Change::File { blob, executable: false });
                }
                Side::Source | Side::Mixed(_) => {}
            }
        }
        old.close()?;
        new.close()?;
        Ok(restored)
    }
}
