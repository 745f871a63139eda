//! Telling a test command that fails from one that cannot work, before anything is spent.

use std::sync::LazyLock;

use donegate_core::verdict::Ending;
use donegate_ecosystems::{Hint, found_nothing_to_run, pattern};
use donegate_workspace::Base;
use regex::Regex;

use crate::run::TestRun;
use crate::{Verifier, VerifyError};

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
            (Ending::Exited(code), _) if self.lacks_a_program(*code, &run.stderr) => {
                refuse("cannot run in the sandbox", TRY_IT)
            }
            (Ending::Exited(_), _) => Ok(()),
        }
    }

    fn lacks_a_program(&self, code: i32, stderr: &str) -> bool {
        let not_started = matches!(code, 126 | 127) || stderr.contains("] Error 127");
        // A script of tests may call a file of the project that the task is to write.
        let is_to_be_written = |name: &str| {
            name.contains('/')
                && !name.starts_with('/')
                && !name.contains("bin/")
                && !self.command.to_string().contains(name)
        };
        let missing = NOT_FOUND.captures_iter(stderr).last();
        found_nothing_to_run(stderr)
            || (not_started && !missing.is_some_and(|it| is_to_be_written(&it[1])))
    }
}
