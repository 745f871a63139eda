//! All that a proposer is shown.

use serde::{Deserialize, Serialize};

use super::scaffold::Scaffold;
use super::{Bounds, Edit};
use crate::Control;
use crate::Result;
use crate::eval::Report;
use crate::failures::{Blame, Cluster};

/// It is made before any held-out task has run, from an eval that holds none.
#[derive(Serialize)]
pub(super) struct Dossier {
    pub release: Scaffold,
    pub bounds: Bounds,
    pub runs: u32,
    pub verified: u32,
    /// The largest first.
    pub failures: Vec<Cluster>,
    /// Without their evidence, some of which is about held-out tasks.
    pub rejected_edits: Vec<Edit>,
}

/// This is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub edit: Edit,
    /// A model may have written this.
    pub reason: String,
    /// The model that proposed it. Without one, a rule did.
    pub model: Option<String>,
}

impl Dossier {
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
