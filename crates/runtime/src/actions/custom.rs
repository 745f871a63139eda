//! One of the user's `[actions]`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use donegate_core::digest::Digest;
use donegate_core::run::{Action, Commit, CommitEnding, Presence, Preview};
use donegate_core::settings::{ActionSettings, CommandLine};
use donegate_core::text::clip;
use donegate_host::process::{CommitLock, Ended, Ending, Process};
use donegate_host::secrets::Secrets;
use donegate_workspace::ChangeSet;

use super::Act;
use super::files::Files;
use crate::driver::{Bench, Facts};
use crate::runs::{Result, RunError, blocking};

/// Of one command's output, for the model and the log.
const MOST_TOLD: usize = 4000;

pub(super) struct Custom {
    bench: Arc<Bench>,
    base: Digest,
    tree: ChangeSet,
    settings: ActionSettings,
    action: Action,
    /// The commands get all of the user's variables, and the model reads what they print.
    secrets: Secrets,
}

impl Custom {
    pub(super) fn new(
        bench: &Arc<Bench>,
        facts: &Facts,
        name: &str,
        action: &Action,
    ) -> Result<Self> {
        let settings =
            bench.settings.actions.get(name).ok_or_else(|| RunError::lacks("such action"))?;
        Ok(Self {
            bench: bench.clone(),
            base: facts.base,
            tree: bench.tree(facts)?,
            settings: settings.clone(),
            action: action.clone(),
            secrets: Secrets::among(&bench.runs.env),
        })
    }

    /// Also gives the links that the command was not handed.
    async fn run(
        &self,
        line: &CommandLine,
        lock: Option<&CommitLock>,
    ) -> Result<(Ended, Vec<PathBuf>), String> {
        let runs = &self.bench.runs;
        let folder =
            self.settings.folder.as_deref().ok_or("The action has no `folder`. Set one.")?;
        let minted = self.bench.credentials.mint(self.settings.credentials.iter().collect()).await;
        let minted = minted.map_err(|error| format!("The action has no secret: {error}."))?;
        let env = self.bench.credentials.environment(&minted);
        let files = Files::of(&runs.home, &self.action);
        let strays = self.hand_over(files.clone()).await;
        let strays = strays.map_err(|error| format!("Cannot write the run's files: {error}"))?;
        let process = Process::new(line.clone(), folder, &env, self.settings.timeout)
            .env("DONEGATE_IDEMPOTENCY_KEY", &self.action.key)
            .env("DONEGATE_ARGS_FILE", files.arguments())
            .env("DONEGATE_TREE", files.tree());
        let ended = process.holding(lock).run().await;
        // After any other ending a child may still be reading them. The next step clears them.
        if lock.is_none() || matches!(ended.ending, Ending::Exited(_)) {
            let _ = tokio::task::spawn_blocking(move || files.remove()).await;
        }
        Ok((ended, strays))
    }

    async fn hand_over(&self, files: Files) -> Result<Vec<PathBuf>, String> {
        let (workspaces, base) = (self.bench.runs.workspaces.clone(), self.base);
        let (tree, action) = (self.tree.clone(), self.action.clone());
        let write = move || workspaces.open(base).map(|base| files.write(&base, &tree, &action));
        blocking(write).await.map_err(|it| it.to_string())?.map_err(|it| it.to_string())
    }

    fn account(&self, ended: &Ended, command: &str) -> String {
        let account = ended.account(&format!("The `{command}` command"));
        clip(&self.bench.secrets.redact(&self.secrets.redact(&account)), MOST_TOLD)
    }
}

impl Act for Custom {
    fn time_limit(&self) -> Duration {
        self.settings.timeout
    }

    async fn preview(&self) -> Result<Preview, String> {
        let (ended, strays) = self.run(&self.settings.preview, None).await?;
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
        // Not as a terminal would show it: a carriage return could hide part of a line.
        let text = ended.output.text();
        let mut text = self.bench.secrets.redact(&self.secrets.redact(&text)).replace("\r\n", "\n");
        if !strays.is_empty() {
            let names = clip(&format!("{strays:?}"), MOST_TOLD);
            text += &format!("\nLeft out of the tree, as links to nothing inside it: {names}\n");
        }
        Ok(Preview { text, git_commit: None })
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
