//! How far a run has come, for a person who waits. Its reports are read while they are written,
//! and none of that is evidence.

use std::convert::Infallible;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use donegate_core::verdict::{Ending, Evidence, Outcome, Progress};
use donegate_ecosystems::Files;
use donegate_workspace::Workspace;
use tokio::time::{Instant, sleep};

use super::Plan;
use super::reports::RunReports;
use crate::Listener;

const INTERVAL: Duration = Duration::from_secs(1);
/// Reports grow, so the pause is at least this many times as long as the last reading.
const PAUSE_FACTOR: u32 = 50;

pub(super) struct Tally<'a> {
    plan: &'a Plan<'a>,
    /// How many tests the whole suite had in the baseline, or 0 if that is unknown.
    suite: usize,
    listener: Listener<'a>,
    /// The tests that are done, and the last line that was printed.
    latest: Mutex<(usize, String)>,
}

impl<'a> Tally<'a> {
    pub(super) fn new(plan: &'a Plan<'a>, suite: usize, listener: Listener<'a>) -> Self {
        Self { plan, suite, listener, latest: Mutex::default() }
    }

    pub(super) fn hear(&self, progress: Progress) {
        if let Progress::Printed(line) = progress {
            self.tell(0, Some(line));
        }
    }

    /// Counts until it is dropped.
    pub(super) async fn count(&self, workspace: &Workspace, tree: &dyn Files) -> Infallible {
        if self.plan.is_quiet() {
            return std::future::pending().await;
        }
        let mut pause = INTERVAL;
        loop {
            sleep(pause).await;
            let start = Instant::now();
            if let Ok(RunReports { invocations, .. }) = RunReports::take(workspace, tree).await {
                let mut evidence =
                    Evidence { ending: Ending::Exited(0), invocations, faults: Vec::new() };
                self.plan.controls.take_from(&mut evidence);
                // A test that is under way reads as one that failed, but at no line.
                let tests = evidence.tests();
                let done =
                    tests.filter(|it| it.outcome != Outcome::Failed || it.location.is_some());
                self.tell(done.count(), None);
            }
            pause = INTERVAL.max(start.elapsed() * PAUSE_FACTOR);
        }
    }

    fn tell(&self, done: usize, line: Option<String>) {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        latest.0 = latest.0.max(done);
        if let Some(line) = line {
            latest.1 = line;
        }
        let (done, line) = latest.clone();
        drop(latest);
        let of = (self.suite > 0 && self.plan.filter.is_empty()).then_some(self.suite.max(done));
        (self.listener)(Progress::Running { stage: self.plan.stage.clone(), done, of, line });
    }
}
