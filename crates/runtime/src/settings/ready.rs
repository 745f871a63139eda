//! What a run needs beyond valid settings. `check` needs no goal or agent, and `exec` only folders.

use donegate_core::settings::{CommandLine, Settings};

use super::detect::{detect_test_command, has_manifest};
use super::error::{ErrorKind, Key, Place, Result, SettingsError, quoted};
use super::schema::Schema;
use super::{Env, REPO_FILE, folder_in};

/// Checks for a goal, an agent and a test command, and names all that are missing.
pub fn ready_to_run(settings: &Settings) -> Result<()> {
    let checks = [require_goal(settings), require_agent(settings), require_test_command(settings)];
    let missing: Vec<String> =
        checks.into_iter().filter_map(|check| Some(check.err()?.message)).collect();
    if missing.is_empty() { Ok(()) } else { Err(lacks(missing.join("\n"))) }
}

pub(crate) fn require_goal(settings: &Settings) -> Result<()> {
    if !settings.goal.trim().is_empty() {
        return Ok(());
    }
    Err(lacks(
        r#"there is no goal. Give one, as in `donegate run "Fix the failing test"`, or set `goal` in a task file"#,
    ))
}

pub(crate) fn require_agent(settings: &Settings) -> Result<()> {
    let agent = serde_json::to_value(&settings.agent).unwrap_or_default();
    let fields = Schema::at(&Key::of("agent")).map(Schema::fields).unwrap_or_default();
    let chosen =
        fields.iter().any(|(name, field)| field.has("x-replaces") && !agent[name].is_null());
    if settings.agent.command.as_ref().is_some_and(is_blank) {
        return Err(lacks("`agent.command` is empty. Name a program, or remove the key"));
    } else if let Some(mismatch) = super::presets::mismatch(settings) {
        return Err(lacks(mismatch));
    } else if chosen {
        return Ok(());
    }
    let models = if settings.models.is_empty() {
        "with ANTHROPIC_API_KEY or OPENAI_API_KEY set".to_owned()
    } else {
        format!("with one of {}", quoted(settings.models.keys().map(String::as_str)))
    };
    Err(lacks(format!(
        "there is no agent. Pass `--model NAME` {models}, or `--agent NAME`, or set `model` or `command` under [agent]"
    )))
}

pub fn require_test_command(settings: &Settings) -> Result<()> {
    if !settings.verify.command.as_ref().is_none_or(is_blank) {
        return Ok(());
    }
    let advice = match detect_test_command(&settings.repo) {
        Some(found) => {
            format!("Pass `--verify '{}'`, or run `donegate init` to save that", found.command)
        }
        None => {
            "Pass `--verify 'COMMAND'`, or set `command` under [verify] in donegate.toml".into()
        }
    };
    Err(lacks(format!("there is no test command (`verify.command`). {advice}")))
}

/// Refuses to copy the user's home folder, unless that is marked as a project.
pub(crate) fn require_source(settings: &Settings, env: &Env) -> Result<()> {
    let repo = &settings.repo;
    let home = folder_in(env, "HOME").and_then(|home| home.canonicalize().ok());
    if home.as_ref() == Some(repo) && !repo.join(REPO_FILE).exists() && !has_manifest(repo) {
        return Err(lacks(format!(
            "{} is your home folder, and the agent would see all that it holds. Name the project's \
             folder with -C, or run `donegate init` if this is the project",
            repo.display()
        )));
    }
    Ok(())
}

/// Checks the host's folders that a sandbox would show.
pub fn require_folders(settings: &Settings, env: &Env) -> Result<()> {
    require_source(settings, env)?;
    settings.sandbox.read_only.iter().try_for_each(|shown| {
        shown.metadata().map(drop).map_err(|error| {
            let shown = shown.display();
            lacks(format!("`sandbox.read_only` names {shown}: {error}. Correct or remove it"))
        })
    })
}

pub(super) fn is_blank(command: &CommandLine) -> bool {
    match command {
        CommandLine::Shell(script) => script.trim().is_empty(),
        CommandLine::Argv(words) => words.first().is_none_or(String::is_empty),
    }
}

fn lacks(message: impl Into<String>) -> SettingsError {
    Place::Nowhere.error(ErrorKind::Missing, message)
}
