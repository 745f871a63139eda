use donegate_core::agent::Purpose;
use donegate_core::text::one_line;
use donegate_service::cases::Context;

use crate::arguments::RunArg;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::{ending, last, print};

/// Show what the model saw at one step, and what was left out
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: RunArg,
    /// The number of the model call, from 1
    step: u32,
    /// Print the body of the request instead
    #[arg(long)]
    request: bool,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    let (manifest, body) = if let Some(server) = &invocation.server {
        let run = args.run.on(server, last::Purpose::Read, invocation).await?;
        let path = ["runs", &run, "context", &args.step.to_string()];
        let Context { manifest, request } = server.get(&path).await?;
        (manifest, request)
    } else {
        let (runs, id) = args.run.find_to(last::Purpose::Read, invocation).await?;
        runs.context(&id, args.step).await?
    };
    if args.request {
        return print::json(&body).map(|()| Exit::Done);
    } else if invocation.json {
        return print::json(&manifest).map(|()| Exit::Done);
    }
    let (call, tokens) = (&manifest.call, manifest.pieces.iter().map(|it| it.tokens).sum::<u64>());
    let purpose = if call.purpose == Purpose::Work { "" } else { ", for a summary" };
    print::line(format_args!(
        "Step {} asked {}{purpose}, with about {tokens} tokens.",
        call.step, call.model
    ))?;
    let row = |kind: &str, tokens: &str, hash: &str, source: &str| {
        format!("{kind:<11}  {tokens:>7}  {hash:<12}  {}", one_line(source, 70))
    };
    let pieces = manifest.pieces.iter();
    let pieces = pieces
        .map(|it| row(&it.kind.to_string(), &it.tokens.to_string(), &it.hash.short(), &it.source));
    ending::section("Sent", [row("KIND", "TOKENS", "HASH", "SOURCE")].into_iter().chain(pieces))?;
    ending::section(
        "Left out",
        manifest.left_out.iter().map(|it| format!("{}: {}", it.source, it.reason)),
    )?;
    Ok(Exit::Done)
}
