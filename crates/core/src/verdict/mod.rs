//! What counts as done, and the evidence for it.

mod account;
mod altered;
mod baseline;
mod evidence;
mod feedback;
mod finding;
mod judgement;
mod pairing;
mod progress;
mod rule;
mod strength;
mod verification;

pub use account::code_block;
pub use altered::{Alteration, Original};
pub use baseline::Baseline;
pub use evidence::{Control, Ending, Evidence, Invocation, LoadError, Outcome, TestResult};
pub use feedback::Feedback;
pub use finding::{Failure, Finding, FindingKind, Level, Shortlist, VerdictNote, count, some_of};
pub use judgement::{Judgement, Unmet};
pub use pairing::Variation;
pub use progress::{Progress, Stage};
pub use rule::{Reading, Rule};
pub use strength::{FileLines, LineCounts, MutantCounts, Survivor};
pub use verification::{
    Altered, CheckResult, Proof, TestChange, TestCounts, Verdict, Verification,
};
