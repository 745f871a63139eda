//! Following a run live. The store is polled, so it does not matter which process drives the run.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use donegate_core::run::{RunResult, Status};
use futures::StreamExt;
use futures::stream::BoxStream;

use crate::{Caller, Result, Service};

/// The most events that a slow reader keeps in memory.
const BATCH: usize = 64;
const MIN_DELAY: Duration = Duration::from_millis(50);
const MAX_DELAY: Duration = Duration::from_millis(500);
/// How often a stream checks its token and the run's status.
const RECHECK: Duration = Duration::from_secs(1);

pub(crate) enum StreamItem {
    /// A line of the trace.
    Event { seq: u64, json: String },
    /// Sent first, and whenever the status or the open requests change, after the events that
    /// caused the change.
    Status(Box<RunResult>),
}

struct Follower {
    service: Service,
    token: String,
    run: String,
    seq: u64,
    ready: VecDeque<StreamItem>,
    /// A status that is held back until the events before it have been sent.
    pending_status: Option<RunResult>,
    sent_status: Option<RunResult>,
    checked: Option<Instant>,
    pause: Duration,
}

impl Service {
    /// Streams the events whose `seq` is above `after`, until the run ends or the server stops. If
    /// the token is revoked, the last item is that error.
    pub(crate) async fn follow(
        &self,
        caller: &Caller,
        run: &str,
        after: u64,
    ) -> Result<BoxStream<'static, Result<StreamItem>>> {
        let run = self.show(caller, run).await?.run_id;
        self.streams.open(&caller.token_id)?;
        let follower = Follower {
            service: self.clone(),
            token: caller.token_id.clone(),
            run,
            seq: after.min(u32::MAX.into()),
            ready: VecDeque::new(),
            pending_status: None,
            sent_status: None,
            checked: None,
            pause: Duration::ZERO,
        };
        let item = futures::stream::try_unfold(follower, |mut follower| async move {
            Ok(follower.next().await?.map(|item| (item, follower)))
        });
        Ok(item.take_until(self.draining.clone().cancelled_owned()).boxed())
    }
}

impl Follower {
    async fn next(&mut self) -> Result<Option<StreamItem>> {
        while self.ready.is_empty() && !self.sent_status.as_ref().is_some_and(has_ended) {
            tokio::time::sleep(self.pause).await;
            self.poll().await?;
        }
        Ok(self.ready.pop_front())
    }

    async fn poll(&mut self) -> Result<()> {
        let store = &self.service.runs.store;
        if self.checked.is_none_or(|at| at.elapsed() >= RECHECK) {
            self.service.tokens.holder_by_id(&self.token).await?;
            (self.pending_status, self.checked) =
                (Some(store.result(&self.run).await?), Some(Instant::now()));
        }
        let lines = store.lines_after(&self.run, self.seq, BATCH).await?;
        let is_behind = lines.len() == BATCH;
        let has_stopped = lines.last().is_some_and(|line| is_stop_event(line));
        self.pause = match lines.is_empty() {
            _ if is_behind || has_stopped => Duration::ZERO,
            true => (self.pause * 2).clamp(MIN_DELAY, MAX_DELAY),
            false => MIN_DELAY,
        };
        for json in lines {
            self.seq += 1;
            self.ready.push_back(StreamItem::Event { seq: self.seq, json });
        }
        if has_stopped {
            self.checked = None;
        }
        let differs = |old: &RunResult, new: &RunResult| {
            old.status != new.status || old.waiting_on != new.waiting_on
        };
        if let Some(result) = self.pending_status.take_if(|_| !is_behind)
            && self.sent_status.as_ref().is_none_or(|sent_status| differs(sent_status, &result))
        {
            self.ready.push_back(StreamItem::Status(Box::new(result.clone())));
            self.sent_status = Some(result);
        }
        Ok(())
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.service.streams.close(&self.token);
    }
}

fn is_stop_event(line: &str) -> bool {
    #[derive(serde::Deserialize)]
    struct Typed {
        r#type: String,
    }
    serde_json::from_str(line)
        .is_ok_and(|it: Typed| matches!(&*it.r#type, "suspend" | "run_finish"))
}

pub(crate) fn has_ended(run: &RunResult) -> bool {
    !matches!(run.status, Status::Running | Status::Waiting | Status::Interrupted)
}
