use std::hash::{BuildHasher, RandomState};

use donegate_core::verdict::{Baseline, Progress};
use donegate_runtime::settings::{self, Initialised, Sources};
use donegate_verify::Verifier;
use donegate_workspace::WorkspaceStore;
use serde::Serialize;

use super::exec::{INTERRUPTED, report_refusals};
use crate::arguments::RepoArgs;
use crate::exit::{Exit, Failure, Result};
use crate::invocation::Invocation;
use crate::print;

const MAX_LISTED: usize = 5;

/// Work out how to set up, build and test the project, write donegate.toml, and try it
///
/// The trial runs in a sandbox, and changes nothing in the repository. If it fails, the file stays
/// for you to correct, and the exit status is still 0.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    repo: RepoArgs,
    /// The test command to write, instead of the one that is found
    #[arg(long, value_name = "CMD", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    verify: Option<String>,
    /// Only write the file
    #[arg(long)]
    no_trial: bool,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    written: Initialised,
    /// How the tests did in the trial.
    baseline: Option<Baseline>,
    /// Why they could not run.
    trial_error: Option<String>,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
    let sources = args.repo.sources(invocation);
    let written = settings::init(&sources, args.verify.as_deref())?;
    if !invocation.json {
        describe_file(&written)?;
    }
    let mut report = Report { written, baseline: None, trial_error: None };
    if report.written.test.is_some() && !args.no_trial {
        match trial(&sources, invocation).await {
            Ok(baseline) => report.baseline = Some(baseline),
            Err(failure) if failure.exit == Exit::Passed(INTERRUPTED) => return Err(failure),
            Err(failure) => report.trial_error = Some(failure.message),
        }
    }
    if invocation.json { print::json(&report) } else { describe_trial(&report) }?;
    Ok(Exit::Done)
}

async fn trial(sources: &Sources, invocation: &Invocation) -> Result<Baseline> {
    let workspaces = invocation.workspaces()?;
    let owner = format!("init-{:016x}", RandomState::new().hash_one(()));
    let outcome = tokio::select! {
        outcome = baseline(&workspaces, &owner, sources) => outcome,
        Ok(()) = tokio::signal::ctrl_c() => {
            Err(Failure { exit: Exit::Passed(INTERRUPTED), message: "the trial was interrupted".into() })
        }
    };
    if let Err(error) = workspaces.release(&owner) {
        print::note(error);
    }
    outcome
}

async fn baseline(workspaces: &WorkspaceStore, owner: &str, sources: &Sources) -> Result<Baseline> {
    let settings = settings::load(sources)?;
    settings::require_folders(&settings, &sources.env)?;
    let base = workspaces.capture_for(owner, &settings).map_err(Failure::could_not_run)?;
    let factory = workspaces.factory(owner, &settings, &sources.env, Verifier::masked(&settings));
    let factory = factory.map_err(Failure::could_not_run)?.witnessed_by(report_refusals());
    let verifier = Verifier::new(workspaces, factory, &settings, &sources.home);
    let verifier = verifier.map_err(Failure::could_not_run)?;
    let show = |progress: Progress| {
        if let Progress::Began(stage) = progress {
            print::note(format_args!("In a sandbox: {stage}"));
        }
    };
    match verifier.baseline(&base, &show).await {
        Ok((prepared, mut baseline)) => {
            // A test may skip itself for want of a file.
            if baseline.exit_code != Some(0) || baseline.tests.skipped > 0 {
                baseline.warnings.extend(prepared.advice_on_left_out(&baseline.briefing()));
            }
            Ok(baseline)
        }
        Err(error) => {
            let mut lines = vec![error.to_string()];
            lines.extend(base.advice_on_left_out(&lines[0]));
            Err(Failure::could_not_run(lines.join("\n")))
        }
    }
}

fn describe_file(Initialised { file, test, services }: &Initialised) -> Result<()> {
    print::line(format_args!("Wrote {}, and trusted it.", file.display()))?;
    for offer in services {
        let (preset, evidence) = (offer.service.preset, &offer.service.evidence);
        let off = offer.left_off.map(|why| format!(", left off since {why}")).unwrap_or_default();
        print::line(format_args!("Service: {preset} (from {evidence}){off}"))?;
    }
    let Some(test) = test else {
        return print::line("Found no test command. Set `command` under [verify] in that file.");
    };
    let hosts = Some(test.setup_network.join(", ")).filter(|it| !it.is_empty());
    let parts = [("Set-up", &test.setup), ("It may reach", &hosts), ("Build", &test.build)];
    for (title, value) in parts {
        if let Some(value) = value {
            print::line(format_args!("{title}: {value}"))?;
        }
    }
    print::line(format_args!("Test command: {} (from {})", test.command, test.evidence))
}

fn describe_trial(report: &Report) -> Result<()> {
    if let Some(error) = &report.trial_error {
        print::line(format_args!("The tests cannot run in the sandbox yet: {error}"))?;
        return print::line("Next: correct that, and run `donegate trust` if you edit the file");
    }
    if let Some(baseline) = &report.baseline {
        print::line(format_args!("In the sandbox: {}", baseline.summary()))?;
        let failures = baseline.targets.lines(MAX_LISTED);
        for line in failures.iter().map(String::as_str).chain(baseline.output.lines()) {
            print::line(format_args!("  {line}"))?;
        }
        baseline.warnings.iter().try_for_each(print::line)?;
    }
    match report.written.test {
        Some(_) => print::line(r#"Next: donegate run "GOAL" --model NAME"#),
        None => Ok(()),
    }
}
