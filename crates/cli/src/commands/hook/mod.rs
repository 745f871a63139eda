mod agent;
mod answer;
mod entries;
mod install;

use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};
use std::time::Duration;

use donegate_core::verdict::Verdict;
use donegate_runtime::session::{Outcome, Sessions};
use donegate_runtime::settings::Sources;
use serde::Deserialize;

use crate::arguments::RepoArgs;
use crate::exit::{Exit, Failure, Result};
use crate::invocation::Invocation;
use crate::{print, render};
use agent::{Agent, START_EVENT, TIMEOUT};
use answer::Answer;

/// Left of the agent's time limit, so that the person hears why there is no verdict.
const TIME_TO_ANSWER: Duration = Duration::from_mins(1);

/// Judge the work of Claude Code, Codex, Gemini CLI or opencode each time that it stops
///
/// The agent runs on your machine as usual, and could reach the hook. `run` and CI give verdicts
/// that it cannot.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Add the hook to an agent's settings
    Install(install::Args),
    /// Remove the hook from an agent's settings
    Uninstall(install::Args),
    /// Print the hook's last verdict on this project
    Show(RepoArgs),
    /// Answer one of Claude Code's hook events, given on standard input
    Claude,
    /// Answer one of Codex's hook events, given on standard input
    Codex,
    /// Answer one of Gemini CLI's hook events, given on standard input
    Gemini,
    /// Answer an event from donegate's opencode plugin, given on standard input
    Opencode,
    /// Take a session's baseline. The hook starts this in the background
    #[command(hide = true)]
    Baseline { session: PathBuf },
}

/// What all the agents send.
#[derive(Deserialize)]
struct Event {
    hook_event_name: String,
    session_id: String,
    cwd: Option<PathBuf>,
    stop_hook_active: Option<bool>,
}

impl Args {
    /// Whether an agent waits for the answer, so that a failure must go through [`answer_failure`].
    pub(crate) fn is_event(&self) -> bool {
        matches!(self.verb, Verb::Claude | Verb::Codex | Verb::Gemini | Verb::Opencode)
    }
}

/// An agent takes exit status 2 for a refusal to stop, so a failure is an answer like any other.
pub(crate) fn answer_failure(failure: &Failure) -> Exit {
    let _ = print::json(&Answer::fault(&failure.message));
    Exit::Done
}

pub(crate) async fn execute(args: Args, invocation: &Invocation) -> Result<Exit> {
    let agent = match args.verb {
        Verb::Install(args) => return install::install(args, invocation),
        Verb::Uninstall(args) => return install::uninstall(args, invocation),
        Verb::Show(repo) => return show(repo, invocation),
        Verb::Baseline { session } => {
            let sessions = Sessions::new(invocation.sources(), invocation.workspaces()?);
            sessions.take_baseline(session).await?;
            return Ok(Exit::Done);
        }
        Verb::Claude => Agent::Claude,
        Verb::Codex => Agent::Codex,
        Verb::Gemini => Agent::Gemini,
        Verb::Opencode => Agent::Opencode,
    };
    let limit = TIMEOUT.saturating_sub(TIME_TO_ANSWER);
    let answered = tokio::time::timeout(limit, Box::pin(answer_event(agent, invocation))).await;
    let answer = answered.map_err(|_| {
        let limit = humantime::format_duration(limit);
        Failure::could_not_run(format!("the tests took more than {limit}"))
    })??;
    print::json(&answer).map(|()| Exit::Done)
}

async fn answer_event(agent: Agent, invocation: &Invocation) -> Result<Answer> {
    let event = read_event(agent)?;
    let is_start = event.hook_event_name == START_EVENT;
    if !is_start && event.hook_event_name != agent.stop_event() {
        return Ok(Answer::default());
    }
    let cwd = invocation.cwd.join(event.cwd.unwrap_or_default());
    let sessions = Sessions::new(Sources { cwd, ..invocation.sources() }, invocation.workspaces()?);
    let session = format!("{} {}", agent.name(), event.session_id);
    if is_start {
        if let Some(pinned) = sessions.start(&session).await? {
            take_baseline_in_background(&pinned, invocation);
        }
        return Ok(Answer::default());
    }
    let outcome = sessions.stop(&session, event.stop_hook_active.unwrap_or_default()).await?;
    if let Outcome::PinnedLate(pinned) = &outcome {
        take_baseline_in_background(pinned, invocation);
    }
    Ok(Answer::of(&outcome))
}

fn read_event(agent: Agent) -> Result<Event> {
    let input = io::stdin();
    let event = match input.is_terminal() {
        true => Err("it is a terminal".to_owned()),
        false => serde_json::from_reader(input.lock()).map_err(|error| error.to_string()),
    };
    event.map_err(|why| {
        Failure::wrong_call(format!(
            "standard input has no hook event: {why}. To set the hook up, run `donegate hook install {}`",
            agent.name()
        ))
    })
}

/// If this fails, the first stop takes the baseline itself, and reports what is wrong.
fn take_baseline_in_background(session: &Path, invocation: &Invocation) {
    let Ok(program) = std::env::current_exe() else { return };
    let mut command = process::Command::new(program);
    command.args(["hook", "baseline"]).arg(session).env("DONEGATE_HOME", &invocation.home);
    // An agent waits until the hook's pipes close, and may end its process group.
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    drop(command.spawn());
}

fn show(repo: RepoArgs, invocation: &Invocation) -> Result<Exit> {
    let sessions = Sessions::new(repo.sources(invocation), invocation.workspaces()?);
    let verification = sessions.last_verdict()?.ok_or_else(|| {
        Failure::refused(
            "the hook has judged no change to this project. See `donegate hook --help`",
        )
    })?;
    if invocation.json {
        print::json(&verification)?;
    } else {
        let title = match verification.verdict {
            Verdict::Pass => "Verified",
            Verdict::Review => "Needs review",
            Verdict::Fail => "Not verified",
            Verdict::CouldNotRun => "Could not be verified",
        };
        render::section(title, verification.account())?;
    }
    Ok(Exit::Done)
}
