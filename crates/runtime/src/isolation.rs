//! From the settings to what stands around a sandbox.

use std::path::Path;

use donegate_core::settings::{Level, SandboxSettings};
use donegate_sandbox::{Engine, Host, SandboxError};

use crate::environment::Environment;

/// The host of the chosen level, for the project at `source`. There is no second choice.
pub fn host(
    settings: &SandboxSettings,
    env: &Environment,
    source: &Path,
) -> Result<Host, SandboxError> {
    let (image, runtime) = (settings.image.as_deref(), settings.runtime.as_deref());
    let in_container = |engine| Host::of_image(env, engine, image.unwrap_or_default(), runtime);
    match settings.isolation {
        Level::Native => Ok(Host::discover(env, source)),
        Level::Podman => in_container(Engine::Podman),
        Level::Docker => in_container(Engine::Docker),
        Level::Landlock => Ok(Host::under_landlock(env, source)),
    }
}
