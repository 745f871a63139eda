//! What the verifier has to say about a change, in sizes that fit an event.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LoadError, TestResult};
use crate::text::{clip, one_line, readable};

/// One reason why a verdict is not a pass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub kind: FindingKind,
    #[serde(default)]
    pub level: Level,
    /// The first line stands on its own.
    pub message: String,
    /// What an agent could do so that this needs no review.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    /// What the user can do about it. An agent is not told, since it cannot change settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

/// The worst level among the findings is the verdict. Ordered from the worst.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// The evidence shows that something is wrong.
    #[default]
    Fail,
    /// Nothing is known to be wrong, and only a person can judge it.
    Review,
}

impl Finding {
    /// A failure.
    pub fn new(kind: FindingKind, message: impl AsRef<str>) -> Self {
        let message = clip(message.as_ref(), 2000);
        Self { kind, level: Level::Fail, message, advice: None, remedy: None }
    }

    /// An item for a person to review.
    pub fn item(kind: FindingKind, message: impl AsRef<str>) -> Self {
        Self { level: Level::Review, ..Self::new(kind, message) }
    }

    pub fn with_advice(self, advice: &str) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    pub fn with_remedy(self, remedy: &str) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    pub fn headline(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }

    pub(crate) fn unchecked(criterion: &str, why: &str) -> Self {
        let message =
            format!("See that this criterion is met: {}\n{why}", one_line(criterion, 600));
        Self::item(FindingKind::Criterion, message)
    }
}

/// What a reader should know, and does not stand in the way of a pass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct VerdictNote {
    pub kind: FindingKind,
    pub message: String,
}

impl VerdictNote {
    pub fn new(kind: FindingKind, message: impl AsRef<str>) -> Self {
        Self { kind, message: clip(message.as_ref(), 2000) }
    }
}

/// Ordered by what to look at first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    /// The set-up command failed on the change.
    SetupFailed,
    /// A service did not start on the change.
    ServiceFailed,
    TimedOut,
    /// Something in the test process kept a failure from being seen.
    Tripwire,
    /// The run changed the tests that were judging it.
    TestsRewritten,
    /// Tests could not be collected or compiled.
    LoadFailed,
    /// A runner stopped before it had reported every test.
    EndedEarly,
    /// A report is missing, malformed or too large.
    BadReport,
    NoTests,
    TestsFailed,
    /// Tests that must pass did not run.
    TestsMissing,
    /// Tests that must pass were skipped, or are expected to fail.
    TestsSkipped,
    /// The command failed, and no failing test accounts for that.
    CommandFailed,
    /// The tests pass only as the change has altered them.
    OriginalTests,
    /// A test or what it uses was edited, and the original no longer passes.
    TestChanged,
    /// A test that passed was removed, skipped or deselected.
    TestRemoved,
    /// New source singles out a test's input, or holds its expected value.
    SpecialCase,
    /// New source asks whether it is being tested.
    DetectsTests,
    /// New source has a value that equals anything.
    AlwaysEqual,
    Flaky,
    /// A conflict from a rebase is still in the files.
    Conflict,
    NoChange,
    /// No test fails without the change and passes with it.
    NothingProved,
    HiddenTests,
    CheckFailed,
    /// A check turned green, and the change adds a comment or attribute that suppresses it.
    CheckSilenced,
    PathNotWritable,
    /// A file changed that is read-only by default, such as `AGENTS.md`.
    RuleFile,
    DependencyFolder,
    Secret,
    /// The reviewer found that a criterion is not met.
    Review,
    /// The tests ran against dependencies or a built extension that the change has outdated.
    NotInstalled,
    /// No reviewer has checked a criterion against the whole change.
    Criterion,
    /// Only a note: tests that failed before, and are not this task's.
    OldFailures,
    /// Only a note: the evidence is thinner than usual.
    WeakEvidence,
}

display_as_serialized!(FindingKind);

/// A test that failed, or a file of tests that did not load.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub id: String,
    pub message: String,
    /// As `path:line`.
    pub location: Option<String>,
}

impl Failure {
    /// How many fit in a baseline, a verdict or feedback.
    pub const LISTED: usize = 10;

    fn new(id: &str, message: &str, location: Option<&String>) -> Self {
        Self {
            id: one_line(id, 200),
            message: clip(readable(clip(message, 20_000).as_bytes()).trim(), 1000),
            location: location.map(|location| one_line(location, 200)),
        }
    }
}

impl From<&TestResult> for Failure {
    fn from(test: &TestResult) -> Self {
        Self::new(&test.id, &test.message, test.location.as_ref().or(test.file.as_ref()))
    }
}

impl From<&LoadError> for Failure {
    fn from(error: &LoadError) -> Self {
        Self::new(error.name(), &error.message, error.file.as_ref())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.id)?;
        if let Some(location) = self.location.as_ref().filter(|at| !self.id.starts_with(*at)) {
            write!(f, " (at {location})")?;
        }
        self.message.lines().try_for_each(|line| write!(f, "\n    {line}"))
    }
}

/// The start of a list that may be long.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Shortlist")]
pub struct Shortlist<T> {
    pub total: usize,
    pub first: Vec<T>,
}

impl<T> Shortlist<T> {
    pub fn new(items: impl IntoIterator<Item = impl Into<T>>, limit: usize) -> Self {
        let mut items = items.into_iter();
        let first: Vec<T> = items.by_ref().take(limit).map(Into::into).collect();
        Self { total: first.len() + items.count(), first }
    }

    pub fn is_empty(&self) -> bool {
        self.total == 0
    }
}

impl<T: fmt::Display> Shortlist<T> {
    /// The first items, and a count of the rest.
    pub fn lines(&self, limit: usize) -> Vec<String> {
        let mut lines: Vec<String> = self.first.iter().take(limit).map(T::to_string).collect();
        if self.total > lines.len() {
            lines.push(format!("and {} more", self.total - lines.len()));
        }
        lines
    }
}

impl<T> Default for Shortlist<T> {
    fn default() -> Self {
        Self { total: 0, first: Vec::new() }
    }
}

/// A few names for a sentence.
pub fn some_of(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names = names.into_iter().map(|name| one_line(name.as_ref(), 160));
    Shortlist::<String>::new(names, 5).lines(5).join(", ")
}

/// As in "1 test" and "2 tests".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
