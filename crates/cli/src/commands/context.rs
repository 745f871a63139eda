use donegate_core::agent::Purpose;
use donegate_core::text::one_line;
use donegate_service::cases::Context;

use crate::arguments::ReadArg;
use crate::backend::Backend;
use crate::exit::{Exit, Result};
use crate::{print, render};

/// Show what the model saw at one step, and what was left out
#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub(crate) struct Args {
    #[command(flatten)]
    run: ReadArg,
    /// The number of the model call, from 1
    step: u32,
    /// Print the body of the request instead
    #[arg(long)]
    request: bool,
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let Context { manifest, request: body } = backend.context(&args.run.into(), args.step).await?;
    if args.request {
        return print::json(&body).map(|()| Exit::Done);
    } else if backend.invocation.json {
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
    render::section("Sent", [row("KIND", "TOKENS", "HASH", "SOURCE")].into_iter().chain(pieces))?;
    let left_out = manifest.left_out.iter().map(|it| format!("{}: {}", it.source, it.reason));
    render::section("Left out", left_out)?;
    Ok(Exit::Done)
}
