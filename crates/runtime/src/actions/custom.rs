//! One of the user's `[actions]`.

use std::path::PathBuf;
use std::time::Duration;

use donegate_core::run::{Commit, CommitEnding, Presence, Preview};
use donegate_core::settings::{ActionSettings, CommandLine};
use donegate_core::text::clip;
use donegate_host::process::{CommitLock, Ended, Ending, Process};
use donegate_host::secrets::Secrets;

use super::ExternalAction;
use super::files::ActionFiles;
use crate::execution::{ActionContext, ExecutionError, Result};

/// The most bytes of a command's output that reach the model and the log.
const MAX_OUTPUT: usize = 4000;

pub(super) struct Custom {
    context: ActionContext,
    settings: ActionSettings,
    /// Redacted from the output: the commands get all the user's variables, and the model reads it.
    secrets: Secrets,
}

impl Custom {
    pub(super) fn new(context: ActionContext, name: &str) -> Result<Self> {
        let settings = context.config.settings.actions.get(name).cloned();
        let settings = settings.ok_or(ExecutionError::Missing("such action"))?;
        Ok(Self { secrets: Secrets::among(&context.config.env), context, settings })
    }

    /// Also returns the symlinks that were left out of the command's copy of the tree.
    async fn run(
        &self,
        line: &CommandLine,
        lock: Option<&CommitLock>,
    ) -> Result<(Ended, Vec<PathBuf>), String> {
        let ActionContext { config, action, .. } = &self.context;
        let folder =
            self.settings.folder.as_deref().ok_or("The action has no `folder`. Set one.")?;
        let minted = config.credentials.mint(self.settings.credentials.iter().collect()).await;
        let minted = minted.map_err(|error| format!("The action has no secret: {error}."))?;
        let env = config.credentials.environment(&minted);
        let files = ActionFiles::of(&config.home, action);
        let (copy, context) = (files.clone(), self.context.clone());
        let written = tokio::task::spawn_blocking(move || copy.write(&context)).await;
        let written = written.unwrap_or_else(|panic| Err(panic.into()));
        let unsafe_links = written.map_err(|it| format!("Cannot write the run's files: {it}"))?;
        let process = Process::new(line.clone(), folder, &env, self.settings.timeout)
            .env("DONEGATE_IDEMPOTENCY_KEY", &action.key)
            .env("DONEGATE_ARGS_FILE", files.arguments())
            .env("DONEGATE_TREE", files.tree());
        let ended = process.holding(lock).run().await;
        // After a timeout or signal a child may still read the files. The next step removes them.
        if lock.is_none() || matches!(ended.ending, Ending::Exited(_)) {
            let _ = tokio::task::spawn_blocking(move || files.remove()).await;
        }
        Ok((ended, unsafe_links))
    }

    fn redact(&self, text: &str) -> String {
        self.context.config.secrets.redact(&self.secrets.redact(text)).into()
    }

    fn account(&self, ended: &Ended, command: &str) -> String {
        let account = ended.account(&format!("The `{command}` command"));
        clip(&self.redact(&account), MAX_OUTPUT)
    }
}

impl ExternalAction for Custom {
    fn time_limit(&self) -> Duration {
        self.settings.timeout
    }

    async fn preview(&self) -> Result<Preview, String> {
        let (ended, unsafe_links) = self.run(&self.settings.preview, None).await?;
        if !ended.succeeded() {
            return Err(self.account(&ended, "preview"));
        } else if ended.output.omitted() > 0 {
            return Err(format!(
                "The `preview` command printed {} bytes, too many to show whole, and nobody can \
                 approve what they have not seen. It has to print a summary of at most {} bytes.",
                ended.output.total,
                ended.output.total - ended.output.omitted()
            ));
        }
        // Show the raw text: in a terminal, a carriage return could hide part of a line.
        let mut text = self.redact(&ended.output.text()).replace("\r\n", "\n");
        if !unsafe_links.is_empty() {
            let names = clip(&format!("{unsafe_links:?}"), MAX_OUTPUT);
            text += &format!("\nLeft out of the tree, as links to nothing inside it: {names}\n");
        }
        Ok(Preview { text, git_commit: None, merge: None })
    }

    async fn commit(&self, lock: &CommitLock) -> Commit {
        match self.run(&self.settings.commit, Some(lock)).await {
            Ok((ended, _)) => {
                Commit { ending: (&ended.ending).into(), output: self.account(&ended, "commit") }
            }
            Err(output) => Commit { ending: CommitEnding::Failed, output },
        }
    }

    async fn check(&self) -> (Presence, String) {
        let ended = match self.run(&self.settings.verify, None).await {
            Ok((ended, _)) => ended,
            Err(cause) => return (Presence::Unknown, cause),
        };
        let presence = match ended.ending {
            Ending::Exited(0) => Presence::Present,
            Ending::Exited(1) => Presence::Absent,
            _ => Presence::Unknown,
        };
        (presence, self.account(&ended, "verify"))
    }

    async fn compensate(&self, lock: &CommitLock) -> Result<String, String> {
        let line = self.settings.compensate.as_ref().ok_or("The action has no `compensate`.")?;
        let (ended, _) = self.run(line, Some(lock)).await?;
        let account = self.account(&ended, "compensate");
        if ended.succeeded() { Ok(account) } else { Err(account) }
    }
}
