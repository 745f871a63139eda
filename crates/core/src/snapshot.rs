//! A saved state of an agent's workspace.

use serde::{Deserialize, Serialize};

use crate::digest::Digest;

/// All that it takes to put an agent back where it was, given the run's base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The blob that lists the changed files: the patch.
    pub tree: Digest,
    /// The blob that lists the changes inside `.git`, which are no part of the patch.
    pub git: Option<Digest>,
}
