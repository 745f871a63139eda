//! Trees as patches in git's format, and back.

mod binary;
mod read;
mod write;
