//! Running a suite under one release or two, and what that shows.
//!
//! A caller builds a [`Plan`] and gets a [`Report`] from `Control::eval`. To run the tasks in
//! another way than the harness does, as an ablation must, it gives an arm its own [`Mode`].

mod ablation;
mod ablation_outcome;
mod kill;
mod listing;
mod outcome;
mod page;
mod plan;
mod records;
mod report;
mod runner;
mod trial;
mod wording;

pub use ablation::Ablation;
pub use ablation_outcome::{AblationOutcome, AblationTotals};
pub use listing::Listed;
pub use outcome::Outcome;
pub use plan::{Arm, Plan};
pub(crate) use report::comparable;
pub use report::{Figures, Means, Report, Side, Stopped, TaskRuns};
pub use runner::{EvalOptions, Progress};
pub use trial::{Harness, Mode, Trial, nobody};
pub use wording::percent;
pub(crate) use wording::points;
