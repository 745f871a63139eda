//! An installed agent, run as its preset says.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use donegate_core::settings::{PresetSettings, Settings};
use donegate_host::environment::Environment;
use donegate_sandbox::{Command, FileError, Sandbox};

use crate::error::{Result, RunError};

/// This file lies in HOME beside the agent's own history, so the two are kept or lost together.
const CONVERSATION_MARK: &str = ".donegate-conversation";

/// Fails before anything is spent if the program is not on the `PATH` that the sandbox will get.
pub(crate) fn require_program(settings: &Settings, env: &Environment) -> Result<()> {
    let Some((_, PresetSettings { program: Some(program), install, .. })) = settings.preset()
    else {
        return Ok(());
    };
    let own_path = settings.sandbox.env.get("PATH").map(OsStr::new);
    let path = own_path.or_else(|| Some(env.get(OsStr::new("PATH"))?)).unwrap_or_default();
    // An image's programs are unknown until its container runs.
    if settings.sandbox.isolation.has_image()
        || std::env::split_paths(path).any(|folder| folder.join(program).is_file())
    {
        return Ok(());
    }
    let how = install.as_ref().map(|command| format!(" with `{command}`")).unwrap_or_default();
    Err(RunError::WrongCall(format!(
        "the agent's program `{program}` is not on PATH. Install it{how}"
    )))
}

/// Writes the preset's files, and returns its command.
pub(super) async fn prepare(
    name: &str,
    preset: &PresetSettings,
    sandbox: &Sandbox,
) -> Result<Command, FileError> {
    for (path, text) in &preset.files {
        sandbox.write(&in_home(sandbox, path), text.as_bytes()).await?;
    }
    let mut command = Command::shell(preset.script.as_deref().unwrap_or_default());
    command.argv.extend([name.to_owned()].into_iter().chain(preset.args.clone()));
    command.env.clone_from(&preset.env);
    if sandbox.read(&in_home(sandbox, CONVERSATION_MARK), 0, 0).await.is_ok() {
        command = command.env("DONEGATE_RESUME", "1");
    }
    Ok(command)
}

pub(super) async fn mark_conversation(sandbox: &Sandbox) {
    // If this fails, the next attempt starts a new conversation, and its prompt has all it needs.
    let _ = sandbox.write(&in_home(sandbox, CONVERSATION_MARK), b"").await;
}

fn in_home(sandbox: &Sandbox, path: &str) -> PathBuf {
    sandbox.env().get(OsStr::new("HOME")).map_or(Path::new("/tmp"), Path::new).join(path)
}
