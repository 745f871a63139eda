use console::style;
use donegate_core::text::one_line;

use crate::backend::Backend;
use crate::exit::{Exit, Result};
use crate::print;

/// List the runs, newest first
#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) async fn execute(_: Args, backend: &Backend) -> Result<Exit> {
    let results = backend.list(None).await?;
    if backend.invocation.json {
        return print::json(&results).map(|()| Exit::Done);
    } else if results.is_empty() {
        let first = backend.first_command();
        print::note(format_args!("There are no runs yet. Try `donegate {first}`."));
        return Ok(Exit::Done);
    }
    let row = |id: &str, status: &str, started: &str, repo: &str, goal: &str| {
        format!("{id:<12}  {status:<12}  {started:<16}  {repo:<16}  {goal}")
    };
    print::styled_line(style(row("RUN", "STATUS", "STARTED", "REPOSITORY", "GOAL")).bold())?;
    for run in &results {
        let started = jiff::ZonedDateTime::try_from(run.started_at)
            .map(|at| at.strftime("%F %R").to_string());
        let repo = one_line(&run.repo.file_name().unwrap_or_default().to_string_lossy(), 16);
        let goal = one_line(if run.goal.is_empty() { "(check)" } else { &run.goal }, 60);
        let status = run.status.to_string();
        print::line(row(&run.run_id, &status, &started.unwrap_or_default(), &repo, &goal))?;
    }
    Ok(Exit::Done)
}
