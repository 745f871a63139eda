mod checks;
mod repairs;
mod scripts;

use std::path::Path;

use console::style;
use donegate_core::settings::{Isolation, LeastLevel, Level, SandboxSettings};
use donegate_core::text::inert;
use donegate_host::isolation;
use donegate_runtime::settings;
use donegate_sandbox::{Sandbox, View};
use serde::Serialize;

use self::checks::{Check, Fixture};
use self::repairs::Machine;
use crate::arguments::SettingsArgs;
use crate::exit::{Exit, Failure, Result};
use crate::invocation::Invocation;
use crate::print;

/// Test each property of the sandbox, and say how to repair what is missing
///
/// It tests the isolation level in your settings. The exit status is 4 if a check fails.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    settings: SettingsArgs,
}

#[derive(Default, Serialize)]
struct Report {
    success: bool,
    isolation: Isolation,
    checks: Vec<Check>,
    /// What is slower or less isolated on this machine or at this level.
    notes: Vec<&'static str>,
    repairs: Vec<String>,
    toolchains: Vec<String>,
    caches: Vec<String>,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
    // The fixture is in the state folder, since runs depend on what that file system supports.
    let fixture = Fixture::new(&invocation.home, &invocation.env).map_err(|error| {
        Failure::could_not_run(format!(
            "cannot write to {}: {error}. Set DONEGATE_HOME to a folder that you can write to",
            invocation.home.display()
        ))
    })?;
    let mut sources = args.settings.sources(invocation, [])?;
    if sources.repo.is_none() && settings::locate(&sources).is_err() {
        // `doctor` must also work outside any project.
        sources.repo = Some(fixture.project());
    }
    let report = examine(&fixture, &settings::load(&sources)?.sandbox, invocation).await;
    if invocation.json {
        print::json(&report)?;
    } else {
        describe(&report)?;
    }
    Ok(if report.success { Exit::Done } else { Exit::CouldNotRun })
}

async fn examine(fixture: &Fixture, chosen: &SandboxSettings, invocation: &Invocation) -> Report {
    // No program may come from the project, so a folder such as `/` must not be taken for one.
    let holds_the_system = Path::new("/usr/bin").starts_with(&invocation.cwd);
    let source = if holds_the_system { fixture.project() } else { invocation.cwd.clone() };
    let host = match isolation::host(chosen, &invocation.env, &source) {
        Ok(host) => host,
        Err(error) => {
            let (name, property) = match chosen.isolation {
                Level::Microvm => ("parts", "The parts of a microVM are installed"),
                _ => ("image", "The engine has the image"),
            };
            let checks = vec![Check::new(name, property, Err(error))];
            return Report { isolation: chosen.isolation(None), checks, ..Report::default() };
        }
    };
    let names = |paths: Vec<&Path>| paths.iter().map(|path| path.display().to_string()).collect();
    let mut report = Report {
        isolation: chosen.isolation(host.image_id().map(Into::into)),
        toolchains: names(host.toolchains()),
        caches: names(host.caches()),
        ..Report::default()
    };
    let started = fixture.start(chosen).await;
    report.checks.push(Check::new("start", "A sandbox starts", started.as_ref().map(drop)));
    match started {
        Ok(sandbox) => {
            report.notes = notes(&sandbox, chosen);
            report.checks.extend(fixture.try_all(sandbox).await);
        }
        Err(_) if chosen.isolation == Level::Native => {
            report.repairs = Machine::current().repairs()
        }
        Err(_) if chosen.isolation == Level::Microvm => {
            report.repairs = Machine::current().repairs();
            report.repairs.push(repairs::general_advice(chosen.isolation).into());
        }
        Err(_) => {}
    }
    let may_need_a_microvm = chosen.require.iter().any(|it| it.level == LeastLevel::Microvm);
    if may_need_a_microvm && chosen.isolation != Level::Microvm {
        report.notes.push(MICROVM_UNTRIED);
    }
    report.success = report.checks.iter().all(|check| check.holds);
    if !report.success && report.repairs.is_empty() {
        report.repairs.push(repairs::general_advice(chosen.isolation).into());
    }
    report
}

const WEAKER_UNDER_LANDLOCK: &str = "\
Landlock alone stops less than the other levels. Commands can see the host's processes and which \
files exist, and can change the modes and times of your files. They have no sockets, terminals or \
/dev/shm, and the workspace is not at the repository's path.";

const MICROVM_UNTRIED: &str = "\
`sandbox.require` sends some runs to a microVM, which was not tried. Try it with \
`donegate doctor --set sandbox.isolation=microvm`.";

const EMULATED: &str = "\
The processor is emulated, so commands are many times slower, and time limits may need raising. \
QEMU makes no promise that emulation holds a hostile guest. The native sandbox around it remains.";

fn notes(sandbox: &Sandbox, chosen: &SandboxSettings) -> Vec<&'static str> {
    match chosen.isolation {
        Level::Native => {}
        Level::Microvm => {
            let emulated = chosen.emulate.then_some(EMULATED);
            return ["In a microVM, workspaces are full copies."]
                .into_iter()
                .chain(emulated)
                .collect();
        }
        Level::Landlock => return vec![WEAKER_UNDER_LANDLOCK],
        Level::Podman | Level::Docker => {
            return vec!["In a container, workspaces are full copies."];
        }
    }
    let copies = matches!(sandbox.view(), View::Copy { .. }).then_some(
        "Workspaces are full copies here, which is slower and as safe. For overlays, put \
         DONEGATE_HOME on ext4, XFS or Btrfs: in a container, on a volume.",
    );
    let landlock = (!sandbox.has_landlock())
        .then_some("This kernel has no Landlock, so the mounts alone guard the files.");
    copies.into_iter().chain(landlock).collect()
}

fn describe(report: &Report) -> Result<()> {
    if report.isolation.level != Level::Native {
        print::line(format_args!("Trying {}\n", report.isolation))?;
    }
    for Check { holds, property, cause, .. } in &report.checks {
        let mark = if *holds { style("ok    ").green() } else { style("FAILED").red().bold() };
        let cause = cause.as_ref().map(|cause| format!(": {}", inert(cause))).unwrap_or_default();
        print::styled_line(format_args!("{mark} {property}{cause}"))?;
    }
    let caches = match report.isolation.level {
        Level::Landlock => "Package caches, read-only:",
        _ => "Package caches, under a private layer:",
    };
    let lists = [
        ("Toolchains, read-only, besides the system's:", &report.toolchains),
        (caches, &report.caches),
    ];
    for (title, paths) in lists.iter().filter(|(_, paths)| report.success && !paths.is_empty()) {
        print::line(format_args!("\n{title}\n  {}", paths.join("\n  ")))?;
    }
    let mut advice = report.notes.iter().copied().chain(report.repairs.iter().map(String::as_str));
    advice.try_for_each(|text| print::line(format_args!("\n{text}")))
}
