mod candidates;

use donegate_runtime::settings::{Flag, Sources};

use crate::arguments::{SettingsArgs, flag};
use crate::backend::{Backend, NewRun};
use crate::exit::{Exit, Failure, Result};
use crate::print;

const MOST_CANDIDATES: i64 = 32;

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
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    model: Vec<String>,
    /// An installed agent in place of the built-in one: aider, claude, codex, gemini,
    /// mini-swe-agent, opencode, or one of your [presets]
    #[arg(long, value_name = "PRESET", value_delimiter = ',')]
    agent: Vec<String>,
    /// Make this many runs under one cost cap, and keep the best. If --model or --agent names
    /// several, the runs take them in turn
    #[arg(
        long,
        value_name = "N",
        value_parser = clap::value_parser!(u8).range(1..=MOST_CANDIDATES),
        conflicts_with_all = ["detach", "release"]
    )]
    candidates: Option<u8>,
    /// How many candidates work at a time [default: 4]
    #[arg(long, value_name = "N", requires = "candidates", value_parser = clap::value_parser!(u8).range(1..))]
    jobs: Option<u8>,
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
        args.refactor.then(|| Flag::new("--refactor", "verify.refactor", true)),
    ];
    let sources = args.settings.sources(&backend.invocation, flags)?;
    let named = args.model.len().max(args.agent.len());
    if named > args.candidates.map_or(1, usize::from) {
        return Err(Failure::wrong_call(format!(
            "{named} models or agents are named, and a run has one. Pass --candidates {named}"
        )));
    }
    let with_agent = |turn: usize| {
        let pick = |names: &[String]| names.iter().cycle().nth(turn).cloned();
        let model = flag("--model", "agent.model", pick(&args.model));
        let preset = flag("--agent", "agent.preset", pick(&args.agent));
        let flags = model.into_iter().chain(preset).chain(sources.flags.clone()).collect();
        Sources { flags, ..sources.clone() }
    };
    if let Some(count) = args.candidates {
        let all = Vec::from_iter((0..usize::from(count)).map(with_agent));
        let jobs = args.jobs.map_or(4, usize::from);
        let best = candidates::run(&all, args.issue.as_deref(), jobs, backend).await?;
        return super::conclude(&best, backend);
    }
    let sources = with_agent(0);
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
