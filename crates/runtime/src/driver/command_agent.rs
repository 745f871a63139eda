//! Any program as the agent: one run of it is one attempt.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use donegate_core::run::{Input, State};
use donegate_core::text::{clip, readable};
use donegate_core::verdict::Feedback;
use donegate_model::gateway::Gateway;
use donegate_sandbox::{Captured, Ending, FileError, Job};

use super::{Bench, Desk, Facts, Update, preset};
use crate::runs::{Result, RunError};

/// In the sandbox's folder for temporary files.
const FOLDER: &str = ".donegate-attempt";
/// How much of the agent's output the log keeps.
const MOST_OUTPUT: usize = 16_000;
const GLANCE: Duration = Duration::from_millis(250);

/// What an agent with a context of its own is told.
pub(crate) struct Brief {
    pub(crate) attempt: u32,
    pub(crate) prompt: String,
    pub(crate) feedback: Option<Feedback>,
}

impl Brief {
    pub(super) fn of(state: &State) -> Self {
        Self { attempt: state.attempts(), prompt: state.prompt(), feedback: state.feedback() }
    }

    /// Writes the brief into the sandbox, and gives the variables that lead to it.
    async fn hand_over(&self, desk: &Desk) -> Result<Vec<(String, String)>, FileError> {
        let feedback =
            self.feedback.as_ref().map(|feedback| serde_json::json!(feedback).to_string());
        let files = [
            ("DONEGATE_PROMPT_FILE", "prompt.md", Some(&self.prompt)),
            ("DONEGATE_FEEDBACK_FILE", "feedback.json", feedback.as_ref()),
        ];
        let mut env = vec![("DONEGATE_ATTEMPT".to_owned(), self.attempt.to_string())];
        let folder = desk.sandbox().temporary().join(FOLDER);
        desk.sandbox().remove(&folder).await?;
        for (variable, name, text) in files {
            let (path, Some(text)) = (format!("{}/{name}", folder.display()), text) else {
                continue;
            };
            desk.sandbox().write(Path::new(&path), text.as_bytes()).await?;
            env.push((variable.into(), path));
        }
        Ok(env)
    }
}

pub(super) async fn run(bench: Arc<Bench>, facts: Facts, mut brief: Brief) -> Result<Input> {
    brief.prompt += &bench.skills.listing();
    let desk = bench.desk(&facts).await?;
    let unwritten = |error| RunError::Agent(format!("cannot write its prompt or files: {error}"));
    let mut command = match (bench.settings.preset(), &bench.settings.agent.command) {
        (Some((name, preset)), _) => desk
            .workspace
            .traced(preset::prepare(name, preset, desk.sandbox()).await.map_err(unwritten)?),
        (None, line) => desk.command(line.as_ref().ok_or_else(|| RunError::lacks("agent"))?),
    };
    let program = command.argv.first().cloned().unwrap_or_default();
    let gateway = open_gateway(&bench, &desk).await?;
    command.env.extend(gateway.iter().flat_map(Gateway::variables));
    command.env.extend(brief.hand_over(&desk).await.map_err(unwritten)?);
    let seed = bench.settings.agent.seed;
    command.env.extend(seed.map(|seed| ("DONEGATE_SEED".into(), seed.to_string())));
    let (ending, mut printed) = watch(&bench, desk.sandbox().spawn(command.merged()).await?).await;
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
        return Err(RunError::Agent(format!(
            "`{program}`: {cause}. The sandbox shows the repository, system folders and the toolchains \
             on PATH; add other folders with `sandbox.read_only`"
        )));
    } else if was_answered && bench.settings.preset().is_some() {
        preset::mark_conversation(desk.sandbox()).await;
    }
    // Once more, since colour codes may have stood inside a secret.
    let summary = clip(&bench.secrets.redact(&readable(&printed.bytes())), MOST_OUTPUT);
    // The result quotes the last line of an agent that could not start a program.
    let unstarted = matches!(ending.code(), 126 | 127);
    let summary = if unstarted { bench.verifier.with_advice(summary) } else { summary };
    Ok(Input::AgentExited { summary, exit_code: Some(ending.code()), gave_up: false })
}

/// `None` for an agent that has no model.
async fn open_gateway(bench: &Bench, desk: &Desk) -> Result<Option<Gateway>> {
    let agent = &bench.settings.agent;
    let models = bench.provider.for_gateway(agent);
    if models.is_empty() {
        return Ok(None);
    }
    let listener = desk.sandbox().listen(0).await?;
    let gateway = Gateway::open(listener, models, agent.provider_tools, bench.reporter.clone());
    gateway.map(Some).map_err(|error| RunError::Agent(format!("cannot open its gateway: {error}")))
}

/// Shows the agent's last line from time to time, until it ends.
async fn watch(bench: &Bench, job: Job) -> (Ending, Captured) {
    let mut printed = Captured::new(bench.settings.sandbox.output.as_u64());
    let mut redactor = bench.secrets.redactor();
    loop {
        let ending = job.wait(GLANCE).await;
        let new = redactor.take(&job.take_output().0.bytes(), ending.is_some());
        printed.push(&new);
        if let Some(ending) = ending {
            return (ending, printed);
        } else if let Some(line) = readable(&new).lines().rfind(|line| !line.trim().is_empty()) {
            bench.show(Update::Printed(&bench.secrets.redact(line)));
        }
    }
}
