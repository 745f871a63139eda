//! Tasks from Harbor's folders.
//!
//! Such a task expects an image of its own, and folders at the root. Here no image is built, and
//! its paths are rewritten. Whether it still works is for its own solution to show.

mod dockerfile;
mod folder;
mod workspace;

use std::path::{Path, PathBuf};

use donegate_core::settings::{Settings, VerifySettings};
use donegate_core::text::{clip, readable};
use donegate_core::verdict::some_of;
use donegate_runtime::runs::RunError;
use donegate_sandbox::Command;
use donegate_workspace::ChangeSet;
use serde_json::Value;

use super::draft::{Draft, put};
use super::validator::TaskValidator;
use super::{Destination, NewTask, Reason, TaskError, TaskProgress, TaskResult, TaskSummary};
use crate::{Control, ControlError, Result};
use dockerfile::{Dockerfile, absolute};
use folder::{Folder, moved};

const MANIFEST: &str = "task.toml";
const SOLVE: &str = "solution/solve.sh";
/// Only the hidden tests bring the script, so the agent's own runs of this do nothing.
const COMMAND: &str = "if [ -f .harbor/run.sh ]; then sh .harbor/run.sh; fi";
/// Where `run.sh` puts what Harbor has at the root.
const ROOT: &str = "/tmp/harbor";

impl Control {
    /// Each of `folders` is a task, or holds some. The tasks take the sandbox, the policy and the
    /// set-up from `settings`.
    pub async fn import_harbor(
        &self,
        folders: &[PathBuf],
        settings: &Settings,
        to: &Destination<'_>,
    ) -> Result<TaskSummary> {
        let found = folders.iter().map(|it| tasks_in(it)).collect::<Result<Vec<_>>>()?;
        let mut settings = settings.clone();
        settings.policy.read_only.push(".harbor/**".into());
        // As in Harbor, all that the agent leaves is judged, whatever its name.
        settings.verify.source_files = vec!["**".into()];
        let mut task = self.task_of(&settings, None)?;
        task["verify"]["command"] = COMMAND.into();
        let mut summary = TaskSummary::default();
        for folder in found.concat() {
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            let origin = format!("Harbor task {name}");
            (to.listener)(TaskProgress::Trying(&origin));
            let outcome = match Draft::begin(to, &name.replace(' ', "-"), &origin) {
                Ok(draft) => self.import_one(&folder, task.clone(), draft).await,
                Err(error) => Err(error),
            };
            summary.take(to, &origin, outcome)?;
        }
        summary.close(self, to)
    }

    async fn import_one(
        &self,
        path: &Path,
        mut task: Value,
        mut draft: Draft<'_>,
    ) -> TaskResult<NewTask> {
        let folder = Folder::read(path)?;
        let manifest = manifest(&folder)?;
        let too_large = |error| Reason::Unsupported.because(error);
        let image = match folder.has("environment/Dockerfile") {
            true => {
                Dockerfile::parse(&folder.text("environment/Dockerfile")?).map_err(too_large)?
            }
            false => Dockerfile::default(),
        };
        let named = manifest["environment"]["workdir"].as_str().map(|it| absolute(None, it));
        let named = named.transpose().map_err(too_large)?;
        let workdir = named.or(image.workdir.clone()).filter(|it| it.parent().is_some());
        let workdir = workdir.unwrap_or_else(|| "/app".into());
        let work = workdir.to_string_lossy();

        let goal = goal(&folder.text("instruction.md")?).ok_or(Reason::NoGoal)?;
        task["goal"] = moved(&goal, &[(&work, ".")]).into();
        let limit = manifest["verifier"]["timeout_sec"].as_f64().filter(|it| *it >= 1.0);
        if let Some(limit) =
            limit.filter(|it| *it < VerifySettings::default().timeout.as_secs_f64())
            && task["verify"].get("timeout").is_none()
        {
            task["verify"]["timeout"] = format!("{}s", limit.ceil()).into();
        }
        let outside = workspace::write(&folder, &image, &workdir, &draft.repo())?;
        write_tests(&folder, &work, &draft.hidden())?;
        let named = manifest["environment"]["docker_image"].as_str().or(image.image.as_deref());
        let notes = [
            named.map(|image| format!("It was written for the image {image}")),
            (!image.left_out.is_empty())
                .then(|| format!("Its Dockerfile's {} did not run", some_of(&image.left_out))),
            (!outside.is_empty()).then(|| format!("Not copied: {}", some_of(outside))),
        ];
        draft.made.notes.extend(notes.into_iter().flatten());

        match self.validate_import(&folder, &work, &task, &mut draft).await {
            Err(TaskError::Skip(reason, detail)) => {
                Err(reason.because([&draft.made.notes[..], &[detail]].concat().join(". ")))
            }
            outcome => outcome.and_then(|()| Ok(draft.keep()?)),
        }
    }

