//! All that a proposer is shown.

use serde::Serialize;

use super::tunables::Tunables;
use super::{Bounds, Edit};
use crate::eval::Report;
use crate::failures::{Blame, Cluster};
use crate::{Control, Result};

/// Built before any held-out task has run, from an eval of the replay set alone.
#[derive(Serialize)]
pub(super) struct ProposalContext {
    pub release: Tunables,
    pub bounds: Bounds,
    pub runs: u32,
    pub verified: u32,
    /// The largest first.
    pub failures: Vec<Cluster>,
    /// Only the edits, since some of their evidence is about held-out tasks.
    pub rejected_edits: Vec<Edit>,
}

impl ProposalContext {
    /// Why the edit may not be tried. Every proposal passes through here.
    pub(super) fn objection(&self, edit: &Edit) -> Option<String> {
        if !self.bounds.admit(edit) {
            Some("it is outside the bounds".into())
        } else if self.rejected_edits.contains(edit) {
            Some("it was tried and rejected".into())
        } else {
            self.release.objection(edit)
        }
    }
}

impl Control {
    pub(super) async fn clusters_in(&self, report: &Report) -> Result<Vec<Cluster>> {
        let mut diagnoses = Vec::new();
        for run in report.tasks.iter().flat_map(|task| &task.candidate) {
            if !run.is_verified() {
                diagnoses.extend(self.diagnose(&run.run_id).await?);
            }
        }
        diagnoses.retain(|it| it.cause.blame() != Blame::Infrastructure);
        Ok(Cluster::all(diagnoses))
    }
}
