//! Bounds on the size of a source and of a change set.

/// The most files that one change may add, edit and delete.
pub const MAX_CHANGED_FILES: usize = 50_000;
/// The most that the added and edited files of one change may hold together.
pub const MAX_CHANGED_BYTES: u64 = 256 << 20;
/// The most files and folders that a source may have, ignored ones in the base included.
pub(crate) const MAX_SOURCE_FILES: usize = 2_000_000;
/// The most that they may hold. A sparse file counts in full, as its copy would.
pub(crate) const MAX_SOURCE_BYTES: u64 = 256 << 30;
pub(crate) const MAX_DEPTH: usize = 200;
