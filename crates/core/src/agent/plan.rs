//! What the agent keeps outside its conversation.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A plan survives every compaction word for word, so it must stay small.
const MAX_PLAN_BYTES: usize = 4000;
const MAX_NOTE_BYTES: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PlanStep {
    pub title: String,
    #[serde(default)]
    pub status: StepStatus,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepStatus {
    #[default]
    Pending,
    #[serde(alias = "in_progress")]
    Active,
    #[serde(alias = "completed")]
    Done,
    Dropped,
}

impl PlanStep {
    pub(crate) fn is_open(&self) -> bool {
        matches!(self.status, StepStatus::Pending | StepStatus::Active)
    }
}

impl fmt::Display for PlanStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[")?;
        self.status.serialize(&mut *f)?;
        write!(f, "] {}", self.title)
    }
}

pub(crate) fn check(steps: &[PlanStep]) -> Result<(), String> {
    if steps.iter().map(|step| step.to_string().len()).sum::<usize>() > MAX_PLAN_BYTES {
        return Err(format!("A plan may hold {MAX_PLAN_BYTES} bytes. Use fewer, shorter steps."));
    }
    Ok(())
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Note {
    #[serde(default)]
    pub kind: NoteKind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoteKind {
    #[default]
    Note,
    Decision,
}

impl Note {
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.text.len() > MAX_NOTE_BYTES {
            return Err(format!("A note may hold {MAX_NOTE_BYTES} bytes. Shorten it."));
        }
        Ok(())
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.serialize(&mut *f)?;
        write!(f, ": {}", self.text)
    }
}
