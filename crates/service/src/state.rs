//! What this server process has under way: submissions, event streams, forms and an eval.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::http::HeaderValue;
use donegate_control::eval::Stopped;
use donegate_core::digest::Digest;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::{Kind, Result};

const MAX_STREAMS: usize = 1024;
const MAX_STREAMS_PER_TOKEN: usize = 64;
const MAX_FORMS: usize = 1024;

/// Counts the runs that are on their way into the queue, since they count toward its limit.
#[derive(Default)]
pub(crate) struct Admissions(AtomicUsize);

pub(crate) struct QueueSlot<'a>(&'a Admissions);

impl Admissions {
    /// Also returns how many other runs are being admitted.
    pub(crate) fn enter(&self) -> (QueueSlot<'_>, usize) {
        (QueueSlot(self), self.0.fetch_add(1, Ordering::SeqCst))
    }
}

impl Drop for QueueSlot<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::SeqCst);
    }
}

/// The number of open streams, by token id.
#[derive(Default)]
pub(crate) struct Streams(Mutex<HashMap<String, usize>>);

impl Streams {
    pub(crate) fn count(&self) -> usize {
        self.0.lock().values().sum()
    }

    pub(crate) fn open(&self, token: &str) -> Result<()> {
        let mut open = self.0.lock();
        let own = open.get(token).copied().unwrap_or_default();
        if own >= MAX_STREAMS_PER_TOKEN || open.values().sum::<usize>() >= MAX_STREAMS {
            return Err(Kind::Full.error(format!(
                "a token may have {MAX_STREAMS_PER_TOKEN} streams open, and the server \
                 {MAX_STREAMS}. Close one, or poll the run's events"
            )));
        }
        open.insert(token.into(), own + 1);
        Ok(())
    }

    pub(crate) fn close(&self, token: &str) {
        let mut open = self.0.lock();
        if let Some(others @ 1..) = open.remove(token).map(|count| count - 1) {
            open.insert(token.into(), others);
        }
    }
}

/// Where a form led. It is locked while the form is acted on.
pub(crate) type FormOutcome = Arc<tokio::sync::Mutex<Option<HeaderValue>>>;

/// The forms that the console has got most recently.
#[derive(Default)]
pub(crate) struct SentForms(Mutex<VecDeque<(Digest, FormOutcome)>>);

impl SentForms {
    pub(crate) fn outcome(&self, form: Digest) -> FormOutcome {
        let mut sent = self.0.lock();
        if let Some((_, outcome)) = sent.iter().find(|(known, _)| *known == form) {
            return outcome.clone();
        }
        let outcome = FormOutcome::default();
        sent.push_front((form, outcome.clone()));
        sent.truncate(MAX_FORMS);
        outcome
    }
}

pub(crate) struct Evals {
    /// Has one permit, since the server runs one eval at a time.
    pub(crate) turn: Arc<Semaphore>,
    pub(crate) latest: Mutex<LatestEval>,
}

#[derive(Clone, Default)]
pub(crate) struct LatestEval {
    pub(crate) id: String,
    /// The name of the token that started it.
    pub(crate) by: String,
    pub(crate) running: bool,
    /// The release, if the eval is its gate.
    pub(crate) gated: Option<String>,
    pub(crate) error: Option<String>,
    pub(crate) stopped: Option<Stopped>,
    pub(crate) cancel: CancellationToken,
}

impl Default for Evals {
    fn default() -> Self {
        Self { turn: Arc::new(Semaphore::new(1)), latest: Mutex::default() }
    }
}

impl Evals {
    pub(crate) async fn idle(&self) {
        drop(self.turn.acquire().await);
    }

    /// The eval of this release's gate, while this server runs it.
    pub(crate) fn gate_of(&self, release: &str) -> Option<String> {
        let latest = self.latest.lock();
        (latest.running && latest.gated.as_deref() == Some(release)).then(|| latest.id.clone())
    }

    /// Returns the default, which is not running, for any eval but the latest.
    pub(crate) fn about(&self, id: &str) -> LatestEval {
        Some(self.latest.lock().clone()).filter(|it| it.id == id).unwrap_or_default()
    }
}
