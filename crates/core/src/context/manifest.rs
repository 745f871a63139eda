//! The manifest: a list of what one model call saw, and of what was left out.

use serde::{Deserialize, Serialize};

use super::{Omission, PieceKind};
use crate::agent::ModelCall;
use crate::digest::Digest;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    #[serde(flatten)]
    pub call: ModelCall,
    /// In the order of the request.
    pub pieces: Vec<ManifestEntry>,
    pub left_out: Vec<Omission>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ManifestEntry {
    pub kind: PieceKind,
    pub source: String,
    pub hash: Digest,
    pub bytes: usize,
    /// Estimated from the provider's count of the request before.
    pub tokens: u64,
}
