//! Named checks beside the tests, such as a type checker or a linter.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use donegate_core::settings::CommandLine;
use donegate_core::text::{clip, one_line};
use donegate_core::verdict::{
    CheckResult, Finding, FindingKind, Progress, Proof, Stage, VerdictNote, Verification,
};
use donegate_ecosystems::{
    Direction, Files, Graft, Reach, Side, Suite, facts, is_code, is_documentation, side_for_check,
};
use donegate_workspace::{Change, ChangeSet};

use super::lines::gained_lines;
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
            if advisory {
                verification
                    .notes
                    .push(VerdictNote::new(FindingKind::CheckFailed, message.trim_end()))
            } else {
                verification.add(Finding::new(FindingKind::CheckFailed, message.trim_end()))
            }
            self.reports.insert(format!("checks/{}.txt", number + 1), output);
        }
        Ok(())
    }

    /// A required check that fails on the base proves the change, unless the change suppresses
    /// what it found. The checks have all passed on `patch`.
    pub(super) async fn prove_by_check(
        &mut self,
        patch: &ChangeSet,
        lacks_proof: bool,
        verification: &mut Verification,
    ) -> Result<Option<Proof>> {
        let checks = &self.verifier.settings.checks;
        let required = Vec::from_iter(checks.iter().filter(|(_, check)| !check.advisory));
        let mut suppressions =
            if required.is_empty() { Vec::new() } else { self.suppressions(patch)? };
        let code = || patch.changes().filter(|(path, _)| is_code(path));
        let removed = Vec::from_iter(code().filter(|it| *it.1 == Change::Deleted).map(|it| it.0));
        if lacks_proof && removed.len() > code().filter(|it| self.base.get(it.0).is_none()).count()
        {
            suppressions.extend(removed.iter().map(|path| format!("{} is gone", path.display())));
        }
        for (name, check) in
            required.into_iter().filter(|_| lacks_proof || !suppressions.is_empty())
        {
            (self.listener)(Progress::Began(Stage::CheckOnBase(name.clone())));
            let base = self.base_to_compare(patch).await?;
            let unchanged = ChangeSet::default();
            let run = self.verifier.run_check(&base, &unchanged, &check.command, self.listener);
            // A program that is missing on the base says nothing of the source.
            if !matches!(run.await?.ending, donegate_sandbox::Ending::Exited(1..126)) {
                continue;
            } else if suppressions.is_empty() {
                return Ok(Some(Proof::RequiredCheck));
            }
            let message = format!(
                "The check {name} failed before the change, which may only have silenced it.\n{}",
                suppressions.join("\n")
            );
            let advice = "Fix what the check finds instead of suppressing it, where you can.";
            verification
                .add(Finding::item(FindingKind::CheckSilenced, message).with_advice(advice));
        }
        Ok(None)
    }

    fn suppressions(&self, patch: &ChangeSet) -> Result<Vec<String>> {
        let plain = |text: &str| text.to_lowercase().replace(char::is_whitespace, "");
        let marks = Vec::from_iter(facts(|it| it.suppressions).map(plain));
        let (unchanged, mut found) = (ChangeSet::default(), Vec::new());
        let (old, new) = (Tree::new(self.base, &unchanged), Tree::new(self.base, patch));
        for (path, _) in patch.changes().filter(|(path, _)| !is_documentation(path)) {
            for (number, line) in gained_lines(&old, &new, path) {
                let text = plain(&line);
                if marks.iter().any(|mark| text.contains(mark)) {
                    found.push(format!("{}:{number}: {}", path.display(), one_line(&line, 160)));
                }
            }
        }
        old.close().and(new.close()).map(|()| found)
    }

    /// If the check fails, how it ended and what it printed.
    async fn run_check(
        &self,
        command: &CommandLine,
        patch: &ChangeSet,
    ) -> Result<Option<(String, String)>> {
        let verifier = self.verifier;
        let (output, when) = match verifier.set_up_again(self.base, patch, self.listener).await? {
            Ok((base, _)) => (verifier.run_check(&base, patch, command, self.listener).await?, ""),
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
