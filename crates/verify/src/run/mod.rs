//! One run of the test command, in a workspace of its own.

mod built;
mod imports;
mod probes;
mod reports;
mod setup;
mod side_by_side;
mod tally;
mod user_reports;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use donegate_core::settings::CommandLine;
use donegate_core::text::{clip, one_line, readable};
use donegate_core::verdict::{Ending, Evidence, Progress, Stage};
use donegate_ecosystems::Overlay;
use donegate_sandbox::{self as sandbox, Captured, Command, HostView, Output};
use donegate_workspace::{Base, ChangeSet, ServiceFailure, Workspace, command_of};
use futures::FutureExt;

use crate::error::Result;
pub(super) use crate::plan::{Ahead, ControlState, Controls, Guess, Plan, TestRun};
use crate::tree::Tree;
use crate::{Listener, Verifier};
use reports::RunReports;
pub(super) use side_by_side::{Busy, fails_alike};
use tally::Tally;

/// How much of each output stream an event holds.
const OUTPUT_BYTES: usize = 8000;

impl Plan<'_> {
    /// Hidden tests report no progress, since it would show what they print.
    fn is_quiet(&self) -> bool {
        self.stage == Stage::Hidden || self.is_guess
    }

    fn listener<'l>(&self, listener: Listener<'l>) -> Listener<'l> {
        if self.is_quiet() { &|_| {} } else { listener }
    }
}

impl TestRun {
    fn new(output: &Output, reports: RunReports) -> Self {
        let RunReports { invocations, faults, adapters, mut raw, .. } = reports;
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| readable(&it.bytes()));
        let mut run = Self {
            evidence: Evidence { ending: ending(&output.ending), invocations, faults },
            stdout: clip(&stdout, OUTPUT_BYTES),
            stderr: clip(&stderr, OUTPUT_BYTES),
            adapters,
            controls: BTreeMap::new(),
            touched: BTreeSet::new(),
            set_up_failed: false,
            failed_service: None,
            failures_are_quick: false,
            took: Duration::ZERO,
            marks: BTreeSet::new(),
            raw: BTreeMap::new(),
        };
        raw.extend([("stdout.txt".into(), stdout.into()), ("stderr.txt".into(), stderr.into())]);
        run.raw = raw;
        run
    }

    fn without_service(ServiceFailure { name, why, output }: ServiceFailure) -> Self {
        let (stdout, mut stderr) = (Captured::new(0), Captured::new(OUTPUT_BYTES as u64));
        stderr.push(output.as_bytes());
        let output = Output { ending: sandbox::Ending::Exited(1), stdout, stderr };
        let mut run = Self::new(&output, RunReports::default());
        run.evidence.ending =
            Ending::Stopped(format!("did not run, since the service {name} {why}"));
        Self { failed_service: Some(name), ..run }
    }

    /// Whether the result may be cached. A load error often only means that a download is missing.
    pub(super) fn is_cacheable(&self) -> bool {
        let evidence = &self.evidence;
        let by_status = evidence.invocations.is_empty() && evidence.faults.is_empty();
        evidence.is_whole() || (by_status && evidence.exit_code().is_some())
    }

    pub(super) fn output(&self) -> String {
        [self.stdout.trim_end(), self.stderr.trim_end()].join("\n").trim().into()
    }
}

impl Verifier {
    pub(super) async fn run(
        &self,
        base: &Base,
        plan: &Plan<'_>,
        listener: Listener<'_>,
    ) -> Result<TestRun> {
        let (base, written) =
            match self.set_up_again(base, plan.patch, plan.listener(listener)).await? {
                Ok(prepared) => prepared,
                Err(failure) => {
                    return Ok(TestRun {
                        set_up_failed: true,
                        ..TestRun::new(&failure, RunReports::default())
                    });
                }
            };
        let workspace = self.clean_room(&base, plan.patch).await?;
        let mut run = self.run_in(&workspace, &base, plan, listener).await?;
        let watched = plan.watched.iter().map(|path| path.to_string_lossy().into_owned());
        run.touched.extend(watched.filter(|path| written.contains(path)));
        Ok(run)
    }

