//! What a model sees. The log is the memory, and each request is a view of it.
//!
//! Material is ranked and dropped only in an [`Opening`], which is compiled when a thread starts
//! and at each compaction. In between, a request only extends the last one.

mod manifest;
mod opening;
mod payload;
mod piece;
mod window;

pub use manifest::{Manifest, ManifestEntry};
pub(crate) use opening::OpeningBuilder;
pub use opening::{Excerpt, Omission, Opening, Survey};
pub use payload::{has_payload_mark, without_payloads};
pub(crate) use piece::joined;
pub use piece::{Piece, PieceKind};
pub(crate) use window::Window;
