use std::net::SocketAddr;
use std::time::Duration;

use crate::exit::{Exit, Result};
use crate::invocation::Invocation;

/// Drive the runs that a service or an eval hands to a fleet
///
/// It needs DONEGATE_TEMPORAL, DONEGATE_DATABASE_URL and DONEGATE_BLOBS_URL. At SIGTERM or Ctrl-C
/// it finishes the steps under way, and leaves their runs to other workers.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many runs go on at once [default: two for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    slots: Option<u16>,
    /// Serve /healthz and /metrics here, to anyone who can connect
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// How long the steps under way may take to finish, before they are cut off
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = humantime::parse_duration)]
    drain: Duration,
}

#[cfg(not(feature = "fleet"))]
pub(crate) async fn execute(_: Args, _: &Invocation) -> Result<Exit> {
    Err(crate::fleet::left_out("`donegate worker`"))
}

#[cfg(feature = "fleet")]
pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
    use donegate_fleet::{Fleet, WorkerConfig};
    use tokio::signal::unix::{SignalKind, signal};

    use crate::exit::Failure;

    crate::logs::start(invocation)?;
    donegate_runtime::telemetry::check(&invocation.env)?;
    let runs = invocation.runs().await?;
    let fleet = Fleet::connect(&runs).await?.ok_or_else(|| {
        Failure::wrong_call("a worker needs Temporal. Set DONEGATE_TEMPORAL to its HOST:PORT")
    })?;
    let authorization = std::sync::Arc::new(donegate_service::access::Tokens::open(&runs).await?);
    let listener = match args.listen {
        Some(place) => Some(tokio::net::TcpListener::bind(place).await.map_err(|error| {
            Failure::could_not_run(format!("cannot listen on {place}: {error}. Change --listen"))
        })?),
        None => None,
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let slots = args.slots.unwrap_or(u16::try_from(2 * cores).unwrap_or(u16::MAX));
    let mut terminate = signal(SignalKind::terminate()).map_err(Failure::could_not_run)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Failure::could_not_run)?;
    let mut next_signal =
        async || tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () };

    let url = listener.as_ref().and_then(|it| Some(format!("http://{}", it.local_addr().ok()?)));
    tracing::info!(slots, url, "the worker has started");
    if invocation.json {
        crate::print::json(&serde_json::json!({"success": true, "slots": slots, "url": url}))?;
    }
    let leave = tokio_util::sync::CancellationToken::new();
    let drain_deadline = async {
        next_signal().await;
        tracing::info!("draining; a second signal ends the worker at once");
        leave.cancel();
        let _ = tokio::time::timeout(args.drain, next_signal()).await;
    };
    tokio::select! {
        drained = fleet.work(WorkerConfig { slots, listener, leave: leave.clone(), authorization }) => drained?,
        () = drain_deadline => {
            tracing::warn!("steps were cut off, and other workers will take their runs over");
            // Exit at once: shutting the runtime down would make drivers log their steps as failed.
            std::process::exit(Exit::Done.code().into());
        }
    }
    Ok(Exit::Done)
}
