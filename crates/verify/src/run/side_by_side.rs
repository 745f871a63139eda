//! Runs that start beside another, before anything has asked for them. Whoever then asks for the
//! same run gets the result, and a wrong guess is dropped, so no verdict depends on a guess.
//!
//! A busy machine can fail a sound test. So a failure that had company counts, for a change or
//! against it, only once the test has failed alone too.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use donegate_core::verdict::{Stage, TestResult};
use donegate_workspace::{Base, ChangeSet};
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, timeout_at};

use crate::error::Result;
use crate::plan::{Ahead, ControlState, Finished, Guess, Plan, TestRun};
use crate::{Listener, Verifier};

/// The memory that must be available for each run.
const BYTES_PER_RUN: u64 = 1 << 30;
/// A guess may hang. After the main run it gets twice that run's time, and this much more.
const GRACE: Duration = Duration::from_secs(10);

/// How many cores this process's baselines, verifications and guesses have taken.
static BUSY: AtomicUsize = AtomicUsize::new(0);

/// Takes one core until it is dropped.
pub(crate) struct Busy(());

impl Busy {
    pub(crate) fn begin() -> Self {
        BUSY.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Verifier {
    /// How many guesses may run beside the caller's run. A machine that has a free core gets one run
    /// more than it has cores: two cores finish three runs in 1.5 times one run that way, and not 2.
    pub(crate) fn room(&self) -> usize {
        if let Some(most) = self.parallel_runs {
            return most.saturating_sub(1) as usize;
        }
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let free = cores.saturating_sub(BUSY.load(Ordering::Relaxed));
        let by_memory = (available_memory().unwrap_or(0) / BYTES_PER_RUN).saturating_sub(1);
        (free + usize::from(free > 0)).min(by_memory as usize)
    }

    /// The first of the `guesses` that there is room for. One that would run the set-up command is
    /// left out, since that may have network.
    pub(crate) fn fitting(&self, base: &Base, mut guesses: Vec<Guess>) -> Vec<Guess> {
        guesses.retain(|guess| self.setup_for(base, &guess.patch).is_none());
        guesses.truncate(self.room());
        guesses
    }

    /// Runs the `guesses` beside `main`, and stops them unless its result `leads_on` to them.
    /// Nothing is left running, so whatever runs next is alone.
    pub(crate) async fn beside(
        &self,
        base: &Base,
        mut main: BoxFuture<'_, Result<TestRun>>,
        guesses: Vec<Guess>,
        leads_on: &(dyn Fn(&TestRun) -> bool + Sync),
    ) -> Result<(TestRun, Ahead)> {
        let (start, mut ahead) = (Instant::now(), Ahead::default());
        let mut under_way = FuturesUnordered::new();
        for guess in guesses {
            under_way.push(self.run_guess(base, guess, Busy::begin()));
        }
        let run = loop {
            tokio::select! {
                run = &mut main => break run?,
                Some(finished) = under_way.next() => ahead.0.extend(finished),
            }
        };
        if !under_way.is_empty() && leads_on(&run) {
            let deadline = Instant::now() + start.elapsed() * 2 + GRACE;
            while let Ok(Some(finished)) = timeout_at(deadline, under_way.next()).await {
                ahead.0.extend(finished);
            }
        }
        Ok((run, ahead))
    }

    /// An error is left for the run that is asked for to meet.
    async fn run_guess(&self, base: &Base, guess: Guess, _busy: Busy) -> Option<Finished> {
        let run = self.run(base, &guess.plan(), &|_| {}).await.ok()?;
        Some(Finished { base: base.id(), guess, run })
    }

    /// Whether a `run` of `patch` counts although it had company: each of its failures is
    /// `tolerated`, or comes again when those tests run alone.
    pub(crate) async fn counts_with_company(
        &self,
        base: &Base,
        patch: &ChangeSet,
        run: &TestRun,
        tolerated: &[String],
        listener: Listener<'_>,
    ) -> Result<bool> {
        let evidence = &run.evidence;
        if evidence.was_cut_short() {
            return Ok(false);
        }
        // No load makes a false assertion hold.
        if run.controls.values().any(|it| *it == ControlState::Failed) {
            return Ok(true);
        }
        if evidence.is_whole() && evidence.failed().next().is_none() {
            return Ok(evidence.succeeded());
        }
        let failed = Vec::from_iter(evidence.failed().filter(|it| !tolerated.contains(&it.id)));
        let mut errors = Vec::from_iter(evidence.errors());
        errors.retain(|error| !tolerated.iter().any(|name| name == error.name()));
        let mut filter = Vec::from_iter(failed.iter().map(|test| test.id.clone()));
        filter.extend(errors.iter().map(|error| error.name().to_owned()));
        if filter.is_empty() || filter.len() > Plan::MOST_FILTERED {
            return Ok(filter.is_empty());
        }
        let plan = Plan { filter: &filter, ..Plan::new(patch, Stage::Rerun) };
        let again = self.run(base, &plan, listener).await?.evidence;
        Ok(failed.iter().all(|was| again.failed().any(|it| fails_alike(was, it)))
            && errors.iter().all(|was| again.errors().any(|it| it.scope == was.scope)))
    }
}

/// Addresses, ports and timings differ from run to run.
pub(crate) fn fails_alike(one: &TestResult, other: &TestResult) -> bool {
    let words = |test: &TestResult| test.message.replace(|c: char| c.is_ascii_hexdigit(), "");
    one.id == other.id && one.location == other.location && words(one) == words(other)
}

/// In bytes, and no more than a container's limit.
fn available_memory() -> Option<u64> {
    let about = fs::read_to_string("/proc/meminfo").ok()?;
    let line = about.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    let kilobytes: u64 = line.split_whitespace().next()?.parse().ok()?;
    let limit = fs::read_to_string("/sys/fs/cgroup/memory.max").unwrap_or_default();
    Some(kilobytes.saturating_mul(1024).min(limit.trim().parse().unwrap_or(u64::MAX)))
}
