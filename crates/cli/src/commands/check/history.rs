//! What the gate would have said of a repository's last commits.

use console::style;
use donegate_core::run::{RunResult, Status};
use donegate_core::text::one_line;
use donegate_runtime::driver::Options;
use donegate_runtime::runs::{RunError, Subject};
use donegate_runtime::settings::Sources;
use donegate_workspace::Commit;
use serde_json::{Value, json};

use crate::exit::{Exit, Failure, Result};
use crate::invocation::Invocation;
use crate::{print, progress};

const STATUSES: [Status; 4] =
    [Status::Verified, Status::NeedsReview, Status::Failed, Status::Error];

pub(super) async fn judge(sources: Sources, most: u32, invocation: &Invocation) -> Result<Exit> {
    let runs = invocation.runs().await?;
    let commits = runs.last_commits(&sources, most).await?;
    if commits.is_empty() {
        return Err(Failure::wrong_call(
            "no commit here has a parent to be compared with. In a shallow clone, fetch more history",
        ));
    }
    let (options, bar) =
        (Options::default(), progress::spinner("{spinner:.cyan} {elapsed} · {wide_msg}")?);
    progress::stop_at_ctrl_c(options.cancel.clone(), bar.clone())?;
    let show = |line: String| {
        bar.suspend(|| {
            if invocation.json {
                print::note(line);
                Ok(())
            } else {
                print::line(line)
            }
        })
    };
    show(row("COMMIT", "VERDICT", "RUN", "SUBJECT", "WHY"))?;
    let mut judged = Vec::new();
    for (number, commit) in (1..).zip(&commits) {
        bar.set_message(format!("commit {number} of {}", commits.len()));
        let result =
            runs.check(sources.clone(), Subject::Commit(commit.clone()), options.clone()).await;
        if options.cancel.is_cancelled() {
            break;
        }
        let (line, entry) = match result {
            Ok(result) => (
                row(
                    &commit.id[..10],
                    &result.status.to_string(),
                    &result.run_id,
                    commit.subject(),
                    &why(&result),
                ),
                json!(result),
            ),
            Err(error)
                if error.is_outage()
                    || matches!(error, RunError::Settings(_) | RunError::Model(_)) =>
            {
                return Err(error.into());
            }
            // One commit that is too large, say, must not hide the others.
            Err(error) => {
                let entry = json!({"status": Status::Error, "success": false, "stop_message": error.to_string()});
                (row(&commit.id[..10], "error", "", commit.subject(), &error.to_string()), entry)
            }
        };
        show(line)?;
        judged.push(labelled(entry, commit));
    }
    bar.finish_and_clear();
    let counts = STATUSES
        .map(|status| (status, judged.iter().filter(|it| it["status"] == json!(status)).count()));
    if invocation.json {
        let counts = serde_json::Map::from_iter(
            counts.map(|(status, count)| (status.to_string(), count.into())),
        );
        print::json(&json!({"commits": judged, "counts": counts}))?;
    } else {
        let counts = counts.map(|(status, count)| format!("{count} {status}")).join(", ");
        print::styled_line(format_args!(
            "\n{}",
            style(format!("Of {}: {counts}", judged.len())).bold()
        ))?;
        print::line("`donegate show RUN` has the evidence of each.")?;
    }
    Ok(match counts[3].1 == judged.len() {
        _ if options.cancel.is_cancelled() => Exit::NoPass,
        true => Exit::CouldNotRun,
        false => Exit::Done,
    })
}

fn labelled(mut result: Value, commit: &Commit) -> Value {
    (result["commit"], result["subject"]) = (commit.id.as_str().into(), commit.subject().into());
    result
}

fn row(commit: &str, status: &str, run: &str, subject: &str, why: &str) -> String {
    format!(
        "{commit:<10}  {status:<12}  {run:<12}  {:<40}  {}",
        one_line(subject, 40),
        one_line(why, 70)
    )
}

fn why(result: &RunResult) -> String {
    let verdict = result.final_verification.as_ref();
    let finding = verdict.and_then(|it| it.findings.first()).map(|it| it.headline().to_owned());
    let proof = || verdict?.proof.map(|proof| proof.to_string());
    finding.or_else(proof).or_else(|| result.stop_message.clone()).unwrap_or_default()
}
