//! Following a run live. The store is polled, so it does not matter which process drives the run.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use donegate_core::run::{RunResult, Status};
use futures::StreamExt;
use futures::stream::BoxStream;

use crate::service::locked;
use crate::{Caller, Kind, Result, Service};

const MOST_STREAMS: usize = 1024;
const MOST_STREAMS_OF_A_TOKEN: usize = 64;
/// The most events that a slow reader keeps in memory.
const BATCH: usize = 64;
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// How long a stream outlives its token, and how far its status may lag.
const RECHECK: Duration = Duration::from_secs(1);

pub(crate) enum News {
    /// A line of the trace.
    Event { seq: u64, json: String },
    /// At first, and whenever the status or the open requests have changed. All the events that
    /// led to it have been given.
    Status(Box<RunResult>),
}

/// The open streams of each token.
#[derive(Default)]
pub(crate) struct Streams(Mutex<HashMap<String, usize>>);

impl Streams {
    pub(crate) fn count(&self) -> usize {
        locked(&self.0).values().sum()
    }
}

struct Follower {
    service: Service,
    token: String,
    run: String,
    seq: u64,
    ready: VecDeque<News>,
    /// Read, and held back until the events before it have been given.
    untold: Option<RunResult>,
    told: Option<RunResult>,
    checked: Option<Instant>,
    pause: Duration,
}

impl Service {
    /// The events after the `seq` of `after`. It ends once the run has, and when the server stops.
    /// If the token is revoked, its last item is that error.
    pub(crate) async fn follow(
        &self,
        caller: &Caller,
        run: &str,
        after: u64,
    ) -> Result<BoxStream<'static, Result<News>>> {
        let run = self.show(caller, run).await?.run_id;
        let mut open = locked(&self.streams.0);
        let own = open.get(&caller.token_id).copied().unwrap_or_default();
        if own >= MOST_STREAMS_OF_A_TOKEN || open.values().sum::<usize>() >= MOST_STREAMS {
            return Err(Kind::Full.error(format!(
                "a token may have {MOST_STREAMS_OF_A_TOKEN} streams open, and the server \
                 {MOST_STREAMS}. Close one, or poll the run's events"
            )));
        }
        open.insert(caller.token_id.clone(), own + 1);
        let follower = Follower {
            service: self.clone(),
            token: caller.token_id.clone(),
            run,
            seq: after.min(u32::MAX.into()),
            ready: VecDeque::new(),
            untold: None,
            told: None,
            checked: None,
            pause: Duration::ZERO,
        };
        let news = futures::stream::try_unfold(follower, |mut follower| async move {
            Ok(follower.next().await?.map(|news| (news, follower)))
        });
        Ok(news.take_until(self.draining.clone().cancelled_owned()).boxed())
    }
}

impl Follower {
    async fn next(&mut self) -> Result<Option<News>> {
        while self.ready.is_empty() && !self.told.as_ref().is_some_and(has_ended) {
            tokio::time::sleep(self.pause).await;
            self.look().await?;
        }
        Ok(self.ready.pop_front())
    }

    async fn look(&mut self) -> Result<()> {
        let store = &self.service.runs.store;
        if self.checked.is_none_or(|at| at.elapsed() >= RECHECK) {
            self.service.tokens.holder_by_id(&self.token).await?;
            (self.untold, self.checked) =
                (Some(store.result(&self.run).await?), Some(Instant::now()));
        }
        let lines = store.lines_after(&self.run, self.seq, BATCH).await?;
        let is_behind = lines.len() == BATCH;
        let comes_to_rest = lines.last().is_some_and(|line| is_rest(line));
        self.pause = match lines.is_empty() {
            _ if is_behind || comes_to_rest => Duration::ZERO,
            true => (self.pause * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
            false => SHORTEST_PAUSE,
        };
        for json in lines {
            self.seq += 1;
            self.ready.push_back(News::Event { seq: self.seq, json });
        }
        if comes_to_rest {
            self.checked = None;
        }
        let differs = |old: &RunResult, new: &RunResult| {
            old.status != new.status || old.waiting_on != new.waiting_on
        };
        if let Some(result) = self.untold.take_if(|_| !is_behind)
            && self.told.as_ref().is_none_or(|told| differs(told, &result))
        {
            self.ready.push_back(News::Status(Box::new(result.clone())));
            self.told = Some(result);
        }
        Ok(())
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let mut open = locked(&self.service.streams.0);
        if let Some(others @ 1..) = open.remove(&self.token).map(|count| count - 1) {
            open.insert(self.token.clone(), others);
        }
    }
}

fn is_rest(line: &str) -> bool {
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
