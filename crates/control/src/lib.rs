//! Changing an agent only on evidence: releases, evals, and the rollout that rests on them.
//!
//! No run calls this crate. A release becomes settings before a run starts, and evidence is read
//! from the logs of runs that have ended. It serves the `donegate` binary and is no promised API.

/// Displays each variant of these enums under the name that it has in JSON.
macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    )*};
}

pub mod atif;
mod decision;
mod error;
pub mod eval;
pub mod failures;
mod forget;
pub mod gate;
pub mod improve;
mod ledger;
pub mod release;
pub mod rollout;
mod stats;
pub mod suite;
pub mod tasks;

use donegate_runtime::runs::Runs;
use donegate_runtime::settings::Sources;
use donegate_store::database::Database;

pub use error::{ControlError, Result};

/// The releases, evals and decisions in one state folder.
#[derive(Clone)]
pub struct Control {
    pub runs: Runs,
    ledger: Database,
}

impl Control {
    pub async fn open(runs: Runs) -> Result<Self> {
        Ok(Self { ledger: runs.store.database().sibling(&ledger::SCHEMA).await?, runs })
    }

    fn sources(&self) -> Sources {
        Sources { env: self.runs.env.clone(), home: self.runs.home.clone(), ..Sources::default() }
    }
}
