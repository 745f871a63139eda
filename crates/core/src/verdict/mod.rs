//! What counts as done, and the evidence for it.

mod evidence;
mod verification;

pub use evidence::{Control, Invocation, LoadError, Outcome, TestResult};
pub use verification::{
    Baseline, Feedback, Finding, FindingKind, TestCounts, Verdict, Verification,
};
