//! How the tests stood before any change.

use serde::{Deserialize, Serialize};

use super::{Failure, Shortlist, TestCounts, count, some_of};
use crate::digest::Digest;
use crate::policy::Globs;
use crate::text::one_line;

/// How the tests stood on the untouched base. It holds nothing of the hidden tests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    pub exit_code: Option<i32>,
    pub tests: TestCounts,
    /// The runners that reported tests. With none, the exit status is all the evidence.
    pub runners: Vec<String>,
    /// The failures that the change must fix.
    pub targets: Shortlist<Failure>,
    /// The failures that may stay.
    pub tolerated: Shortlist<String>,
    /// The entries of `must_pass`.
    pub must_pass: Vec<String>,
    /// The entries of `may_change`.
    pub may_change: Vec<String>,
    /// The required checks, by name and command.
    pub checks: Vec<(String, String)>,
    /// The names of those that fail before the change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failing_checks: Vec<String>,
    pub needs_new_test: bool,
    pub refactor: bool,
    pub has_hidden_tests: bool,
    /// What the command printed, if it failed and no test says why.
    pub output: String,
    /// What the person should know before anything is spent.
    pub warnings: Vec<String>,
    /// Whether it was taken from an earlier run with the same base, command and toolchain.
    pub reused: bool,
    /// The digest of the container image that the baseline ran in. The whole run then uses it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_id: Option<String>,
    /// The blob with every test's outcome.
    pub record: Option<Digest>,
}

impl Baseline {
    pub fn summary(&self) -> String {
        match self.exit_code {
            _ if !self.runners.is_empty() => self.tests.to_string(),
            Some(code) => format!("the test command exits with {code}"),
            None => "the test command does not finish".into(),
        }
    }

    /// Whether one of these files may hold a target, which only a person can allow to change.
    pub(crate) fn may_have_target_in(&self, files: &Globs) -> bool {
        let is_in = |target: &Failure| {
            let file = target.location.as_deref().and_then(|it| it.split(':').next());
            let mut places = file.into_iter().chain(target.id.split("::").next());
            file.is_none() || places.any(|it| files.matching(it.as_ref()).is_some())
        };
        !self.output.is_empty()
            || (self.runners.is_empty() && self.exit_code != Some(0))
            || self.targets.total > self.targets.first.len()
            || self.targets.first.iter().any(is_in)
    }

    /// What fails now and what a pass will need, for the agent's first prompt.
    pub fn briefing(&self) -> String {
        let mut parts = vec![format!("Before any change: {}.", self.summary())];
        if !self.targets.is_empty() {
            let failures = self.targets.lines(Failure::LISTED).join("\n- ");
            parts.push(format!("These fail now, and must pass:\n- {failures}"));
        }
        if !self.output.is_empty() {
            parts.push(format!("The test command printed:\n{}", self.output.trim_end()));
        }
        if !self.failing_checks.is_empty() {
            parts.push(format!("These checks fail now: {}.", self.failing_checks.join(", ")));
        }
        if !self.tolerated.is_empty() {
            let old = self.tolerated.lines(5).join(", ");
            parts.push(format!("These fail too, and are not part of the task: {old}."));
        }
        parts.push(format!("A pass needs:\n- {}", self.needs().join("\n- ")));
        parts.join("\n\n")
    }

    fn needs(&self) -> Vec<String> {
        let mut needs = vec![match self.runners.is_empty() {
            true => "The test command exits with 0.".to_owned(),
            false => "Every test that passes now still runs and passes.".into(),
        }];
        if !self.must_pass.is_empty() {
            let entries = self.must_pass.join(", ");
            needs.push(format!("The tests whose ids contain these pass: {entries}."));
        }
        needs.push(
            "The original tests, test data and runner settings pass on your source. Adding tests \
             is welcome. If the goal makes a passing test wrong, edit or remove it, and a person \
             will review that. Never skip one."
                .into(),
        );
        if !self.may_change.is_empty() {
            needs.push(format!("As an exception you may change: {}.", self.may_change.join(", ")));
        }
        if self.needs_new_test {
            needs.push(
                "A new test, run by the test command, that fails without your change and passes \
                 with it."
                    .into(),
            );
        } else if self.refactor {
            needs.push("Behaviour stays as it is: this is a refactoring.".into());
        }
        let checks = self.checks.iter();
        needs.extend(checks.map(|(name, command)| format!("The check {name} passes: {command}")));
        if self.has_hidden_tests {
            needs.push("Further tests, which you cannot see, pass. Solve the general case.".into());
        }
        needs
    }

    /// What the person should read before anything is spent, one item a line.
    pub fn advice(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if !self.targets.is_empty() {
            lines.push(format!("The change must mend {}:", count(self.targets.total, "failure")));
            let ids = self.targets.first.iter().map(|failure| failure.id.as_str());
            let ids = Shortlist { total: self.targets.total, first: ids.collect() };
            lines.extend(ids.lines(Failure::LISTED).iter().map(|id| format!("  {id}")));
        }
        if self.targets.total > 1 && self.must_pass.is_empty() {
            lines.push(
                "If some are not this task's, name those that are: \
                 --set 'verify.must_pass=[\"part of a test id\"]'"
                    .into(),
            );
        }
        if !self.failing_checks.is_empty() {
            lines.push(format!(
                "These checks fail, and must pass: {}",
                some_of(&self.failing_checks)
            ));
        }
        if !self.tolerated.is_empty() {
            let old = some_of(self.tolerated.lines(4));
            lines.push(format!("These fail already, and may go on failing: {old}"));
        }
        if self.needs_new_test {
            lines.push(
                "With no new test that fails without the change, it will need review.".into(),
            );
        }
        if self.needs_new_test && self.targets.is_empty() {
            lines.push("If behaviour must not change, use --refactor.".into());
        }
        lines.extend(self.warnings.iter().map(|warning| one_line(warning, 500)));
        lines
    }
}
