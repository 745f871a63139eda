//! What all the use cases share.

use std::num::{NonZeroU32, NonZeroUsize};
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use donegate_control::Control;
use donegate_control::eval::{Harness, Mode};
use donegate_runtime::runs::{Dispatch, Runs};
use donegate_runtime::settings::Sources;
use donegate_store::database::Database;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::access::{Repos, Rights, Tokens};
use crate::cases::{Admissions, Evals, Streams};
use crate::metrics::Metrics;
use crate::pool::Pool;
use crate::sweep::Canaries;
use crate::{Caller, Kind, Result, tables};

/// The operator's choices. Not `Debug`, since it holds a secret.
pub struct Config {
    /// All that tasks may work on.
    pub repos: Repos,
    pub first_token: Option<String>,
    /// The runs that are driven at one time, without a fleet.
    pub workers: NonZeroUsize,
    /// The runs that may wait for a worker.
    pub queue: NonZeroUsize,
    /// Requests a second, for each token.
    pub rate: NonZeroU32,
}

/// Does the work in place of this process.
pub struct Fleet {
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
    pub(crate) canaries: Canaries,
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
    pub async fn open(control: Control, mut config: Config, fleet: Option<Fleet>) -> Result<Self> {
        let runs = control.runs.clone();
        let database = tables::open(&runs).await?;
        let tokens = Tokens::for_server(database.clone(), config.first_token.take()).await?;
        let (tokens, repos) = (Arc::new(tokens), config.repos.clone());
        let rights = Arc::new(Rights { control: control.clone(), tokens: tokens.clone(), repos });
        let (metrics, draining) = (Arc::new(Metrics::new()), CancellationToken::new());
        let (Fleet { dispatch, mode }, pool) = match fleet {
            Some(fleet) => (fleet, None),
            None => {
                let pool = Pool::new(&rights, config.workers, &metrics, &draining);
                (Fleet { dispatch: Arc::new(pool.clone()), mode: Arc::new(Harness) }, Some(pool))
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
            canaries: Canaries::default(),
            draining,
        })))
    }

    /// Who holds this secret. It counts as one request toward their rate.
    pub(crate) async fn authenticate(&self, secret: &str) -> Result<Caller> {
        self.within_rate(self.tokens.holder(secret).await?)
    }

    /// As [`Self::authenticate`], for a session that keeps only [`Caller::token_id`].
    pub(crate) async fn caller(&self, token_id: &str) -> Result<Caller> {
        self.within_rate(self.tokens.holder_by_id(token_id).await?)
    }

    fn within_rate(&self, caller: Caller) -> Result<Caller> {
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

    /// The store has the run as due already, so the next sweep makes up for a failure here.
    pub(crate) async fn wake(&self, run: &str) {
        let patience = std::time::Duration::from_secs(3);
        match tokio::time::timeout(patience, self.dispatch.wake(run)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!(run, cause = %error, "a run was not handed over yet"),
            Err(_) => tracing::warn!(run, "handing a run over takes too long"),
        }
    }

    /// Does `work` on a thread of its own. So it may block, need not be `Send`, and goes on to
    /// its end if the caller hangs up.
    pub(crate) fn apart<T, F>(
        &self,
        work: impl FnOnce(Self) -> F + Send + 'static,
    ) -> impl Future<Output = Result<T>>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>>,
    {
        let service = self.clone();
        on_a_thread(move || work(service))
    }
}

/// The work begins at once, and shares this runtime, to which the database's connections belong.
pub(crate) fn on_a_thread<T, F>(
    work: impl FnOnce() -> F + Send + 'static,
) -> futures::future::BoxFuture<'static, Result<T>>
where
    T: Send + 'static,
    F: Future<Output = Result<T>>,
{
    let (runtime, (sender, outcome)) = (Handle::current(), tokio::sync::oneshot::channel());
    // As large as that of a main thread, where the command line does the same work.
    let thread = std::thread::Builder::new().stack_size(8 << 20);
    let started = thread.spawn(move || drop(sender.send(runtime.block_on(async { work().await }))));
    Box::pin(async move {
        started.map_err(|error| Kind::Unavailable.error(format!("no thread starts: {error}")))?;
        outcome
            .await
            .map_err(|_| Kind::Unavailable.error("donegate has a bug. Please report it"))?
    })
}

/// What these locks guard is whole after every statement, so a panic elsewhere cannot spoil it.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
