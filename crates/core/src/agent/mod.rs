//! The built-in agent: threads of conversation, and the moves that a model can make in them.
//!
//! The main thread works on the goal. It can start sub-agents, and the harness starts a reviewer;
//! each is a thread with a context of its own on the run's one log.

mod apply;
mod call;
mod decide;
mod delegate;
mod gate;
mod interrupt;
mod moves;
mod plan;
mod review;
mod route;
mod stall;
mod step;
mod thread;
mod tool;

pub use call::{CallRef, Performed, ToolOutput};
pub use delegate::Share;
pub use moves::{built_in_wording, names as move_names};
pub use plan::{Note, NoteKind, PlanStep, StepStatus};
pub use review::{Review, ReviewFinding};
pub use stall::StallStage;
pub use thread::{ModelCall, Purpose, Role, ThreadId};
pub use tool::{Access, RUN_COMMAND, ToolSpec};

pub(crate) use thread::{Thread, Turn};
