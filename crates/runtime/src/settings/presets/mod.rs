//! The agents that donegate knows how to run. Each is one file here, and one line in the list.

use std::path::{Component, Path};

use donegate_core::settings::{PresetSettings, Settings};
use donegate_core::text::one_line;

use super::Env;
use super::error::{Key, Result, nearest, quoted};
use super::stack::Stack;

const BUILT_IN: [(&str, &str); 6] = [
    ("aider", include_str!("aider.toml")),
    ("claude", include_str!("claude.toml")),
    ("codex", include_str!("codex.toml")),
    ("gemini", include_str!("gemini.toml")),
    ("mini-swe-agent", include_str!("mini-swe-agent.toml")),
    ("opencode", include_str!("opencode.toml")),
];

fn built_in(name: &str) -> Option<PresetSettings> {
    let (_, text) = BUILT_IN.iter().find(|(known, _)| *known == name)?;
    Some(toml::from_str(text).expect("a test reads every built-in preset"))
}

/// Writes the chosen preset out in full, so that the run records it, and chooses its model if the
/// user has not.
pub(super) fn complete(stack: &mut Stack, settings: &mut Settings, env: &Env) -> Result<()> {
    let Some(name) = settings.agent.preset.clone() else { return Ok(()) };
    let (key, table) = (Key::of("agent.preset"), Key::of("presets").child(&name));
    if settings.agent.command.is_some() {
        return Err(stack.invalid(&key, "cannot stand beside `agent.command`. Remove one of them"));
    }
    let preset = match (settings.presets.remove(&name), built_in(&name)) {
        (None, None) => return Err(stack.invalid(&key, unknown(&name, settings))),
        (own, usual) => own.unwrap_or_default().over(usual.unwrap_or_default()),
    };
    let stays_home =
        |path: &String| Path::new(path).components().all(|it| matches!(it, Component::Normal(_)));
    if preset.script.is_none() {
        let message = "has no `script`. Add the shell script that runs the agent";
        return Err(stack.invalid(&table, message));
    } else if !preset.files.keys().all(stays_home) {
        let message = "has a path that leaves the home folder. Write it like `.agent/config`";
        return Err(stack.invalid(&table.child("files"), message));
    }
    // A file that is not trusted may spend only on a model that the user has defined.
    if settings.agent.model.is_none() && !stack.untrusted.contains(&key) {
        settings.agent.model =
            preset.models.iter().find(|it| donegate_model::has_vendors_key(it, env)).cloned();
        stack.value["agent"]["model"] = settings.agent.model.clone().into();
    }
    settings.presets.insert(name, preset);
    Ok(())
}

/// Why the chosen preset cannot work with the agent's model, if it cannot.
pub(super) fn mismatch(settings: &Settings) -> Option<String> {
    let (name, preset) = settings.preset().filter(|(_, preset)| !preset.apis.is_empty())?;
    let apis = Vec::from_iter(preset.apis.iter().map(ToString::to_string)).join(" or ");
    let model = settings.agent.model.as_ref().and_then(|name| settings.models.get_key_value(name));
    match model {
        Some((_, model)) if preset.apis.iter().any(|api| model.api.serves(*api)) => None,
        Some((model_name, model)) => Some(format!(
            "the agent `{name}` speaks {apis}, and the model `{model_name}` has the API {}. Pass \
             `--model NAME` with a model that it can use",
            model.api
        )),
        None => Some(format!(
            "the agent `{name}` needs a model with the API {apis}, since its own sign-in stays \
             outside the sandbox. Set {}, or pass `--model NAME`",
            donegate_model::usual_key_variable(preset.apis[0])
        )),
    }
}

fn unknown(name: &str, settings: &Settings) -> String {
    let known = || {
        BUILT_IN.iter().map(|(name, _)| *name).chain(settings.presets.keys().map(String::as_str))
    };
    let near = nearest(name, known()).map(|near| format!(" Did you mean `{near}`?"));
    format!(
        "names the unknown preset `{}`.{} The presets are {}; add another under [presets], \
         or run a program of your own with `--set agent.command=PROGRAM`",
        one_line(name, 80),
        near.unwrap_or_default(),
        quoted(known())
    )
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn every_built_in_preset_is_whole_and_its_script_passes_shellcheck() {
        for (name, _) in BUILT_IN {
            let preset = built_in(name).unwrap();
            assert!(preset.program.is_some() && preset.install.is_some(), "{name}");
            let script = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&script, preset.script.unwrap()).unwrap();
            let checked =
                Command::new("shellcheck").arg("--shell=sh").arg(script.path()).output().unwrap();
            let printed = String::from_utf8_lossy(&checked.stdout);
            assert!(checked.status.success(), "{name}: {printed}");
        }
    }
}
