use crate::arguments::RunArg;
use crate::backend::Backend;
use crate::exit::{Exit, Result};
use crate::{print, render};

/// Accept a run that needs review, so that it can be applied and delivered
///
/// The run's log records who accepted which items, on which tree. It is never called verified.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Accept only this tree, as `show` printed it, in case the run has gone on since
    #[arg(long, value_name = "DIGEST", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    tree: Option<String>,
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let result = backend.accept(&args.run, args.tree.map(|it| it.trim().to_lowercase())).await?;
    if backend.invocation.json {
        return print::json(&result).map(|()| Exit::Done);
    }
    render::headline(&result, true)?;
    let items = result.acceptance.iter().flat_map(|it| &it.items);
    render::section("Items", items.map(|item| item.headline().to_owned()))?;
    render::section("Next", render::next_steps(&result)).map(|()| Exit::Done)
}
