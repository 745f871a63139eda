//! Whether a run is active, suspended, stopping or finished.

use std::time::SystemTime;

use smart_default::SmartDefault;

use crate::event::{Event, Recheck, Record, Stop};

#[derive(Clone, Debug, SmartDefault)]
pub struct Lifecycle {
    #[default(SystemTime::UNIX_EPOCH)]
    pub started_at: SystemTime,
    pub(crate) forked_from: Option<String>,
    pub(crate) recheck: Option<Recheck>,
    /// Whether a person has asked for delivery since the last message or finish.
    pub(crate) delivery_asked: bool,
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
            Event::Recheck(recheck) => self.recheck = Some(recheck.clone()),
            Event::Deliver => self.delivery_asked = true,
            Event::Message { .. } => {
                self.follow_up_due |= self.finished.is_some();
                self.delivery_asked = false;
            }
            Event::Suspend { .. } => self.suspended = true,
            Event::Stop(stop) => (self.stop, self.settled) = (Some(stop.clone()), false),
            Event::Settle => self.settled |= self.stop.is_some(),
            Event::RunFinish { remaining, .. } => {
                (self.finished, self.delivery_asked) = (Some(remaining.clone()), false);
            }
            Event::Accept(acceptance) => {
                let is_item =
                    |line: &String| acceptance.items.iter().any(|it| it.headline() == line);
                self.finished.iter_mut().for_each(|left| left.retain(|line| !is_item(line)));
            }
            _ => {}
        }
    }
}
