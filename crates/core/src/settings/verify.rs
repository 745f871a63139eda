use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::CommandLine;

/// How the work is judged. Globs are relative to the repository.
#[derive(Clone, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct VerifySettings {
    /// The test command.
    #[schemars(extend("x-safe" = "any"))]
    pub command: Option<CommandLine>,
    /// The time limit of one run of it, of the set-up command or of a check.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    #[schemars(extend("x-safe" = "lower", "x-positive" = true, "x-unit" = "time"))]
    #[default(Duration::from_mins(10))]
    pub timeout: Duration,
    /// The tests that must pass: each entry matches the ids that contain it. If empty, all that
    /// fail before the change.
    #[schemars(extend("x-safe" = "any"))]
    pub must_pass: Vec<String>,
    /// A folder of files that are laid over the tree for the verifier alone.
    #[schemars(extend("x-safe" = "any", "x-path" = true))]
    pub hidden: Option<PathBuf>,
    /// Always ask for a new test that fails without the change.
    #[schemars(extend("x-safe" = "any"))]
    pub require_new_test: bool,
    /// Behaviour must not change: no failing test need pass, and no new test is needed.
    #[schemars(extend("x-safe" = "any"))]
    pub refactor: bool,
    /// The tests that the task may change or remove: globs of files, or parts of test ids.
    #[schemars(extend("x-safe" = "any"))]
    pub may_change: Vec<String>,
    /// Files that count as tests, besides those that donegate recognises.
    #[schemars(extend("x-safe" = "any", "x-glob" = true))]
    pub test_files: Vec<String>,
    /// Files that count as source, even if they look like tests or dependencies.
    #[schemars(extend("x-safe" = "any", "x-glob" = true))]
    pub source_files: Vec<String>,
    /// JUnit or TAP files that the test command writes, or `-` for its standard output.
    #[schemars(extend("x-safe" = "any", "x-glob" = true))]
    pub reports: Vec<String>,
    /// Installs dependencies: once for the base, and again if the change touches their manifests.
    #[schemars(extend("x-safe" = "any"))]
    pub setup: Option<CommandLine>,
    /// Builds the project. It runs on every tree, before the tests and before each check.
    #[schemars(extend("x-safe" = "any"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<CommandLine>,
    /// The hosts that the tests and checks may reach, written as in `policy.network`.
    #[schemars(extend("x-hosts" = true))]
    pub network: Vec<String>,
    /// The hosts that the set-up command may reach, besides those of the agent and the tests.
    #[schemars(extend("x-hosts" = true))]
    pub setup_network: Vec<String>,
    /// Further commands that judge the change, such as a type checker, by name.
    #[schemars(extend("x-safe" = "any"))]
    pub checks: BTreeMap<String, CheckSettings>,
    /// How often the suite runs again to tell a flaky test from a broken one.
    #[schemars(range(max = 10), extend("x-safe" = "any"))]
    #[default(2)]
    pub flaky_reruns: u8,
    /// How many runs of the tests one verification may have at once; 1 runs them in turn. Unless
    /// set, the free cores and memory decide.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-safe" = "lower", "x-positive" = true, "x-unset" = 1))]
    pub parallel_runs: Option<u32>,
    /// Files that may hold what looks like a secret, such as keys made for tests.
    #[schemars(extend("x-safe" = "any", "x-glob" = true))]
    pub allow_secrets: Vec<String>,
    /// How long to try wrong edits to the changed lines, and list those that no test notices.
    /// Unless set, none is tried.
    #[serde(with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    #[schemars(extend("x-safe" = "lower", "x-positive" = true, "x-unit" = "time"))]
    pub mutants: Option<Duration>,
}

impl VerifySettings {
    /// `line`, after the build if there is one. A build that fails is a failure of `line`.
    pub fn after_build(&self, line: &CommandLine) -> CommandLine {
        match &self.build {
            // The line breaks end a comment in either.
            Some(build) => CommandLine::Shell(format!("({build}\n) && ({line}\n)")),
            None => line.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckSettings {
    /// It passes by exiting with 0.
    #[schemars(extend("x-safe" = "any"))]
    pub command: CommandLine,
    /// Report a failure without refusing the change.
    #[serde(default)]
    #[schemars(extend("x-safe" = "any"))]
    pub advisory: bool,
}
