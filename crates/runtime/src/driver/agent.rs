//! One attempt by an agent that has its own loop: a command, or a Rust program's `Agent`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use donegate_core::run::{Input, State, Worker};
use donegate_core::text::{clip, readable};
use donegate_core::verdict::Feedback;
use donegate_host::reporter::Reporter;
use donegate_model::gateway::Gateway;
use donegate_sandbox::{Captured, Ending, FileError, Job, Sandbox};
use futures::FutureExt;

use super::{Executor, Update, preset};
use crate::execution::{AgentWorkspace, Checkpoint, ExecutionError, Result, RunConfig, Work};

/// Holds the prompt and the feedback, inside the sandbox's temporary folder.
const FOLDER: &str = ".donegate-attempt";
/// How much of the agent's output the log keeps.
const MAX_OUTPUT: usize = 16_000;
const OUTPUT_POLL: Duration = Duration::from_millis(250);

/// The input of one attempt, for an agent that manages its own context.
pub(crate) struct Brief {
    pub(crate) attempt: u32,
    pub(crate) prompt: String,
    pub(crate) feedback: Option<Feedback>,
}

/// What a Rust program's agent gets for one attempt.
pub struct AttemptContext {
    pub(crate) config: Arc<RunConfig>,
    pub(crate) workspace: Arc<AgentWorkspace>,
    pub(crate) reporter: Reporter,
    pub(crate) brief: Brief,
}

impl Brief {
    /// Writes the brief into the sandbox, and returns the variables that name its files.
    async fn write_into(&self, sandbox: &Sandbox) -> Result<Vec<(String, String)>, FileError> {
        let feedback =
            self.feedback.as_ref().map(|feedback| serde_json::json!(feedback).to_string());
        let files = [
            ("DONEGATE_PROMPT_FILE", "prompt.md", Some(&self.prompt)),
            ("DONEGATE_FEEDBACK_FILE", "feedback.json", feedback.as_ref()),
        ];
        let mut env = vec![("DONEGATE_ATTEMPT".to_owned(), self.attempt.to_string())];
        let folder = sandbox.temporary().join(FOLDER);
        sandbox.remove(&folder).await?;
        for (variable, name, text) in files {
            let Some(text) = text else { continue };
            let path = format!("{}/{name}", folder.display());
            sandbox.write(Path::new(&path), text.as_bytes()).await?;
            env.push((variable.into(), path));
        }
        Ok(env)
    }
}

pub(super) fn start(executor: Arc<Executor>, at: Checkpoint, state: &State) -> Work {
    let brief =
        Brief { attempt: state.attempts(), prompt: state.prompt(), feedback: state.feedback() };
    match state.worker {
        Worker::Program => run_program(executor, at, brief).boxed(),
        _ => run_command(executor, at, brief).boxed(),
    }
}

async fn run_program(executor: Arc<Executor>, at: Checkpoint, brief: Brief) -> Result<Input> {
    let agent = executor.options.agent.clone().ok_or(ExecutionError::Missing("agent"))?;
    let workspace = executor.workspace.open(&at).await?;
    let (config, reporter) = (executor.config.clone(), executor.reporter.clone());
    let outcome = agent(AttemptContext { config, workspace, reporter, brief }).await;
    outcome.map_err(ExecutionError::Agent)
}

async fn run_command(executor: Arc<Executor>, at: Checkpoint, mut brief: Brief) -> Result<Input> {
    let RunConfig { settings, secrets, .. } = &*executor.config;
    brief.prompt += &executor.workspace.skills.listing();
    let workspace = executor.workspace.open(&at).await?;
    let sandbox = workspace.sandbox();
    let unwritten = |it| ExecutionError::Agent(format!("cannot write its prompt or files: {it}"));
    let mut command = match (settings.preset(), &settings.agent.command) {
        (Some((name, preset)), _) => {
            workspace.inner.traced(preset::prepare(name, preset, sandbox).await.map_err(unwritten)?)
        }
        (None, line) => workspace.command(line.as_ref().ok_or(ExecutionError::Missing("agent"))?),
    };
    let program = command.argv.first().cloned().unwrap_or_default();
    let gateway = open_gateway(&executor, sandbox).await?;
    command.env.extend(gateway.iter().flat_map(Gateway::variables));
    command.env.extend(brief.write_into(sandbox).await.map_err(unwritten)?);
    let seed = settings.agent.seed;
    command.env.extend(seed.map(|seed| ("DONEGATE_SEED".into(), seed.to_string())));
    command.env.extend(settings.candidate.map(|it| ("DONEGATE_CANDIDATE".into(), it.to_string())));
    let (ending, mut printed) = watch(&executor, sandbox.spawn(command.merged()).await?).await;
    let was_answered = match gateway {
        Some(gateway) => gateway.close().await,
        None => ending.success(),
    };
    printed.push(match ending {
        Ending::OutOfMemory => b"\n[Killed at the memory limit. Raise `sandbox.memory`]",
        Ending::DiskFull => b"\n[Killed at the disk limit. Raise `sandbox.disk`]",
        _ => b"",
    });
    if let Ending::NotStarted(cause) = ending {
        return Err(ExecutionError::Agent(format!(
            "`{program}`: {cause}. The sandbox shows the repository, system folders and the toolchains \
             on PATH; add other folders with `sandbox.read_only`"
        )));
    } else if was_answered && settings.preset().is_some() {
        preset::mark_conversation(sandbox).await;
    }
    // Redact again, since a colour code inside a secret hides it from the first pass.
    let summary = clip(&secrets.redact(&readable(&printed.bytes())), MAX_OUTPUT);
    // The result quotes the last line of an agent that could not start a program.
    let unstarted = matches!(ending.code(), 126 | 127);
    let summary = if unstarted { executor.files.verifier.with_advice(summary) } else { summary };
    Ok(Input::AgentExited { summary, exit_code: Some(ending.code()), gave_up: false })
}

/// `None` for an agent that has no model.
async fn open_gateway(executor: &Executor, sandbox: &Sandbox) -> Result<Option<Gateway>> {
    let agent = &executor.config.settings.agent;
    let models = executor.provider.for_gateway(agent);
    if models.is_empty() {
        return Ok(None);
    }
    let listener = sandbox.listen(0).await?;
    let gateway = Gateway::open(listener, models, agent.provider_tools, executor.reporter.clone());
    gateway.map(Some).map_err(|it| ExecutionError::Agent(format!("cannot open its gateway: {it}")))
}

/// Shows the agent's last line from time to time, until it ends.
async fn watch(executor: &Executor, job: Job) -> (Ending, Captured) {
    let mut printed = Captured::new(executor.config.settings.sandbox.output.as_u64());
    let mut redactor = executor.config.secrets.redactor();
    loop {
        let ending = job.wait(OUTPUT_POLL).await;
        let new = redactor.take(&job.take_output().0.bytes(), ending.is_some());
        printed.push(&new);
        executor.output.push(&new, ending.is_some(), &executor.config.secrets);
        if let Some(ending) = ending {
            return (ending, printed);
        } else if let Some(line) = readable(&new).lines().rfind(|line| !line.trim().is_empty()) {
            executor.options.show(Update::Printed(&executor.config.secrets.redact(line)));
        }
    }
}
