//! Whether a run is active, suspended, stopping or finished.

use std::time::SystemTime;

use smart_default::SmartDefault;

use crate::event::{Event, Record, Stop};

#[derive(Clone, Debug, SmartDefault)]
pub struct Lifecycle {
    #[default(SystemTime::UNIX_EPOCH)]
    pub started_at: SystemTime,
    pub(crate) forked_from: Option<String>,
    pub(crate) suspended: bool,
    pub(crate) stop: Option<Stop>,
    /// Whether the tree has been saved since the stop.
    pub(crate) settled: bool,
    /// What is left to do, once the run has finished.
    pub(crate) finished: Option<Vec<String>>,
    /// Whether a message has come since the run finished, and no process has resumed it.
    pub follow_up_due: bool,
}

impl Lifecycle {
    pub(super) fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::RunStart { .. } => self.started_at = record.at,
            Event::Fork { from, .. } => {
                (self.started_at, self.forked_from) = (record.at, Some(from.clone()));
            }
            Event::Resume => {
                (self.suspended, self.follow_up_due) = (false, false);
                if self.finished.take().is_some() {
                    self.stop = None;
                }
            }
            Event::Message { .. } => self.follow_up_due |= self.finished.is_some(),
            Event::Suspend { .. } => self.suspended = true,
            Event::Stop(stop) => (self.stop, self.settled) = (Some(stop.clone()), false),
            Event::Settle => self.settled |= self.stop.is_some(),
            Event::RunFinish { remaining, .. } => self.finished = Some(remaining.clone()),
            _ => {}
        }
    }
}
