use std::ffi::OsStr;
use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use donegate_control::Control;
use donegate_service::access::Repos;
use donegate_service::cases::Watch;
use donegate_service::{Config, Service};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::token::absolute_prefixes;
use crate::exit::{Exit, Failure, Result};
use crate::invocation::Invocation;
use crate::{fleet, logs};

/// Serve the REST API and the web console to holders of a token
///
/// DONEGATE_TOKEN gives the first admin token. At SIGTERM or Ctrl-C each run finishes its step and
/// returns to the queue; a second signal ends the server at once. Neither loses a run.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The address and port. Port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8787")]
    listen: String,
    /// Allow tasks on this repository, folder of repositories, or prefix of git URLs
    #[arg(long, value_name = "PREFIX")]
    allow_repo: Vec<String>,
    /// How many runs go on at once [default: one for each core]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,
    /// How many runs may wait for a worker before new ones are refused
    #[arg(long, value_name = "N", default_value = "1000")]
    queue: NonZeroUsize,
    /// The limit on requests per second for each token
    #[arg(long, value_name = "N", default_value = "1000")]
    rate: NonZeroU32,
    /// Answer each issue that has --label, in this repository's project, with one run and its merge
    /// request
    #[arg(long, value_name = "REPO", requires = "label")]
    watch: Vec<String>,
    /// The label that --watch looks for
    #[arg(long, requires = "watch", value_parser = one_label)]
    label: Option<String>,
    /// How often --watch asks the forge
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = pause)]
    watch_every: Duration,
}

fn one_label(text: &str) -> Result<String, &'static str> {
    let label = Some(text.trim()).filter(|it| !it.is_empty() && !it.contains(','));
    label.map(Into::into).ok_or("name one label")
}

fn pause(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(text).ok().filter(|time| !time.is_zero());
    time.ok_or("give a time above zero, such as 5m")
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
    logs::start(invocation)?;
    donegate_runtime::telemetry::check(&invocation.env)?;
    let cores = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
    let first_token = invocation.env.get(OsStr::new("DONEGATE_TOKEN")).filter(|it| !it.is_empty());
    let config = Config {
        repos: Repos::new(&absolute_prefixes(args.allow_repo.clone(), invocation))?,
        first_token: first_token.map(|it| it.to_string_lossy().into()),
        workers: args.workers.unwrap_or(cores),
        queue: args.queue,
        rate: args.rate,
    };
    let runs = invocation.runs().await?;
    let workers = fleet::workers(&runs).await?;
    let service = Service::open(Control::open(runs).await?, config, workers).await?;
    let mut watches = Vec::new();
    for repo in absolute_prefixes(args.watch.clone(), invocation) {
        let label = args.label.clone().unwrap_or_default();
        let watch = Watch { repo: repo.into(), label, every: args.watch_every };
        service.check_watch(&watch)?;
        watches.push(watch);
    }
    let listener = TcpListener::bind(&args.listen).await.map_err(|error| {
        let address = &args.listen;
        Failure::wrong_call(format!(
            "cannot listen on {address}: {error}. Give another with --listen"
        ))
    })?;
    let address = listener.local_addr().map_err(Failure::could_not_run)?;
    let (stop, url) = (stop_signal()?, format!("http://{address}"));
    if !address.ip().is_loopback() {
        tracing::warn!("tokens cross the network in the clear. Put a proxy with TLS in front");
    }
    if args.allow_repo.is_empty() {
        tracing::warn!("every task will be refused. Name the repositories with --allow-repo");
    }
    tracing::info!(url, "listening");
    invocation.done(&json!({ "url": url }), format!("Listening on {url}"))?;
    for watch in watches {
        tokio::spawn(service.clone().watch_label(watch));
    }
    service.serve(listener, stop).await;
    Ok(Exit::Done)
}

/// Resolves at the first signal. The second ends the process.
fn stop_signal() -> Result<impl Future<Output = ()>> {
    let mut term = signal(SignalKind::terminate()).map_err(Failure::could_not_run)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Failure::could_not_run)?;
    let first = tokio_util::sync::CancellationToken::new();
    let stopped = first.clone().cancelled_owned();
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = term.recv() => {}, _ = interrupt.recv() => {} }
            if first.is_cancelled() {
                std::process::exit(Exit::NoPass.code().into());
            }
            first.cancel();
        }
    });
    Ok(stopped)
}
