//! From the `[sandbox]` settings to the host folders or the image that a sandbox is built on.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use donegate_core::settings::{Level, SandboxSettings};
use donegate_core::text::one_line;
use donegate_sandbox::{Engine, Host, MicrovmOptions, SandboxError};

use crate::environment::Environment;
use crate::toolchains;

/// The [`Host`] for the project at `source`. It never falls back to another isolation level.
pub fn host(
    settings: &SandboxSettings,
    env: &Environment,
    source: &Path,
) -> Result<Host, SandboxError> {
    let (image, runtime) = (settings.image.as_deref(), settings.runtime.as_deref());
    let in_container = |engine| Host::of_image(env, engine, image.unwrap_or_default(), runtime);
    match settings.isolation {
        Level::Native => Ok(Host::discover(env, source, &toolchains::all())),
        Level::Podman => in_container(Engine::Podman),
        Level::Docker => in_container(Engine::Docker),
        Level::Landlock => Ok(Host::under_landlock(env, source, &toolchains::without_layers())),
        Level::Microvm => {
            let (kernel, emulate) = (settings.kernel.clone(), settings.emulate);
            let options = MicrovmOptions { kernel, emulate, processors: settings.processors() };
            Host::discover(env, source, &toolchains::all()).in_microvm(env, source, &options)
        }
    }
}

/// The output lines that may report a program which could not start. "Permission denied" counts,
/// since under Landlock a withheld script is found and then refused.
pub fn complaints(output: &str) -> impl Iterator<Item = &str> {
    const SIGNS: [&str; 5] =
        ["not found", "No such file", "ENOENT", "Permission denied", "cannot open"];
    output.lines().filter(|line| SIGNS.iter().any(|sign| line.contains(sign)))
}

pub fn advice_on_scripts<'a>(
    host: &Host,
    shown: &[PathBuf],
    lines: impl Iterator<Item = &'a str>,
) -> Option<String> {
    let ends_a_name = |c: char| !c.is_alphanumeric() && !"._-+@".contains(c);
    let words: BTreeSet<&str> = lines.flat_map(|line| line.split(ends_a_name)).collect();
    let is_missed = |script: &&PathBuf| {
        script.file_name().and_then(|name| name.to_str()).is_some_and(|name| words.contains(name))
            && !shown.iter().any(|shown| script.starts_with(shown))
    };
    let missed = host.withheld().iter().filter(is_missed).take(5);
    let missed = Vec::from_iter(missed.map(|script| script.to_string_lossy()));
    let list = one_line(&serde_json::json!(missed).to_string(), 400);
    (!missed.is_empty()).then(|| {
        format!(
            "The sandbox leaves out your own scripts on PATH. If the agent may read this one, set \
             `sandbox.read_only = {list}`"
        )
    })
}
