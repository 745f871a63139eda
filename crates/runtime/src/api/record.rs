use std::time::SystemTime;

use donegate_core::run::{self, Record, Status, StopReason};
use serde::Serialize;
use serde_json::{Value, json};

/// A run's status and result. It serialises to what `donegate show --json` prints, which has more
/// fields.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct RunResult(pub(super) run::RunResult);

impl RunResult {
    /// The id that the `donegate` command takes too.
    pub fn run_id(&self) -> &str {
        &self.0.run_id
    }

    /// The run's current status.
    pub fn status(&self) -> Status {
        self.0.status
    }

    /// Whether the verifier passed exactly the run's tree.
    pub fn success(&self) -> bool {
        self.0.success
    }

    /// Why the run finished, if it has.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.0.stop_reason
    }

    /// The stop reason in words.
    pub fn stop_message(&self) -> Option<&str> {
        self.0.stop_message.as_deref()
    }

    /// The agent's closing words. Nothing has verified them.
    pub fn summary(&self) -> Option<&str> {
        self.0.summary.as_deref()
    }

    /// How many attempts have begun.
    pub fn attempts(&self) -> u32 {
        self.0.attempts
    }

    /// The changed paths, sorted and relative to the repository.
    pub fn changed_files(&self) -> &[String] {
        &self.0.changed_files
    }

    /// What is left to do.
    pub fn remaining(&self) -> &[String] {
        &self.0.remaining
    }
}

/// One fact from a run's log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// The event's position in the log, counted from 1 without gaps.
    pub seq: u64,
    /// When it was logged.
    pub at: SystemTime,
    /// Such as `run_start`, `attempt_start`, `refusal`, `verification` or `run_finish`.
    pub kind: String,
    /// The line that `donegate trace` prints.
    pub json: Value,
}

impl Event {
    pub(super) fn of(record: &Record) -> Self {
        let json = json!(record);
        let kind = json["type"].as_str().unwrap_or_default().to_owned();
        Self { seq: record.seq, at: record.at, kind, json }
    }
}
