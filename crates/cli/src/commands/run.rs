use donegate_runtime::delivery::issue_flags;
use donegate_runtime::driver::Options;
use donegate_runtime::runs::RunError;
use donegate_runtime::settings::{self, Flag};
use donegate_store::Store;

use crate::arguments::{SettingsArgs, flag};
use crate::exit::{Exit, Failure};
use crate::invocation::Invocation;
use crate::releasing::ReleaseArgs;
use crate::{ending, remote, watch};

/// Have an agent reach a goal in a sandbox, and verify its work
///
/// The repository is not changed: `donegate apply` does that afterwards.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// What the agent is to achieve
    goal: Option<String>,
    /// Take the goal from an issue on GitHub or GitLab
    #[arg(long, value_name = "URL", conflicts_with = "goal")]
    issue: Option<String>,
    /// The test command
    #[arg(long, value_name = "CMD")]
    verify: Option<String>,
    /// The agent's model: one of your [models], or a vendor's name for one
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// An installed agent in place of the built-in one: aider, claude, codex, gemini,
    /// mini-swe-agent, opencode, or one of your [presets]
    #[arg(long, value_name = "PRESET")]
    agent: Option<String>,
    /// Declare that behaviour must not change, so that no failing or new test is needed
    #[arg(long)]
    refactor: bool,
    /// With --server: print the run's id and leave, without waiting for it
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    release: ReleaseArgs,
    #[command(flatten)]
    settings: SettingsArgs,
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit, Failure> {
    let flags = [
        flag("GOAL", "goal", args.goal),
        flag("--verify", "verify.command", args.verify),
        flag("--model", "agent.model", args.model),
        flag("--agent", "agent.preset", args.agent),
        args.refactor.then(|| Flag::new("--refactor", "verify.refactor", true)),
    ];
    let (id, mut sources) = (Store::new_id(), args.settings.sources(invocation, flags)?);
    if let Some(server) = &invocation.server {
        if args.issue.is_some() {
            return Err(remote::only_here("--issue"));
        }
        let task = sources.as_task()?.into_iter().chain(args.release.into_keys());
        return server.run(task.collect(), args.detach, invocation).await;
    } else if args.detach {
        return Err(Failure::wrong_call("--detach needs a server. Name one with --server"));
    }
    let chosen = args.release.choose(&id, &mut sources, invocation).await?;
    let mut settings = settings::load(&sources)?;
    if let Some(address) = &args.issue {
        let flags =
            issue_flags(address, &settings, &invocation.env).await.map_err(RunError::from)?;
        settings = settings::amend(&settings, &flags, &invocation.env)?;
    }
    let runs = invocation.runs().await?;
    chosen.enrol(&id).await?;
    let start = |options| runs.start(settings, Options { id: Some(id), ..options });
    let result = watch::over(invocation, start).await?;
    chosen.tend().await;
    ending::conclude(&result, invocation)
}
