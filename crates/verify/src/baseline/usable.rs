//! Telling a test command that fails from one that cannot work, before anything is spent.

use std::sync::LazyLock;

use donegate_core::settings::CommandLine;
use donegate_core::verdict::{Ending, Progress, Stage};
use donegate_ecosystems::{Hint, absence_in, found_nothing_to_run, pattern};
use donegate_workspace::{Base, ChangeSet};
use regex::Regex;

use super::Record;
use crate::error::Result;
use crate::run::{TestRun, printed};
use crate::tree::Tree;
use crate::{Listener, Verifier, VerifyError};

/// How many failures are read for signs of something absent.
const MAX_READ: usize = 50;
const LACKS: &str = "needs something that the sandbox lacks (if that is the task, name its tests in `verify.must_pass`)";
const TRY_IT: &str =
    "Try it with `donegate exec`, and correct `verify.command` or install what it needs";

static NOT_FOUND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)([^\s:]+): ((command )?not found|No such file or directory|Permission denied)$")
});

impl Verifier {
    pub(super) fn unusable(
        &self,
        why: impl Into<String>,
        run: &TestRun,
        next: &'static str,
    ) -> VerifyError {
        let (command, output) = (self.command.to_string(), self.with_advice(run.output()));
        VerifyError::Unusable { command, why: why.into(), output, next }
    }

    pub(super) fn check_usable(&self, base: &Base, run: &TestRun) -> Result<(), VerifyError> {
        let (evidence, settings) = (&run.evidence, &self.settings);
        let refuse = |why: &str, next| Err(self.unusable(why, run, next));
        let awaits_tests = settings.require_new_test
            || !settings.must_pass.is_empty()
            || settings.hidden.is_some();
        match (&evidence.ending, evidence.faults.first()) {
            (Ending::Stopped(how), _) if run.failed_service.is_some() => {
                refuse(how, "Correct its table under [services], or install its server")
            }
            (Ending::Exited(0), Some(fault)) => {
                refuse(&format!("left no evidence. {fault}"), "Correct `verify.reports`")
            }
            _ if !evidence.invocations.is_empty() => {
                // A project with no test yet may get its first.
                let found_none = evidence.is_whole() && evidence.tests().next().is_none();
                if found_none && !awaits_tests && base.files().any(|it| Hint::Test.matches_file(it))
                {
                    return refuse(
                        "ran no test",
                        "Correct it, or set `verify.require_new_test` if the tests are yet to be written",
                    );
                }
                Ok(())
            }
            (Ending::TimedOut, _) => refuse(
                "did not finish within its time limit",
                "Raise `verify.timeout`. If the hang is the bug, give the command a limit of its own with `timeout`",
            ),
            (Ending::Stopped(how), _) => refuse(how, TRY_IT),
            (Ending::Exited(0), _) if !settings.must_pass.is_empty() => refuse(
                "reports no single tests, so `verify.must_pass` cannot be checked",
                "Name its JUnit or TAP report in `verify.reports`",
            ),
            (Ending::Exited(0), _) => Ok(()),
            (Ending::Exited(code), _)
                if Self::lacks_a_program(&self.command, *code, &run.stderr) =>
            {
                refuse("cannot run in the sandbox", TRY_IT)
            }
            (Ending::Exited(_), _) => Ok(()),
        }
    }

    /// Refuses a baseline whose targets fail for want of a package or a server, which no agent can
    /// mend. A user who names the targets has said that they are the task.
    pub(super) fn check_complete(&self, base: &Base, record: &Record) -> Result<()> {
        if !self.settings.must_pass.is_empty() {
            return Ok(());
        }
        let (rule, run, unchanged) = (record.rule(self), &record.run, ChangeSet::default());
        let errors = run.evidence.errors().filter(|error| !rule.tolerates(error));
        let mut messages = Vec::from_iter(errors.map(|it| it.message.clone()));
        messages.extend(rule.targets().take(MAX_READ).map(|it| it.message.clone()));
        let ran_none = run.evidence.tests().next().is_none();
        messages.extend((ran_none && !run.evidence.succeeded()).then(|| run.output()));
        let tree = Tree::new(base, &unchanged);
        let found = messages.iter().find_map(|message| absence_in(message, &tree));
        tree.close()?;
        found.map_or(Ok(()), |(output, next)| {
            let (command, why) = (self.command.to_string(), LACKS.into());
            Err(VerifyError::Unusable { command, why, output, next })
        })
    }

    /// The required checks that fail on the base. One that cannot run at all is an error.
    pub(super) async fn failing_checks(
        &self,
        base: &Base,
        listener: Listener<'_>,
    ) -> Result<Vec<String>> {
        let mut failing = Vec::new();
        for (name, check) in self.settings.checks.iter().filter(|(_, check)| !check.advisory) {
            let key = self.cache.key(base, &format!("passed {}", check.command));
            if self.cache.get::<bool>(key).is_some() {
                continue;
            }
            listener(Progress::Began(Stage::CheckOnBase(name.clone())));
            let output =
                self.run_check(base, &ChangeSet::default(), &check.command, listener).await?;
            let (code, printed) = (output.ending.code(), printed(&output));
            if output.ending.success() {
                self.cache.put(key, &true, true)?;
            } else if Self::lacks_a_program(&check.command, code, &printed) {
                return Err(VerifyError::Check {
                    name: name.clone(),
                    output: self.with_advice(printed),
                });
            } else {
                failing.push(name.clone());
            }
        }
        Ok(failing)
    }

    fn lacks_a_program(command: &CommandLine, code: i32, stderr: &str) -> bool {
        let not_started = matches!(code, 126 | 127) || stderr.contains("] Error 127");
        // A script of tests may call a file of the project that the task is to write.
        let is_to_be_written = |name: &str| {
            name.contains('/')
                && !name.starts_with('/')
                && !name.contains("bin/")
                && !command.to_string().contains(name)
        };
        let missing = NOT_FOUND.captures_iter(stderr).last();
        found_nothing_to_run(stderr)
            || (not_started && !missing.is_some_and(|it| is_to_be_written(&it[1])))
    }
}
