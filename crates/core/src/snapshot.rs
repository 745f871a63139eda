//! A saved state of an agent's workspace.

use serde::{Deserialize, Serialize};

use crate::digest::Digest;

/// Everything needed to restore an agent's workspace, given the run's base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The blob that holds the change set. Together with the base, it identifies the run's tree.
    pub tree: Digest,
    /// The blob that lists the changes inside `.git`, which are no part of the patch.
    pub git: Option<Digest>,
}
