use std::fmt;
use std::path::Path;

use donegate_core::policy::CommandPolicy;
use donegate_core::run::Input;
use donegate_core::settings::{CommandLine, Decision};
use donegate_core::text::one_line;
use donegate_core::verdict;

use super::Error;
use crate::driver::AttemptContext;
use crate::execution::{ExecutionError, OperationError};

/// One try at the task: what an [`Agent`](super::Agent) is told, and what it can do.
///
/// Every operation is logged first, and obeys the run's policy. Each attempt goes on from the
/// files that the last one left.
pub struct Attempt(pub(super) AttemptContext);

impl fmt::Debug for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attempt").field("number", &self.number()).finish_non_exhaustive()
    }
}

/// Why the verifier refused the last attempt. It displays as text for a model, and serialises to
/// what a command agent finds in `DONEGATE_FEEDBACK_FILE`.
#[derive(Clone, Debug, serde::Serialize)]
#[serde(transparent)]
pub struct Feedback(verdict::Feedback);

impl Feedback {
    /// The kind of the first finding, such as `command_failed`.
    pub fn failure_type(&self) -> Option<String> {
        self.0.failure_type.map(|kind| kind.to_string())
    }

    /// The test command's exit code, if it ran to its end.
    pub fn exit_code(&self) -> Option<i32> {
        self.0.exit_code
    }

    /// The test command's standard output. The middle of a long one is cut out.
    pub fn stdout(&self) -> &str {
        &self.0.stdout
    }

    /// The test command's standard error, likewise.
    pub fn stderr(&self) -> &str {
        &self.0.stderr
    }
}

impl fmt::Display for Feedback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A command's exit code and output. The middle of a long output is cut out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// The exit code as a shell reports it, or 124 at the time limit.
    pub exit_code: i32,
    /// Its standard output.
    pub stdout: Vec<u8>,
    /// Its standard error.
    pub stderr: Vec<u8>,
}

impl Attempt {
    /// The attempt's number, counted from 1.
    pub fn number(&self) -> u32 {
        self.0.brief.attempt
    }

    /// The task's goal.
    pub fn goal(&self) -> &str {
        &self.0.config.settings.goal
    }

    /// The goal, the criteria, the failing tests and any feedback, as text for a model.
    pub fn prompt(&self) -> &str {
        &self.0.brief.prompt
    }

    /// `None` at the first attempt.
    pub fn feedback(&self) -> Option<Feedback> {
        self.0.brief.feedback.clone().map(Feedback)
    }

    /// Reads a file of the repository.
    pub async fn read(&self, path: impl AsRef<Path>) -> Result<Vec<u8>, Error> {
        let located = self.0.workspace.locate(path.as_ref()).await;
        let path = self.admit(format!("read {}", path.as_ref().display()), located).await?;
        self.0.workspace.read(&path).await.map_err(Error::of)
    }

    /// Creates or replaces a file of the repository.
    pub async fn write(
        &self,
        path: impl AsRef<Path>,
        content: impl AsRef<[u8]>,
    ) -> Result<(), Error> {
        let located = self.0.workspace.locate_to_change(path.as_ref()).await;
        let path = self.admit(format!("write {}", path.as_ref().display()), located).await?;
        self.0.workspace.write(&path, content.as_ref()).await.map_err(Error::of)
    }

    /// Runs a shell command in the repository. One that a rule would ask about is refused.
    pub async fn run(&self, script: &str) -> Result<Output, Error> {
        self.run_line(CommandLine::Shell(script.into())).await
    }

    /// Runs a program with its arguments, and no shell.
    pub async fn run_program(&self, words: &[&str]) -> Result<Output, Error> {
        self.run_line(CommandLine::Argv(words.iter().map(|word| (*word).into()).collect())).await
    }

    async fn run_line(&self, line: CommandLine) -> Result<Output, Error> {
        let policy = &self.0.config.settings.policy;
        let ruling = CommandPolicy::new(policy).map(|rules| rules.judge_line(&line));
        let checked = match ruling {
            Ok(ruling) if ruling.decision == Decision::Allow => Ok(()),
            Ok(ruling) => Err(OperationError::Refused(ruling.reason)),
            Err(error) => Err(OperationError::Refused(error.to_string())),
        };
        self.admit(format!("run {line}"), checked).await?;
        let command = self.0.workspace.command(&line).timeout(policy.command_timeout);
        let output = self.0.workspace.sandbox().run(command).await.map_err(Error::of_run)?;
        let (stdout, stderr) = (output.stdout.bytes(), output.stderr.bytes());
        Ok(Output { exit_code: output.ending.code(), stdout, stderr })
    }

    async fn admit<T>(
        &self,
        operation: String,
        checked: Result<T, OperationError>,
    ) -> Result<T, Error> {
        let refusal = match &checked {
            Err(OperationError::Refused(reason)) => Some(reason.clone()),
            _ => None,
        };
        let description = one_line(&self.0.config.secrets.redact(&operation), 2000);
        let logged = self.0.reporter.report(Input::Operation { description, refusal }).await;
        logged.map_err(|ended| Error::of_run(ExecutionError::Agent(ended.to_string())))?;
        checked.map_err(Error::of)
    }
}
