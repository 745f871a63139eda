//! What all the use cases share.

use std::collections::BTreeSet;
use std::num::{NonZeroU32, NonZeroUsize};
use std::ops::Deref;
use std::sync::Arc;

use donegate_control::Control;
use donegate_control::eval::{Harness, Mode};
use donegate_runtime::runs::{Dispatch, Runs};
use donegate_runtime::settings::Sources;
use donegate_store::database::Database;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::access::{Repos, Rights, Tokens};
use crate::metrics::Metrics;
use crate::pool::Pool;
use crate::state::{Admissions, Evals, SentForms, Streams};
use crate::thread::run_on_thread;
use crate::{Caller, Kind, Result, tables};

/// The options of `donegate serve`. Not `Debug`, since it holds a secret.
pub struct Config {
    /// The repositories that tasks may work on.
    pub repos: Repos,
    pub first_token: Option<String>,
    /// How many runs are driven at once, without a fleet.
    pub workers: NonZeroUsize,
    /// How many runs may wait for a worker.
    pub queue: NonZeroUsize,
    /// Requests a second, for each token.
    pub rate: NonZeroU32,
}

/// A fleet, which drives runs and evals instead of this process.
pub struct Workers {
    pub dispatch: Arc<dyn Dispatch>,
    pub mode: Arc<dyn Mode>,
}

#[derive(Clone)]
pub struct Service(Arc<Shared>);

pub struct Shared {
    pub(crate) config: Config,
    pub(crate) runs: Runs,
    pub(crate) control: Control,
    pub(crate) database: Database,
    pub(crate) tokens: Arc<Tokens>,
    pub(crate) rights: Arc<Rights>,
    pub(crate) dispatch: Arc<dyn Dispatch>,
    pub(crate) mode: Arc<dyn Mode>,
    /// `None` with a fleet.
    pub(crate) pool: Option<Pool>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) admissions: Admissions,
    pub(crate) streams: Streams,
    pub(crate) evals: Evals,
    pub(crate) forms: SentForms,
    /// The release names whose canary may have runs under way.
    pub(crate) canaries: Mutex<BTreeSet<String>>,
    pub(crate) draining: CancellationToken,
    rates: DefaultKeyedRateLimiter<String>,
}

impl Deref for Service {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Service {
    /// Needs a multi-threaded runtime.
    pub async fn open(
        control: Control,
        mut config: Config,
        fleet: Option<Workers>,
    ) -> Result<Self> {
        let runs = control.runs.clone();
        let database = tables::open(&runs).await?;
        let tokens = Tokens::for_server(database.clone(), config.first_token.take()).await?;
        let (tokens, repos) = (Arc::new(tokens), config.repos.clone());
        let rights = Arc::new(Rights { control: control.clone(), tokens: tokens.clone(), repos });
        let (metrics, draining) = (Arc::new(Metrics::new()), CancellationToken::new());
        let (Workers { dispatch, mode }, pool) = match fleet {
            Some(fleet) => (fleet, None),
            None => {
                let pool = Pool::new(&rights, config.workers, &metrics, &draining);
                (Workers { dispatch: Arc::new(pool.clone()), mode: Arc::new(Harness) }, Some(pool))
            }
        };
        let burst = config.rate.saturating_add(config.rate.get());
        Ok(Self(Arc::new(Shared {
            rates: RateLimiter::keyed(Quota::per_second(config.rate).allow_burst(burst)),
            config,
            runs,
            control,
            database,
            tokens,
            rights,
            dispatch,
            mode,
            pool,
            metrics,
            admissions: Admissions::default(),
            streams: Streams::default(),
            evals: Evals::default(),
            forms: SentForms::default(),
            canaries: Mutex::default(),
            draining,
        })))
    }

    /// Finds the holder of this secret, and counts one request toward their rate limit.
    pub(crate) async fn authenticate(&self, secret: &str) -> Result<Caller> {
        self.check_rate(self.tokens.holder(secret).await?)
    }

    /// As [`Self::authenticate`], for a session that keeps only [`Caller::token_id`].
    pub(crate) async fn caller(&self, token_id: &str) -> Result<Caller> {
        self.check_rate(self.tokens.holder_by_id(token_id).await?)
    }

    fn check_rate(&self, caller: Caller) -> Result<Caller> {
        self.rates.check_key(&caller.token_id).map_err(|_| {
            let rate = self.config.rate;
            Kind::RateLimited.error(format!("a token may make {rate} requests a second. Slow down"))
        })?;
        Ok(caller)
    }

    /// The operator's own settings.
    pub(crate) fn sources(&self) -> Sources {
        self.rights.sources()
    }

    /// Hands the run to a worker. On failure the next sweep does it, since the store has it as due.
    pub(crate) async fn wake(&self, run: &str) {
        let patience = std::time::Duration::from_secs(3);
        match tokio::time::timeout(patience, self.dispatch.wake(run)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!(run, cause = %error, "a run was not handed over yet"),
            Err(_) => tracing::warn!(run, "handing a run over takes too long"),
        }
    }

    /// Does `work` on its own thread, so it may block, need not be `Send`, and runs to completion
    /// even if the client disconnects.
    pub(crate) fn on_thread<T, F>(
        &self,
        work: impl FnOnce(Self) -> F + Send + 'static,
    ) -> impl Future<Output = Result<T>>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>>,
    {
        let service = self.clone();
        run_on_thread(move || work(service))
    }
}
