use crate::arguments::RunArg;
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::last::Purpose;
use crate::print;

/// Print a run's events as JSON Lines
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Print one trajectory in Harbor's format, ATIF, instead
    #[arg(long)]
    atif: bool,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    let (records, id) = if let Some(server) = &invocation.server {
        let id = args.run.result(invocation).await?.run_id;
        (server.records(&id).await?, id)
    } else {
        let (runs, id) = args.run.find_to(Purpose::Read, invocation).await?;
        if !args.atif && !invocation.json {
            // As they are stored, so that even a log that this build cannot fold can be read.
            return print_lines(&runs.store.lines(&id).await?);
        }
        (runs.store.records(&id).await?, id)
    };
    if args.atif {
        print::json(&donegate_control::atif::trajectory(&id, &records))?;
    } else if invocation.json {
        print::json(&records)?;
    } else {
        let lines: Result<Vec<_>, _> = records.iter().map(serde_json::to_string).collect();
        return print_lines(&lines.map_err(Failure::could_not_run)?);
    }
    Ok(Exit::Done)
}

fn print_lines(lines: &[String]) -> Result<Exit, Failure> {
    print::bytes((lines.join("\n") + "\n").as_bytes())?;
    Ok(Exit::Done)
}