    async fn validate_import(
        &self,
        folder: &Folder,
        workdir: &str,
        task: &Value,
        draft: &mut Draft<'_>,
    ) -> TaskResult<()> {
        let owner = self.owner();
        let mut validator = self.validator(&owner, draft, task)?;
        let (baseline, _) = validator.failing_baseline().await?;
        if !folder.has(SOLVE) {
            draft.made.notes.push(format!("It has no {SOLVE}, so nothing shows that it can pass"));
            return Ok(());
        }
        let solution = solve(folder, workdir, &validator).await?;
        validator.pass(&baseline, &solution).await?;
        Ok(draft.write_solution(&validator.base, &solution)?)
    }
}

fn tasks_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let wrong = |why: &dyn std::fmt::Display| {
        ControlError::WrongCall(format!(
            "cannot import {}: {why}. Name a Harbor task's folder, or one that holds some",
            folder.display()
        ))
    };
    let folder = folder.canonicalize().map_err(|error| wrong(&error))?;
    if folder.join(MANIFEST).is_file() {
        return Ok(vec![folder]);
    }
    let entries = std::fs::read_dir(&folder).map_err(|error| wrong(&error))?.flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut found = Vec::from_iter(folders.map(|entry| entry.path()));
    found.retain(|it| it.join(MANIFEST).is_file());
    found.sort();
    if found.is_empty() { Err(wrong(&format!("it has no {MANIFEST}"))) } else { Ok(found) }
}

/// Refuses a task that needs more than one sandbox and one goal.
fn manifest(folder: &Folder) -> TaskResult<Value> {
    let manifest: Value = toml::from_str(&folder.text(MANIFEST)?)
        .map_err(|error| Reason::Unsupported.because(format!("{MANIFEST}: {error}")))?;
    let environment = &manifest["environment"];
    let has_some = |list: &Value| list.as_array().is_some_and(|it| !it.is_empty());
    let compose = ["yaml", "yml"].map(|it| format!("environment/docker-compose.{it}"));
    let os = environment["os"].as_str().unwrap_or_default();
    let needs = [
        ("several steps", has_some(&manifest["steps"])),
        ("Compose", compose.iter().any(|file| folder.has(file))),
        ("MCP servers", has_some(&environment["mcp_servers"])),
        ("a GPU", environment["gpus"].as_i64().is_some_and(|count| count > 0)),
        ("Windows", os.eq_ignore_ascii_case("windows")),
    ];
    match needs.into_iter().find(|(_, is_needed)| *is_needed) {
        Some((need, _)) => Err(Reason::Unsupported.because(format!("It needs {need}"))),
        None => Ok(manifest),
    }
}

/// Drops the leading canary comments, which mark a benchmark for exclusion from training data.
fn goal(instruction: &str) -> Option<String> {
    let is_mark = |line: &&str| {
        (line.starts_with('#') || line.starts_with("<!--"))
            && line.to_lowercase().contains("canary")
    };
    let goal = Vec::from_iter(instruction.trim().lines().skip_while(is_mark)).join("\n");
    Some(goal.trim().to_owned()).filter(|goal| !goal.is_empty())
}

fn write_tests(folder: &Folder, workdir: &str, hidden: &Path) -> TaskResult<()> {
    folder.text("tests/test.sh")?;
    let [work, tests, logs] = ["work", "tests", "logs"].map(|name| format!("{ROOT}/{name}"));
    let moves = [(workdir, &*work), ("/tests", &*tests), ("/logs", &*logs)];
    for (path, file) in folder.under("tests") {
        put(&hidden.join(".harbor/tests").join(path), &file.moved(path, &moves), file.executable)?;
    }
    Ok(put(&hidden.join(".harbor/run.sh"), include_bytes!("run.sh"), false)?)
}

/// Runs the task's own solution in the sandbox that an agent would get.
async fn solve(
    folder: &Folder,
    workdir: &str,
    validator: &TaskValidator<'_>,
) -> TaskResult<ChangeSet> {
    let broke = |error| ControlError::from(RunError::from(error));
    let workspace = validator.factory.for_agent(&validator.base, None, None).await?;
    let place = format!("{ROOT}/solution");
    let sandbox = workspace.sandbox();
    let moves = [(workdir, "."), ("/solution", &*place)];
    for (path, file) in folder.under("solution") {
        let (copy, content) = (Path::new(&place).join(path), file.moved(path, &moves));
        let unwritable = |error| Reason::CouldNotRun.because(error);
        sandbox.write(&copy, &content).await.map_err(unwritable)?;
        sandbox.set_executable(&copy, file.executable).await.map_err(unwritable)?;
    }
    let command = Command::argv(vec!["bash".into(), format!("{ROOT}/{SOLVE}")]);
    let output =
        sandbox.run(command.timeout(validator.settings.budget.time)).await.map_err(broke)?;
    sandbox.end_processes().await.map_err(broke)?;
    let changes = workspace.snapshot().await?.tree;
    if changes.is_empty() {
        let printed = clip(&readable(&output.stderr.bytes()), 300);
        return Err(Reason::FailsAfter.because(format!("{SOLVE} changed no file. {printed}")));
    }
    Ok(changes)
}
