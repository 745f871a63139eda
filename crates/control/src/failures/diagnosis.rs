//! Why one run failed.

use donegate_core::run::{Record, State, Status, StopReason, Worker};
use donegate_core::settings::Tag;
use donegate_core::text::one_line;
use serde::Serialize;

use super::signs::Signs;
use super::{Cause, Symptom};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diagnosis {
    pub run_id: String,
    /// The start of the goal, on one line.
    pub goal: String,
    pub tags: Vec<Tag>,
    pub stop_reason: StopReason,
    pub symptom: Symptom,
    pub cause: Cause,
    /// The key that stood in the way, such as `budget.steps`, if one did.
    pub setting: Option<String>,
    /// One line from the run. The agent or the repository may have written it.
    pub evidence: String,
    /// The event that shows the cause.
    pub seq: u64,
    /// The other causes that it shows signs of.
    pub also: Vec<Cause>,
}

impl Diagnosis {
    /// `None` unless an agent's run has failed or ended in an error.
    pub(crate) fn of(run: &str, records: &[Record]) -> Option<Self> {
        let (mut state, mut signs) = (State::new(run.into()), Signs::default());
        for record in records {
            state.apply(record);
            signs.observe(record, &state.settings);
        }
        let (stop_reason, result) = (state.stop_reason()?, state.result());
        // A weakened run fails by design.
        if state.settings.weakened.is_some()
            || state.worker == Worker::Nobody
            || !matches!(result.status, Status::Failed | Status::Error)
        {
            return None;
        }
        let symptom = match stop_reason {
            StopReason::Error => Symptom::Error,
            StopReason::NoProgress => Symptom::NoProgress,
            StopReason::GaveUp => Symptom::GaveUp,
            StopReason::Time => Symptom::TimedOut,
            StopReason::Attempts if signs.claimed_success => Symptom::FalseFinish,
            StopReason::Attempts => Symptom::TestsFailed,
            _ => Symptom::Budget,
        };
        let mut found = signs.conclude(symptom, &state).into_iter();
        let (cause, sign) = found.next()?;
        Some(Self {
            run_id: run.into(),
            goal: one_line(&result.goal, 120),
            tags: state.settings.tags.clone(),
            stop_reason,
            symptom,
            cause,
            setting: sign.setting,
            evidence: sign.evidence,
            seq: sign.seq,
            also: found.map(|(cause, _)| cause).collect(),
        })
    }
}
