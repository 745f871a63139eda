//! Why runs fail, and which layer to change.
//!
//! `Diagnosis::of` reads one run's events. `Cluster::all` groups diagnoses, and
//! [`Control::failures`] does both for the runs that a [`Selection`] names.

mod cause;
mod diagnosis;
mod signs;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::SystemTime;

use donegate_core::run::{RunResult, Status};
use serde::Serialize;

use crate::{Control, Result};
pub use cause::{Blame, Cause, Layer, Symptom};
pub use diagnosis::Diagnosis;

const EXAMPLES: usize = 3;

/// Which runs to look at. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// An eval's id, or the start of one.
    pub eval: Option<String>,
    /// A release's whole id.
    pub release: Option<String>,
    pub since: Option<SystemTime>,
    /// Only this many of the newest runs that match.
    pub last: Option<usize>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Failures {
    /// The runs of an agent that ended by themselves.
    pub runs: usize,
    /// Errors included.
    pub failed: usize,
    /// Accepted since or not.
    pub needs_review: usize,
    pub by_blame: BTreeMap<Blame, usize>,
    /// The largest first.
    pub clusters: Vec<Cluster>,
    /// Why each run that could not be read is left out.
    pub unreadable: Vec<String>,
}

/// Runs that ended alike for the same reason.
#[derive(Clone, Debug, Serialize)]
pub struct Cluster {
    pub symptom: Symptom,
    pub cause: Cause,
    pub blame: Blame,
    pub layer: Layer,
    /// The key that stood in the way, if one did.
    pub setting: Option<String>,
    pub advice: &'static str,
    pub runs: Vec<String>,
    pub examples: Vec<Diagnosis>,
}

impl Cluster {
    /// The largest first.
    pub(crate) fn all(diagnoses: impl IntoIterator<Item = Diagnosis>) -> Vec<Self> {
        let mut clusters = BTreeMap::new();
        for diagnosis in diagnoses {
            let Diagnosis { symptom, cause, .. } = diagnosis;
            let key = (cause, symptom, diagnosis.setting.clone());
            let cluster = clusters.entry(key).or_insert_with(|| Self {
                symptom,
                cause,
                blame: cause.blame(),
                layer: cause.layer(),
                setting: diagnosis.setting.clone(),
                advice: cause.advice(),
                runs: Vec::new(),
                examples: Vec::new(),
            });
            cluster.runs.push(diagnosis.run_id.clone());
            let is_alike =
                |it: &Diagnosis| (&it.goal, &it.evidence) == (&diagnosis.goal, &diagnosis.evidence);
            if cluster.examples.len() < EXAMPLES && !cluster.examples.iter().any(is_alike) {
                cluster.examples.push(diagnosis);
            }
        }
        let mut clusters = Vec::from_iter(clusters.into_values());
        clusters.sort_by_key(|cluster| Reverse(cluster.runs.len()));
        clusters
    }
}

impl Selection {
    fn holds(&self, run: &RunResult) -> bool {
        let is_in = |eval: &String| run.eval.as_ref().is_some_and(|it| it.starts_with(eval));
        run.has_agent
            && (matches!(run.status, Status::Verified | Status::Failed | Status::Error)
                || run.status.went_to_review())
            && self.since <= Some(run.started_at)
            && self.eval.as_ref().is_none_or(is_in)
            && (self.release.is_none() || self.release == run.release)
    }
}

impl Control {
    /// `None` unless an agent's run has failed or ended in an error.
    pub(crate) async fn diagnose(&self, run: &str) -> Result<Option<Diagnosis>> {
        Ok(Diagnosis::of(run, &self.runs.store.records(run).await?))
    }

    pub async fn failures(&self, selection: &Selection) -> Result<Failures> {
        let (mut found, mut diagnoses) = (Failures::default(), Vec::new());
        for id in self.runs.store.ids().await? {
            if selection.last == Some(found.runs) {
                break;
            }
            let diagnosed = match self.runs.store.result(&id).await {
                Ok(run) if !selection.holds(&run) => continue,
                Ok(run) if run.success || run.status.went_to_review() => {
                    found.runs += 1;
                    found.needs_review += usize::from(!run.success);
                    continue;
                }
                Ok(_) => self.diagnose(&id).await,
                Err(error) => Err(error.into()),
            };
            match diagnosed {
                Ok(diagnosis) => {
                    found.runs += usize::from(diagnosis.is_some());
                    diagnoses.extend(diagnosis);
                }
                Err(error) => found.unreadable.push(error.to_string()),
            }
        }
        for diagnosis in &diagnoses {
            *found.by_blame.entry(diagnosis.cause.blame()).or_default() += 1;
        }
        Ok(Failures { failed: diagnoses.len(), clusters: Cluster::all(diagnoses), ..found })
    }
}
