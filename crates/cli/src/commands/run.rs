use donegate_runtime::settings::Flag;

use crate::arguments::{SettingsArgs, flag};
use crate::backend::{Backend, NewRun};
use crate::exit::{Exit, Result};
use crate::print;

/// Run an agent on a goal in a sandbox, and verify its work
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
    /// With --server: print the run's id and exit without waiting for the run
    #[arg(long)]
    detach: bool,
    /// A release's id, or a name for the release that it serves now
    #[arg(long, value_name = "RELEASE")]
    release: Option<String>,
    /// While the name has a canary, runs with the same key get the same release
    #[arg(long, value_name = "KEY", requires = "release")]
    canary_key: Option<String>,
    #[command(flatten)]
    settings: SettingsArgs,
}

pub(crate) async fn execute(args: Args, backend: &Backend) -> Result<Exit> {
    let flags = [
        flag("GOAL", "goal", args.goal),
        flag("--verify", "verify.command", args.verify),
        flag("--model", "agent.model", args.model),
        flag("--agent", "agent.preset", args.agent),
        args.refactor.then(|| Flag::new("--refactor", "verify.refactor", true)),
    ];
    let sources = args.settings.sources(&backend.invocation, flags)?;
    let new =
        NewRun { sources, issue: args.issue, release: args.release, canary_key: args.canary_key };
    let result = backend.start(new, args.detach).await?;
    if !args.detach {
        return super::conclude(&result, backend);
    }
    backend.invocation.done(&result, &result.run_id)?;
    print::note(format_args!("To follow it: donegate resume {} --follow", result.run_id));
    backend.remind_of_server_flag();
    Ok(Exit::Done)
}
