//! Named checks beside the tests, such as a type checker or a linter.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use donegate_core::settings::CommandLine;
use donegate_core::text::clip;
use donegate_core::verdict::{CheckResult, Finding, FindingKind, Progress, Stage, Verification};
use donegate_workspace::{Change, ChangeSet};

use super::case::Case;
use super::error::Result;
use super::makefile;
use super::manifest::{graft_json, graft_scripts, graft_toml};
use super::reach::Reach;
use super::runners::{Direction, Files, Graft, Side, Suite};
use super::trial::{in_words, printed};
use super::view::View;

/// How the names of linters' and type checkers' settings begin, without a leading dot.
const SETTINGS: &str = "ruff.toml mypy.ini flake8 pylintrc pyrightconfig. eslintrc eslintignore \
    eslint.config. biome.json prettierrc prettierignore tsconfig. clippy.toml rustfmt.toml \
    golangci. shellcheckrc";
const TOML_KEYS: &[&[&str]] = &[
    &["tool", "ruff"],
    &["tool", "mypy"],
    &["tool", "pyright"],
    &["tool", "pylint"],
    &["tool", "black"],
    &["lints"],
    &["workspace", "lints"],
];

impl Case<'_> {
    pub(super) async fn run_checks(
        &mut self,
        tree: &ChangeSet,
        verification: &mut Verification,
    ) -> Result<()> {
        for (number, (name, check)) in self.verifier.settings.checks.iter().enumerate() {
            (self.listener)(Progress::Began(Stage::Check(name.clone())));
            let mut failure = self.run_check(&check.command, tree).await?;
            let with_originals = self.with_original_settings(&check.command, tree)?;
            if failure.is_none() && with_originals != *tree {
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

    /// How it failed and what it printed, if it did.
    async fn run_check(
        &self,
        command: &CommandLine,
        tree: &ChangeSet,
    ) -> Result<Option<(String, String)>> {
        let verifier = self.verifier;
        let (output, when) = match verifier.set_up_again(self.base, tree, self.listener).await? {
            Ok((base, _)) => {
                let workspace = verifier.factory.clean(&base, tree).await?;
                (verifier.execute(&workspace, command, BTreeMap::new(), self.listener).await?, "")
            }
            Err(failure) => (failure, "did not run, since the set-up command "),
        };
        Ok((!output.ending.success())
            .then(|| (format!("{when}{}", in_words(&output.ending)), printed(&output))))
    }

    /// The tree with the check's scripts and settings as the base has them.
    fn with_original_settings(&self, command: &CommandLine, tree: &ChangeSet) -> Result<ChangeSet> {
        let (unchanged, suite) = (ChangeSet::default(), Suite::default());
        let (old, new) = (View::new(self.base, &unchanged), View::new(self.base, tree));
        let changed: BTreeSet<PathBuf> = tree.changes().map(|(path, _)| path.into()).collect();
        let graft = Graft {
            direction: Direction::OriginalTests,
            source: &new,
            tests: &old,
            changed: &changed,
            suite: &suite,
        };
        let reach = Reach::of(&command.to_string(), &old);
        let is_free = |path: &Path| {
            self.may_change
                .files
                .matching(path)
                .or(self.verifier.source_files.matching(path))
                .is_some()
        };
        let mut restored = tree.clone();
        for path in changed.iter().filter(|path| !is_free(path)) {
            match side(path, &graft, &reach) {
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

fn side(path: &Path, graft: &Graft, reach: &Reach) -> Side {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_settings =
        SETTINGS.split_whitespace().any(|it| name.trim_start_matches('.').starts_with(it));
    let is_old = || graft.tests.read(path).is_some();
    match reach.scripts.get(path) {
        Some(scripts) => graft_scripts(path, graft, scripts),
        None if reach.makefiles.contains(path) => makefile::graft(path, graft),
        None if is_settings || reach.files.contains(path) => Side::Tests,
        None if name == "pyproject.toml" || (name == "Cargo.toml" && is_old()) => {
            graft_toml(path, graft, TOML_KEYS)
        }
        None if name == "package.json" => {
            graft_json(path, graft, &[&["eslintConfig"], &["prettier"]])
        }
        None => Side::Source,
    }
}
