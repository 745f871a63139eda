use std::path::PathBuf;
use std::sync::Arc;

use donegate_core::text::one_line;
use donegate_core::verdict::{FindingKind, Progress, Verdict, count};
use donegate_runtime::driver::{Options, Update};
use donegate_runtime::runs::{ApplyRequest, Landed, NotLanded};
use indicatif::ProgressBar;
use serde_json::{Value, json};

use crate::backend::Backend;
use crate::exit::{Exit, Failure, Result};
use crate::{print, progress, render};

/// Apply verified or accepted changes to the repository
///
/// If the repository has changed since a run began, the change is merged and the result is judged
/// before anything is written. Each run is applied completely or not at all, and one that is
/// refused does not stop those after it. The git index is left alone.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// In the order to apply them: a run's id, the start of one, or `last` for this repository's newest
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<String>,
    /// The copy of the repository to apply to, whose newest run `last` then means [default: the folder that the run began in]
    #[arg(short = 'C', value_name = "DIR")]
    repo: Option<PathBuf>,
    /// Apply a change although it is neither verified nor accepted, and judge no merged tree
    #[arg(long)]
    unverified: bool,
    /// Apply a change although it destroys work that git has no copy of
    #[arg(long)]
    discard: bool,
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let (invocation, Args { runs, repo, unverified, discard }) = (&backend.invocation, args);
    let to = repo.as_ref().map(|folder| invocation.cwd.join(folder));
    let request = ApplyRequest { to, unverified, discard, by: invocation.user() };
    let ids = backend.find_to_apply(runs, repo).await?;
    let bar = progress::spinner("{spinner:.cyan} {elapsed} · {prefix:.dim} {wide_msg}")?;
    let options = showing_tests_on(bar.clone());
    progress::stop_at_ctrl_c(options.cancel.clone(), bar.clone())?;

    let (mut reports, mut failures) = (Vec::new(), Vec::new());
    for id in &ids {
        bar.set_prefix(format!("run {} ·", one_line(id, 40)));
        bar.set_message("comparing with the repository");
        let outcome = match options.cancel.is_cancelled() {
            true => Err(Failure::refused(format!("stopped before run {id}"))),
            false => backend.apply(id, &request, &options).await,
        };
        let (id, landed, failure) = match outcome {
            Ok((id, landed)) => {
                let failure = landed.refusal.as_ref().map(Failure::refused);
                (id, landed, failure)
            }
            Err(failure) => (id.clone(), Landed::default(), Some(failure)),
        };
        reports.push(report(&id, &landed, failure.as_ref()));
        match failure {
            Some(failure) => {
                bar.suspend(|| print::error(&failure.message));
                failures.push((id, failure));
            }
            None if invocation.json => {}
            None => bar.suspend(|| show(&landed, (ids.len() > 1).then_some(id.as_str())))?,
        }
    }
    bar.finish_and_clear();
    if invocation.json {
        print::json(&document(reports, &failures))?;
    } else if ids.len() > 1 {
        let all = count(ids.len(), "run");
        print::line(format_args!("{} of {all} applied.", ids.len() - failures.len()))?;
        render::section("Not applied", failures.iter().map(|(id, _)| id.clone()))?;
    }
    Ok(failures.iter().map(|it| it.1.exit).max_by_key(|it| it.code()).unwrap_or(Exit::Done))
}

fn showing_tests_on(bar: ProgressBar) -> Options {
    let watch = move |update: Update| match update {
        Update::Verifying(Progress::Began(stage)) if bar.is_hidden() => {
            print::note(format_args!("  merged tree: {stage}"));
        }
        Update::Verifying(progress) => bar.set_message(one_line(&progress.to_string(), 200)),
        _ => {}
    };
    Options { watcher: Some(Arc::new(watch)), ..Options::default() }
}

/// `run` names it, if it is one of several.
fn show(landed: &Landed, run: Option<&str>) -> Result<()> {
    let what =
        if landed.changed.is_empty() { "There was nothing to change in" } else { "Applied to" };
    let name = run.map(|id| format!("Run {id}: ")).unwrap_or_default();
    print::line(format_args!("{name}{what} {}", landed.source.display()))?;
    if let Some(verification) = &landed.verification {
        let how = match verification.verdict {
            Verdict::Pass => "passed",
            _ => "has only the items that were accepted",
        };
        let tests =
            (!verification.runners.is_empty()).then(|| format!(" ({})", verification.tests));
        let tests = tests.unwrap_or_default();
        print::line(format_args!("The repository had changed. The merged tree {how}{tests}."))?;
        let old = verification.notes.iter().filter(|it| it.kind == FindingKind::OldFailures);
        render::section("Notes", old.map(|it| it.message.clone()))?;
    }
    render::files("Changed", &landed.changed)?;
    render::files("Already so", &landed.already)?;
    run.map_or(Ok(()), |_| print::line(""))
}

fn report(id: &str, landed: &Landed, failure: Option<&Failure>) -> Value {
    let conflicts = match &landed.refusal {
        Some(NotLanded::Conflict { files, .. }) => files.as_slice(),
        _ => &[],
    };
    json!({
        "run_id": id,
        "applied": failure.is_none(),
        "changed_files": landed.changed,
        "already": landed.already,
        "conflicts": conflicts,
        "verification": landed.verification,
        "error": failure.map(|it| &it.message),
    })
}

/// The fields of a single run are at the top too.
fn document(reports: Vec<Value>, failures: &[(String, Failure)]) -> Value {
    let mut document = match reports.as_slice() {
        [only] => only.clone(),
        _ => json!({"error": failures.first().map(|it| &it.1.message)}),
    };
    document["success"] = failures.is_empty().into();
    document["runs"] = reports.into();
    document
}
