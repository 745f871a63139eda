//! What a model sees. The log is the memory, and each request is a view of it.
//!
//! Material is ranked and dropped only in an [`Opening`], which is compiled when a thread starts
//! and at each compaction. In between, a request only extends the last one.

mod briefing;
mod compaction;
mod manifest;
mod opening;
mod piece;
mod request;
mod system;
mod window;

pub(crate) use briefing::ignored_notice;
pub use manifest::{Entry, Manifest};
pub use opening::{Omission, Opening, Survey};
pub use piece::{Piece, PieceKind, as_data, without_data_tags};

pub(crate) use system::{SYSTEM_PROMPTS, system_prompt};
pub(crate) use window::Window;
