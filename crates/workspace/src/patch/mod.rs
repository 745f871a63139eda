//! Change sets as patches in git's format and as bundles, and back.

mod binary;
mod bundle;
mod read;
mod write;