    pub(super) async fn run_in(
        &self,
        workspace: &Workspace,
        base: &Base,
        plan: &Plan<'_>,
        listener: Listener<'_>,
    ) -> Result<TestRun> {
        let (sandbox, start) = (workspace.sandbox(), Instant::now());

        for (path, content) in &plan.controls.files {
            sandbox.write(path, content).await?;
        }
        let before = stamps(&sandbox.host_view(), &plan.watched);

        listener(Progress::Began(plan.stage.clone()));
        user_reports::clear(sandbox, &self.settings.reports).await?;
        let env = probes::install(workspace, plan).await?;
        if let Some(failure) = workspace.start_services().await? {
            return Ok(TestRun::without_service(failure));
        }
        let command = self.settings.after_build(&self.command);
        let tree = Tree::new(base, plan.patch);
        let is_marked = matches!(plan.stage, Stage::Marked | Stage::NewTestsAlone);
        if is_marked {
            probes::aim_marks(sandbox, plan.patch, &tree).await?;
        }
        let ran = Overlay { under: &tree, over: &plan.controls.files };
        let suite_size = self.suite_size.load(Ordering::Relaxed);
        let tally = Tally::new(plan, suite_size, plan.listener(listener));
        let hear = |progress: Progress| tally.hear(progress);
        let output = tokio::select! {
            output = self.execute(workspace, &command, env, &hear) => output?,
            never = tally.count(workspace, &ran).boxed() => match never {},
        };

        let mut reports = RunReports::take(workspace, &ran).await?;
        user_reports::read(workspace, &self.settings.reports, &output.stdout, &mut reports).await?;
        let mut run = TestRun::new(&output, reports);
        run.controls = plan.controls.take_from(&mut run.evidence);
        run.took = start.elapsed();
        if is_marked {
            run.marks = probes::marks(sandbox).await?;
        }

        let after = stamps(&sandbox.host_view(), &plan.watched);
        let written =
            plan.watched.iter().zip(before.iter().zip(&after)).filter(|(_, (a, b))| a != b);
        run.touched = written.map(|(path, _)| path.to_string_lossy().into_owned()).collect();
        let support = run.evidence.invocations.iter().flat_map(|it| &it.support);
        let inherited =
            |path: &Path| path.is_absolute() || base.ignored().any(|it| path.starts_with(it));
        let appeared = support.filter(|path| !tree.has(path.as_ref()) && !inherited(path.as_ref()));
        run.touched.extend(appeared.cloned());
        tree.close()?;
        Ok(run)
    }

    /// A service that fails here has failed the tests too, and they say so.
    pub(super) async fn run_check(
        &self,
        base: &Base,
        patch: &ChangeSet,
        command: &CommandLine,
        listener: Listener<'_>,
    ) -> Result<Output> {
        let workspace = self.clean_room(base, patch).await?;
        workspace.start_services().await?;
        self.execute(&workspace, &self.settings.after_build(command), BTreeMap::new(), listener)
            .await
    }

    /// Runs a command to its end, and then kills the processes that it left running.
    pub(super) async fn execute(
        &self,
        workspace: &Workspace,
        line: &CommandLine,
        env: BTreeMap<String, String>,
        listener: Listener<'_>,
    ) -> Result<Output> {
        let command = command_of(line);
        let job = workspace
            .sandbox()
            .spawn(Command { env, ..command.timeout(self.settings.timeout) })
            .await?;
        let [mut stdout, mut stderr] = [(); 2].map(|()| Captured::new(self.output_limit));
        let [mut clean_out, mut clean_err] = [(); 2].map(|()| workspace.secrets().redactor());
        let mut line = String::new();
        loop {
            let ending = job.wait(Duration::from_millis(250)).await;
            if ending.is_some() {
                workspace.end_processes().await?;
            }
            let (out, err) = job.take_output();
            let out = clean_out.take(&out.bytes(), ending.is_some());
            let err = clean_err.take(&err.bytes(), ending.is_some());
            stdout.push(&out);
            stderr.push(&err);
            if let Some(ending) = ending {
                return Ok(Output { ending, stdout, stderr });
            }
            let new = if out.is_empty() { err } else { out };
            line += &readable(&new[new.len().saturating_sub(2000)..]);
            line.drain(..line.trim_end().rfind('\n').unwrap_or(0));
            line.drain(..line.floor_char_boundary(line.len().saturating_sub(2000)));
            if !new.is_empty() && !line.trim().is_empty() {
                listener(Progress::Printed(one_line(&line, 120)));
            }
        }
    }
}

/// No process can set a file's ctime, so this shows a write that was undone too.
fn stamps(tree: &HostView, paths: &[PathBuf]) -> Vec<Option<(i64, i64, u64)>> {
    let stamp = |path: &PathBuf| {
        let file = tree.open(path).and_then(|file| file.metadata()).ok()?;
        Some((file.ctime(), file.ctime_nsec(), file.size()))
    };
    paths.iter().map(stamp).collect()
}

fn ending(ending: &sandbox::Ending) -> Ending {
    match ending {
        sandbox::Ending::Exited(code) => Ending::Exited(*code),
        sandbox::Ending::TimedOut => Ending::TimedOut,
        other => Ending::Stopped(in_words(other)),
    }
}

/// How a command ended, as the rest of a sentence that starts with its name.
pub(super) fn in_words(ending: &sandbox::Ending) -> String {
    match ending {
        sandbox::Ending::Exited(code) => format!("exited with {code}"),
        sandbox::Ending::Signalled(signal) => format!("was killed by signal {signal}"),
        sandbox::Ending::TimedOut => "did not finish within `verify.timeout`".into(),
        sandbox::Ending::OutOfMemory => "used more than `sandbox.memory`".into(),
        sandbox::Ending::DiskFull => "wrote more than `sandbox.disk`".into(),
        sandbox::Ending::TooManyProcesses => "started more than `sandbox.processes`".into(),
        sandbox::Ending::NotStarted(why) => format!("could not be started: {why}"),
    }
}

/// Both streams of a command, as a terminal would show them.
pub(super) fn printed(output: &Output) -> String {
    readable(&[output.stdout.bytes(), output.stderr.bytes()].concat())
}
