//! One run of the test command, in a room of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use donegate_core::settings::CommandLine;
use donegate_core::text::{clip, one_line, readable};
use donegate_core::verdict::{Ending, Evidence, Progress, Stage};
use donegate_sandbox::{self as sandbox, Captured, Command, HostView, Output};
use donegate_workspace::{Base, ChangeSet, Workspace};
use serde::{Deserialize, Serialize};

use super::controls::{Planted, State};
use super::error::Result;
use super::readings::Readings;
use super::view::{Amended, View};
use super::{Listener, Verifier, instruments, named};

/// How much of each output stream an event holds.
const OUTPUT_BYTES: usize = 8000;

pub(super) struct Plan<'a> {
    pub(super) tree: &'a ChangeSet,
    pub(super) stage: Stage,
    pub(super) controls: Planted,
    /// Files that the run must leave alone.
    pub(super) watched: Vec<PathBuf>,
    pub(super) filter: &'a [String],
}

impl<'a> Plan<'a> {
    /// With more tests than this to run, the whole suite runs.
    pub(super) const MOST_FILTERED: usize = 50;

    pub(super) fn new(tree: &'a ChangeSet, stage: Stage) -> Self {
        Self { tree, stage, controls: Planted::default(), watched: Vec::new(), filter: &[] }
    }

    /// Who may hear what the run prints.
    fn listener<'l>(&self, listener: Listener<'l>) -> Listener<'l> {
        if self.stage == Stage::Hidden { &|_| {} } else { listener }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Trial {
    /// Without the planted controls.
    pub(super) evidence: Evidence,
    pub(super) stdout: String,
    pub(super) stderr: String,
    /// The adapters that saw their runner start.
    pub(super) adapters: BTreeSet<String>,
    /// By the file that each was planted in.
    pub(super) controls: BTreeMap<String, State>,
    /// The watched files that were written to, and runner settings that appeared from nowhere.
    pub(super) touched: BTreeSet<String>,
    /// The output is the set-up command's, and no test ran.
    pub(super) set_up_failed: bool,
    /// The reports and the output in full.
    #[serde(skip)]
    pub(super) raw: BTreeMap<String, Vec<u8>>,
}

impl Trial {
    fn new(output: &Output, readings: Readings) -> Self {
        let Readings { invocations, faults, adapters, mut raw, .. } = readings;
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| readable(&it.bytes()));
        let mut trial = Self {
            evidence: Evidence { ending: ending(&output.ending), invocations, faults },
            stdout: clip(&stdout, OUTPUT_BYTES),
            stderr: clip(&stderr, OUTPUT_BYTES),
            adapters,
            controls: BTreeMap::new(),
            touched: BTreeSet::new(),
            set_up_failed: false,
            raw: BTreeMap::new(),
        };
        raw.extend([("stdout.txt".into(), stdout.into()), ("stderr.txt".into(), stderr.into())]);
        trial.raw = raw;
        trial
    }

    /// Whether a later run may rely on it. What does not load often waits for a download.
    pub(super) fn is_lasting(&self) -> bool {
        let evidence = &self.evidence;
        let by_status = evidence.invocations.is_empty() && evidence.faults.is_empty();
        evidence.is_whole() || (by_status && evidence.exit_code().is_some())
    }

    pub(super) fn output(&self) -> String {
        [self.stdout.trim_end(), self.stderr.trim_end()].join("\n").trim().into()
    }
}

impl Verifier {
    pub(super) async fn trial(
        &self,
        base: &Base,
        plan: &Plan<'_>,
        listener: Listener<'_>,
    ) -> Result<Trial> {
        let (base, written) =
            match self.set_up_again(base, plan.tree, plan.listener(listener)).await? {
                Ok(prepared) => prepared,
                Err(failure) => {
                    return Ok(Trial {
                        set_up_failed: true,
                        ..Trial::new(&failure, Readings::default())
                    });
                }
            };
        let workspace = self.factory.clean(&base, plan.tree).await?;
        let mut trial = self.trial_in(&workspace, &base, plan, listener).await?;
        let watched = plan.watched.iter().map(|path| path.to_string_lossy().into_owned());
        trial.touched.extend(watched.filter(|path| written.contains(path)));
        Ok(trial)
    }

    pub(super) async fn trial_in(
        &self,
        workspace: &Workspace,
        base: &Base,
        plan: &Plan<'_>,
        listener: Listener<'_>,
    ) -> Result<Trial> {
        let sandbox = workspace.sandbox();

        for (path, content) in &plan.controls.files {
            sandbox.write(path, content).await?;
        }
        let before = stamps(&sandbox.host_view(), &plan.watched);

        listener(Progress::Began(plan.stage.clone()));
        named::clear(sandbox, &self.settings.reports).await?;
        let env = instruments::install(workspace, plan).await?;
        let output = self.execute(workspace, &self.command, env, plan.listener(listener)).await?;

        let view = View::new(base, plan.tree);
        let ran = Amended { under: &view, over: &plan.controls.files };
        let mut readings = Readings::take(workspace, &ran).await?;
        named::read(workspace, &self.settings.reports, &output.stdout, &mut readings).await?;
        let mut trial = Trial::new(&output, readings);
        trial.controls = plan.controls.take_from(&mut trial.evidence);

        let after = stamps(&sandbox.host_view(), &plan.watched);
        let written =
            plan.watched.iter().zip(before.iter().zip(&after)).filter(|(_, (a, b))| a != b);
        trial.touched = written.map(|(path, _)| path.to_string_lossy().into_owned()).collect();
        let support = trial.evidence.invocations.iter().flat_map(|it| &it.support);
        let inherited =
            |path: &Path| path.is_absolute() || base.ignored().any(|it| path.starts_with(it));
        let appeared = support.filter(|path| !view.has(path.as_ref()) && !inherited(path.as_ref()));
        trial.touched.extend(appeared.cloned());
        view.close()?;
        Ok(trial)
    }

    /// Runs a command to its end, and then ends all that it left running.
    pub(super) async fn execute(
        &self,
        workspace: &Workspace,
        line: &CommandLine,
        env: BTreeMap<String, String>,
        listener: Listener<'_>,
    ) -> Result<Output> {
        let command = match line {
            CommandLine::Shell(script) => Command::shell(script),
            CommandLine::Argv(words) => Command::argv(words.clone()),
        };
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
                workspace.sandbox().end_processes().await?;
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

/// No process can set a file's time of change, so this shows a write that was undone too.
fn stamps(view: &HostView, paths: &[PathBuf]) -> Vec<Option<(i64, i64, u64)>> {
    let stamp = |path: &PathBuf| {
        let file = view.open(path).and_then(|file| file.metadata()).ok()?;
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

/// How a command ended, to follow its name.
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
