//! Why a run's last attempt did not pass, and what its user can do next. Every client shows these
//! words, so they name no command and no button.

use super::State;
use crate::event::{Event, StopReason};
use crate::usage::Gauge;
use crate::verdict::{FindingKind, Verdict};

#[derive(Clone, Copy)]
enum Setback {
    /// The change works on the tests, and not on what they test.
    Evasion,
    /// The agent's program ended with this status.
    Crash(i32),
    NoChange,
    TestsUnusable,
    NothingProved,
    WrongChange,
}

impl Setback {
    fn cause(self) -> String {
        match self {
            Self::Evasion => "The change gets around the tests instead of passing them.".into(),
            Self::Crash(code) => format!("The agent's program failed, with exit status {code}."),
            Self::NoChange => "The agent changed nothing.".into(),
            Self::TestsUnusable => "The tests could not run on the change.".into(),
            Self::NothingProved => "No test shows that the change does anything.".into(),
            Self::WrongChange => "The agent's change does not pass.".into(),
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::Evasion => {
                "Read what it did to the tests. If they are right, follow up and say so. If one is \
                 wrong, recheck the run with that test in `verify.may_change`."
            }
            Self::Crash(_) => {
                "Read the agent's last output and mend what stopped it. Until then, more attempts \
                 will end the same way."
            }
            Self::NoChange => "Read the agent's summary, and follow up with where to start.",
            Self::TestsUnusable => "Read the test command's output, and follow up with the cause.",
            Self::NothingProved => "Follow up and ask for a test that fails without the change.",
            Self::WrongChange => "Read the findings, and follow up with a hint.",
        }
    }
}

impl State {
    /// `None` unless the last verdict refused the tree as it stands.
    fn setback(&self) -> Option<Setback> {
        use FindingKind::{OriginalTests, TestsMissing, TestsRewritten, TestsSkipped, Tripwire};
        let is_current = self.judged_tree() == self.tree();
        let verification = self.verification().filter(|it| is_current && it.is_refusal())?;
        // After an earlier finding, such as a build that failed, missing tests are its effect.
        let evades = verification.findings.iter().enumerate().any(|(place, it)| {
            matches!(it.kind, Tripwire | TestsRewritten | OriginalTests)
                || (place == 0 && matches!(it.kind, TestsMissing | TestsSkipped))
        });
        let is_unchanged = self.files.changed.is_empty();
        Some(match self.harness.exit_code {
            _ if evades && !is_unchanged => Setback::Evasion,
            Some(code) if code != 0 => Setback::Crash(code),
            _ if is_unchanged => Setback::NoChange,
            _ if verification.verdict == Verdict::CouldNotRun => Setback::TestsUnusable,
            _ if verification.lacks_at_most_proof() => Setback::NothingProved,
            _ => Setback::WrongChange,
        })
    }

    /// The budget only says that the trying is over, so the cause comes first.
    pub(super) fn out_of_attempts(&self, gauge: Gauge) -> Event {
        match self.setback() {
            Some(it) => gauge.budget.event(format!("{} {}", it.cause(), gauge.ran_out())),
            None => gauge.stop(),
        }
    }

    /// The next step after a stop that leaves the goal unmet.
    pub(super) fn advice(&self) -> Option<&'static str> {
        Some(match self.stop_reason()? {
            StopReason::Attempts => self.setback().unwrap_or(Setback::WrongChange).advice(),
            StopReason::GaveUp => "Follow up with what the agent says that it lacks.",
            StopReason::NoProgress => "Follow up with a hint, or with a smaller goal.",
            reason if reason.is_budget() => {
                "The work so far is kept. Resume with a larger budget, or follow up, which gives a \
                 fresh one."
            }
            _ => return None,
        })
    }
}
