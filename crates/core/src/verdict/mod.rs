//! What counts as done, and the evidence for it.

mod verification;

pub use verification::{
    Baseline, Feedback, Finding, FindingKind, TestCounts, Verdict, Verification,
};
