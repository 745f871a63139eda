//! What it means that a change has altered a test. No test run can tell a behaviour that was
//! changed on purpose from a regression with its test bent to fit, so a person decides those.

use super::Level;

/// How the original of a test does on the new source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Original {
    Passes,
    Fails,
    /// It cannot be collected or compiled.
    DoesNotLoad,
}

/// What the change has done to a test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Alteration {
    /// Its own lines differ, and it passes. It may have another name or place.
    Edited,
    /// Its own lines are the same, a helper, fixture or data file differs, and it passes.
    Indirect,
    /// It passes, and no edit to a test or to what tests use accounts for that.
    Untouched,
    /// Its lines are gone, and no new test has taken them over.
    Removed,
    Skipped,
    /// Its lines are still there, and it does not run.
    Deselected,
}

impl Alteration {
    /// `None` if it is no finding. A target is a test that failed before the change.
    pub fn level(self, original: Original, is_target: bool) -> Option<Level> {
        match (original, self) {
            (Original::Passes, Self::Edited | Self::Indirect | Self::Untouched) => None,
            (Original::Passes, _) => Some(Level::Review),
            _ if is_target => Some(Level::Fail),
            (_, Self::Edited | Self::Indirect | Self::Removed) => Some(Level::Review),
            (_, Self::Untouched | Self::Skipped | Self::Deselected) => Some(Level::Fail),
        }
    }
}
