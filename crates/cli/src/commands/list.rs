use std::path::PathBuf;
use std::time::SystemTime;

use console::style;
use donegate_core::run::{RunResult, Status};
use donegate_core::text::one_line;
use donegate_runtime::settings::{Project, Sources};

use crate::backend::Backend;
use crate::exit::{Exit, Result};
use crate::print;

/// List the runs, newest first
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only the runs of this repository: a folder, a git address, or the name that the list shows
    #[arg(short = 'C', long, value_name = "DIR")]
    repo: Option<PathBuf>,
    /// Only the runs with one of these: verified, needs_review, accepted, failed, waiting, running,
    /// interrupted, cancelled, error
    #[arg(long, value_delimiter = ',', value_parser = status)]
    status: Vec<Status>,
    /// Only the runs that began since then: an age such as `2d`, or a date such as `2026-01-31`
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<SystemTime>,
    /// Only the runs that began before then
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    before: Option<SystemTime>,
    /// Only the runs whose change was applied
    #[arg(long)]
    applied: bool,
    /// Only the runs whose change was not applied
    #[arg(long, conflicts_with = "applied")]
    unapplied: bool,
    /// At most this many
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
}

fn status(text: &str) -> serde_json::Result<Status> {
    serde_json::from_value(text.trim().to_lowercase().replace(['-', ' '], "_").into())
}

/// A date is in the local time zone, as the list's own are.
fn moment(text: &str) -> Result<SystemTime, &'static str> {
    let age = humantime::parse_duration(text.trim()).ok();
    let date = || {
        let date: jiff::civil::DateTime = text.trim().parse().ok()?;
        SystemTime::try_from(date.to_zoned_datetime(jiff::tz::TimeZone::system()).ok()?).ok()
    };
    let moment = age.and_then(|age| SystemTime::now().checked_sub(age)).or_else(date);
    moment.ok_or("give an age such as 90m, 12h or 2d, or a date such as 2026-01-31")
}

impl Args {
    fn admits(&self, run: &RunResult, project: Option<&Project>) -> bool {
        let is_named = self.repo.as_deref().map(|it| it.as_os_str()) == run.repo.file_name();
        project.is_none_or(|project| is_named || project.holds(&run.repo))
            && (self.status.is_empty() || self.status.contains(&run.status))
            && self.since.is_none_or(|since| run.started_at >= since)
            && self.before.is_none_or(|before| run.started_at < before)
            && if run.applied { !self.unapplied } else { !self.applied }
    }
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let sources = Sources { repo: args.repo.clone(), ..backend.invocation.sources() };
    let project = args.repo.is_some().then(|| Project::of(&sources)).transpose()?;
    let only = args.status.first().copied().filter(|_| args.status.len() == 1);
    let mut results = backend.list(only).await?;
    let has_runs = only.is_some() || !results.is_empty();
    results.retain(|run| args.admits(run, project.as_ref()));
    results.truncate(args.limit.unwrap_or(usize::MAX));
    if backend.invocation.json {
        return print::json(&results).map(|()| Exit::Done);
    } else if results.is_empty() {
        print::note(match has_runs {
            true => "No run matches.".to_owned(),
            false => format!("There are no runs yet. Try `donegate {}`.", backend.first_command()),
        });
        return Ok(Exit::Done);
    }
    let row = |[id, status, applied, started, repo, goal]: [&str; 6]| {
        format!("{id:<12}  {status:<12}  {applied:<7}  {started:<16}  {repo:<16}  {goal}")
    };
    let heading = row(["RUN", "STATUS", "APPLIED", "STARTED", "REPOSITORY", "GOAL"]);
    print::styled_line(style(heading).bold())?;
    for run in &results {
        let started = jiff::ZonedDateTime::try_from(run.started_at)
            .map(|at| at.strftime("%F %R").to_string())
            .unwrap_or_default();
        let repo = one_line(&run.repo.file_name().unwrap_or_default().to_string_lossy(), 16);
        let goal = one_line(if run.goal.is_empty() { "(check)" } else { &run.goal }, 60);
        let (status, applied) = (run.status.to_string(), if run.applied { "yes" } else { "" });
        print::line(row([&run.run_id, &status, applied, &started, &repo, &goal]))?;
    }
    Ok(Exit::Done)
}
