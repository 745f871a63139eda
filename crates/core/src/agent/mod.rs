//! The built-in agent's vocabulary: roles, tools, calls, plans and system prompts.
//!
//! The main thread works on the goal. It can start sub-agents, and the harness starts a reviewer;
//! each is a thread with a context of its own on the run's one log. `run` holds the loop itself.

mod arguments;
mod call;
pub(crate) mod moves;
pub(crate) mod plan;
mod review;
mod role;
mod system;
mod tool;

pub(crate) use arguments::read_arguments;
pub use call::{CallRef, Performed, ToolOutput};
pub use moves::{built_in_wording, names as move_names};
pub use plan::{Note, NoteKind, PlanStep, StepStatus};
pub use review::{Review, ReviewFinding};
pub use role::{ModelCall, Purpose, Role, Share, ThreadId};
pub(crate) use system::system_prompt;
pub use tool::{Access, RUN_COMMAND, ToolSpec};
