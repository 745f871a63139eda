mod repairs;
mod trials;

use std::path::Path;

use console::style;
use donegate_core::text::inert;
use donegate_sandbox::{Host, Sandbox, View};
use serde::Serialize;

use self::repairs::Machine;
use self::trials::{Check, Site};
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::print;

/// Prove each property of the sandbox by trying it, and say how to repair what is missing
///
/// The exit status is 4 if any does not hold.
#[derive(clap::Args)]
pub(crate) struct Args {}

#[derive(Default, Serialize)]
struct Report {
    success: bool,
    checks: Vec<Check>,
    /// What is slower or thinner on this machine, and still safe.
    notes: Vec<&'static str>,
    repairs: Vec<String>,
    toolchains: Vec<String>,
    caches: Vec<String>,
}

pub(crate) async fn execute(_: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    // In the state folder, since runs depend on what its file system can do.
    let site = Site::new(&invocation.home, &invocation.env).map_err(|error| {
        Failure::could_not_run(format!(
            "cannot write to {}: {error}. Set DONEGATE_HOME to a folder that you can write to",
            invocation.home.display()
        ))
    })?;
    let report = examine(&site, &Host::discover(&invocation.env, &invocation.cwd)).await;
    if invocation.json {
        print::json(&report)?;
    } else {
        describe(&report)?;
    }
    Ok(if report.success { Exit::Done } else { Exit::CouldNotRun })
}

async fn examine(site: &Site, host: &Host) -> Report {
    let names = |paths: Vec<&Path>| paths.iter().map(|path| path.display().to_string()).collect();
    let mut report = Report {
        toolchains: names(host.toolchains()),
        caches: names(host.caches()),
        ..Report::default()
    };
    let started = site.start().await;
    report.checks.push(Check::new("start", "A sandbox starts", started.as_ref().map(drop)));
    match started {
        Ok(sandbox) => {
            report.notes = notes(&sandbox);
            report.checks.extend(site.try_all(sandbox).await);
        }
        Err(_) => report.repairs = Machine::this_one().repairs(),
    }
    report.success = report.checks.iter().all(|check| check.holds);
    if !report.success && report.repairs.is_empty() {
        report.repairs.push(repairs::OTHERWISE.into());
    }
    report
}

fn notes(sandbox: &Sandbox) -> Vec<&'static str> {
    let copies = matches!(sandbox.view(), View::Copy { .. }).then_some(
        "Workspaces are full copies here, which is slower and as safe. For overlays, put \
         DONEGATE_HOME on ext4, XFS or Btrfs: in a container, on a volume.",
    );
    let landlock = (!sandbox.has_landlock())
        .then_some("This kernel has no Landlock, so the mounts alone guard the files.");
    copies.into_iter().chain(landlock).collect()
}

fn describe(report: &Report) -> Result<(), Failure> {
    for Check { holds, property, cause, .. } in &report.checks {
        let mark = if *holds { style("ok    ").green() } else { style("FAILED").red().bold() };
        let cause = cause.as_ref().map(|cause| format!(": {}", inert(cause))).unwrap_or_default();
        print::styled_line(format_args!("{mark} {property}{cause}"))?;
    }
    let lists = [
        ("Toolchains, read-only, besides the system's:", &report.toolchains),
        ("Package caches, under a private layer:", &report.caches),
    ];
    for (title, paths) in lists.iter().filter(|(_, paths)| report.success && !paths.is_empty()) {
        print::line(format_args!("\n{title}\n  {}", paths.join("\n  ")))?;
    }
    let mut advice = report.notes.iter().copied().chain(report.repairs.iter().map(String::as_str));
    advice.try_for_each(|text| print::line(format_args!("\n{text}")))
}
