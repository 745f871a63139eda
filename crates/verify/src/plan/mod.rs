//! What one run of the test command is asked to do, and what comes of it.

mod controls;
mod guess;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use donegate_core::verdict::{Evidence, Stage};
use donegate_workspace::ChangeSet;
use serde::{Deserialize, Serialize};

pub(crate) use controls::{ControlState, Controls};
pub(crate) use guess::{Ahead, Finished, Guess, parallel_runs};

#[derive(Clone)]
pub(crate) struct Plan<'a> {
    pub(crate) patch: &'a ChangeSet,
    pub(crate) stage: Stage,
    pub(crate) controls: Controls,
    /// Files that the run must leave alone.
    pub(crate) watched: Vec<PathBuf>,
    pub(crate) filter: &'a [String],
    /// Nobody waits for it yet.
    pub(crate) is_guess: bool,
}

impl<'a> Plan<'a> {
    /// With more tests than this to run, the whole suite runs.
    pub(crate) const MOST_FILTERED: usize = 50;

    pub(crate) fn new(patch: &'a ChangeSet, stage: Stage) -> Self {
        let (controls, watched) = (Controls::default(), Vec::new());
        Self { patch, stage, controls, watched, filter: &[], is_guess: false }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TestRun {
    /// The results, without those of the planted controls.
    pub(crate) evidence: Evidence,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    /// The adapters that saw their runner start.
    pub(crate) adapters: BTreeSet<String>,
    /// The results of the controls, by the file that each was planted in.
    pub(crate) controls: BTreeMap<String, ControlState>,
    /// The watched files that were written to, and runner settings that the run created.
    pub(crate) touched: BTreeSet<String>,
    /// The output is the set-up command's, and no test ran.
    pub(crate) set_up_failed: bool,
    /// The name of a service that did not start. The output is its own, and no test ran.
    #[serde(default)]
    pub(crate) failed_service: Option<String>,
    /// Of a baseline: its failures ran by themselves in a fraction of its time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) failures_are_quick: bool,
    #[serde(skip)]
    pub(crate) took: Duration,
    /// The numbers of the marks that marked source reached.
    #[serde(skip)]
    pub(crate) marks: BTreeSet<usize>,
    /// The reports and the output in full.
    #[serde(skip)]
    pub(crate) raw: BTreeMap<String, Vec<u8>>,
}
