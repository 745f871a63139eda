//! Any program as the agent: one run of it is one attempt.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use donegate_core::run::{Input, State};
use donegate_core::text::{clip, readable};
use donegate_core::verdict::Feedback;
use donegate_sandbox::{Captured, Ending, FileError};

use super::{Bench, Desk, Facts, Update};
use crate::runs::{Result, RunError};

const FOLDER: &str = "/tmp/.donegate-attempt";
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
        desk.sandbox().remove(Path::new(FOLDER)).await?;
        for (variable, name, text) in files {
            let (path, Some(text)) = (format!("{FOLDER}/{name}"), text) else { continue };
            desk.sandbox().write(Path::new(&path), text.as_bytes()).await?;
            env.push((variable.into(), path));
        }
        Ok(env)
    }
}

pub(super) async fn run(bench: Arc<Bench>, facts: Facts, mut brief: Brief) -> Result<Input> {
    brief.prompt += &bench.skills.listing();
    let line = bench.settings.agent.command.as_ref().ok_or_else(|| RunError::lacks("agent"))?;
    let desk = bench.desk(&facts).await?;
    let mut command = desk.command(line).merged();
    let env = brief.hand_over(&desk).await;
    command
        .env
        .extend(env.map_err(|error| RunError::Agent(format!("cannot write its prompt: {error}")))?);
    let seed = bench.settings.agent.seed;
    command.env.extend(seed.map(|seed| ("DONEGATE_SEED".into(), seed.to_string())));
    let job = desk.sandbox().spawn(command).await?;
    let mut printed = Captured::new(bench.settings.sandbox.output.as_u64());
    let ending = loop {
        let ending = job.wait(GLANCE).await;
        let new = job.take_output().0.bytes();
        printed.push(&new);
        if let Some(ending) = ending {
            break ending;
        } else if let Some(line) = readable(&new).lines().rfind(|line| !line.trim().is_empty()) {
            bench.show(Update::Printed(&bench.secrets.redact(line)));
        }
    };
    printed.push(match ending {
        Ending::OutOfMemory => b"\n[Killed at the memory limit. Raise `sandbox.memory`]",
        Ending::DiskFull => b"\n[Killed at the disk limit. Raise `sandbox.disk`]",
        _ => b"",
    });
    if let Ending::NotStarted(cause) = ending {
        return Err(RunError::Agent(format!(
            "`{line}`: {cause}. The sandbox shows the repository, system folders and the toolchains \
             on PATH; add other folders with `sandbox.read_only`"
        )));
    }
    let summary = clip(&bench.secrets.redact(&readable(&printed.bytes())), MOST_OUTPUT);
    Ok(Input::AgentExited { summary, exit_code: Some(ending.code()), gave_up: false })
}
