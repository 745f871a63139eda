use std::num::NonZeroUsize;
use std::time::{Duration, SystemTime};

use donegate_control::failures::{Blame, Cluster, Failures, Selection};
use donegate_core::text::one_line;

use crate::exit::{Exit, Result};
use crate::invocation::Invocation;
use crate::{print, render};

/// Group the failed runs by symptom and cause, and say which layer to change
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only the runs of this eval, by id or the start of one
    #[arg(long, value_name = "ID")]
    eval: Option<String>,
    /// Only the runs of this release, by id or name
    #[arg(long, value_name = "RELEASE")]
    release: Option<String>,
    /// Only the runs that began within this time, such as `7d`
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
    /// Only the newest N runs
    #[arg(long, value_name = "N")]
    last: Option<NonZeroUsize>,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
    let control = invocation.control().await?;
    let release = match &args.release {
        Some(wanted) => Some(control.release(wanted).await?.id),
        None => None,
    };
    let selection = Selection {
        eval: args.eval.map(|id| id.trim().to_lowercase()),
        release,
        since: args.since.and_then(|since| SystemTime::now().checked_sub(since)),
        last: args.last.map(NonZeroUsize::get),
    };
    let failures = control.failures(&selection).await?;
    failures.unreadable.iter().for_each(|why| print::error(why));
    if invocation.json {
        print::json(&failures)?;
    } else if failures.runs == 0 {
        print::line("No run that has ended matches. See `donegate list`.")?;
    } else {
        describe(&failures)?;
    }
    Ok(Exit::Done)
}

fn describe(failures: &Failures) -> Result<()> {
    let Failures { runs, failed, needs_review, by_blame, clusters, .. } = failures;
    print::line(format_args!("{failed} of {runs} runs failed."))?;
    if *needs_review > 0 {
        print::line(format_args!(
            "{needs_review} more went to review: neither failed nor verified."
        ))?;
    }
    for (blame, count) in by_blame {
        let whose = match blame {
            Blame::Model => "The model could not solve it",
            Blame::Harness => "The harness may have stood in the way",
            Blame::Infrastructure => "The run could not go on",
        };
        let its_own = clusters.iter().filter(|cluster| cluster.blame == *blame);
        render::section(&format!("{whose}: {count}"), its_own.flat_map(lines))?;
    }
    Ok(())
}

fn lines(cluster: &Cluster) -> Vec<String> {
    let Cluster { symptom, cause, layer, setting, advice, runs, examples, .. } = cluster;
    let setting = setting.as_ref().map(|key| format!(" ({key})")).unwrap_or_default();
    let mut lines = vec![
        format!("{} × {cause}, ending in {symptom}. Layer: {layer}{setting}", runs.len()),
        format!("    {advice}"),
    ];
    lines.extend(examples.iter().map(|it| {
        format!("    {} {}: {}", it.run_id, one_line(&it.goal, 40), one_line(&it.evidence, 160))
    }));
    lines
}
