use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use donegate_core::run::{RunResult, Status};
use donegate_runtime::settings::{Project, Sources};
use serde_json::{Map, json};

use crate::backend::Backend;
use crate::exit::{Exit, Result};
use crate::{print, render, summary};

const MAX_LISTED: usize = 10;
/// A failure needs no answer, so it is listed only while it is news.
const FAILURES_FOR: Duration = Duration::from_hours(24);

/// The key in JSON, and the heading.
const GROUPS: [(&str, &str); 6] = [
    ("running", "Running"),
    ("waiting", "Waiting for you"),
    ("interrupted", "Interrupted"),
    ("needs_review", "Needs review"),
    ("ready_to_apply", "Ready to apply"),
    ("failed", "Failed in the last day"),
];

/// Show what runs, waits, needs review and is ready to apply
///
/// A bare `donegate` does the same. Outside a repository it shows the runs of all.
#[derive(clap::Args, Default)]
pub(crate) struct Args {
    /// The repository [default: the one around the working folder]
    #[arg(short = 'C', value_name = "DIR")]
    repo: Option<PathBuf>,
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let is_named = args.repo.is_some();
    let project = Project::of(&Sources { repo: args.repo, ..backend.invocation.sources() })?;
    let mut runs = backend.list(None).await?;
    let is_one = is_named || project.is_marked || runs.iter().any(|run| project.holds(&run.repo));
    runs.retain(|run| !is_one || project.holds(&run.repo));
    let replaced = replaced_among(&runs);
    let open = runs
        .iter()
        .filter(|run| run.stop_reason.is_none() || !replaced.contains(run.run_id.as_str()));
    let open = Vec::from_iter(open.filter_map(|run| Some((group_of(run)?, run))));
    let members = |key: &str| {
        Vec::from_iter(open.iter().filter(|(group, _)| *group == key).map(|(_, run)| *run))
    };
    if backend.invocation.json {
        let mut document = Map::from_iter(GROUPS.map(|(key, _)| (key.into(), json!(members(key)))));
        document.insert("repo".into(), json!(is_one.then(|| project.top.to_string_lossy())));
        return print::json(&document).map(|()| Exit::Done);
    }
    let place = if is_one { project.top.display().to_string() } else { "all repositories".into() };
    let count = render::counted(runs.len() as u32, "run");
    print::line(format_args!("{count} in {place}"))?;
    if runs.is_empty() {
        let first = backend.first_command();
        print::line(format_args!("Try `donegate {first}`, or see `donegate --help`."))?;
    } else if open.is_empty() {
        print::line("Nothing is running, and nothing waits for you.")?;
    }
    let entry = |run: &&RunResult| {
        let repo = run.repo.file_name().unwrap_or_default().to_string_lossy();
        let goal = if run.goal.is_empty() { "(check)" } else { run.goal.as_str() };
        let title = if is_one { goal.to_owned() } else { format!("{repo}: {goal}") };
        summary::entry(run, &title)
    };
    let mut listed = Vec::<&RunResult>::new();
    for (key, title) in GROUPS {
        let members = members(key);
        let (shown, rest) = members.split_at(members.len().min(MAX_LISTED));
        let more = (!rest.is_empty()).then(|| format!("and {} more: `donegate list`", rest.len()));
        render::section(title, shown.iter().map(entry).chain(more))?;
        // The oldest first, as they would have been done by hand.
        listed.extend(members.iter().rev().copied());
    }
    let resume =
        members("interrupted").first().map(|run| format!("donegate resume {}", run.run_id));
    render::section("Next", summary::next_steps(&listed).into_iter().chain(resume))?;
    Ok(Exit::Done)
}

/// The runs that another stands for: its recheck, or the candidate that was applied or is the best.
fn replaced_among(runs: &[RunResult]) -> HashSet<&str> {
    let mut replaced = HashSet::new();
    for run in runs {
        replaced.extend(run.recheck.iter().map(|it| it.of.as_str()));
        let siblings = run.candidates.iter().map(|it| it.run_id.as_str());
        replaced.extend(siblings.skip(usize::from(!summary::has_landed(run))));
    }
    replaced
}

/// `None` for a run that asks nothing of the user.
fn group_of(run: &RunResult) -> Option<&'static str> {
    let is_news = run.started_at.elapsed().unwrap_or_default() < FAILURES_FOR;
    match run.status {
        _ if run.eval.is_some() => None,
        Status::Running if run.waiting_on.is_empty() => Some("running"),
        Status::Running | Status::Waiting => Some("waiting"),
        _ if !summary::is_agents_work(run) || summary::has_landed(run) => None,
        Status::Interrupted => Some("interrupted"),
        Status::NeedsReview => Some("needs_review"),
        Status::Failed | Status::Error => is_news.then_some("failed"),
        _ => summary::is_ready_to_apply(run).then_some("ready_to_apply"),
    }
}
