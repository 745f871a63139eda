//! Applies `sandbox.require`, after every layer, so that none can undo it.

use donegate_core::settings::{Level, Settings};

use super::error::{Key, Place, Result};
use super::layer::Places;
use super::project::remotes;
use super::{Env, Sources};

/// `repo` must be settled: canonical, or an address.
pub(super) fn raise(mut settings: Settings, env: &Env) -> Settings {
    let repos = settings.sandbox.require.iter_mut().filter_map(|it| it.repo.as_mut());
    for folder in repos.filter(|repo| repo.is_absolute()) {
        if let Ok(real) = folder.canonicalize() {
            *folder = real;
        }
    }
    let mut least = settings.sandbox.required_of(&settings);
    // A clone has the code of its remotes.
    if settings.repo.is_absolute() && settings.sandbox.require.iter().any(|it| it.repo.is_some()) {
        for place in remotes(&settings.repo, env) {
            let there = Settings { repo: format!("https://{place}").into(), ..settings.clone() };
            least = least.max(settings.sandbox.required_of(&there));
        }
    }
    settings.sandbox.raise_to(least);
    settings
}

/// A run does not record why it is in a microVM, and the reason may be a token's least level.
pub(super) fn refuse_lowering(old: &Settings, new: &Settings, flags: &Places) -> Result<()> {
    let is_in_microvm = |it: &Settings| it.sandbox.isolation == Level::Microvm;
    let key = if old.goal_is_outside_text && !new.goal_is_outside_text {
        Key::of("goal_is_outside_text")
    } else if is_in_microvm(old) && !is_in_microvm(new) {
        Key::of("sandbox.isolation")
    } else {
        return Ok(());
    };
    Err(flags.of(&key).invalid(&key, "cannot be lowered once a run has begun. Start a new run"))
}

/// Holds a run's recorded settings against what the user's file requires today.
pub(crate) fn require_level(run: &Settings, env: &Env) -> Result<()> {
    let users = Sources { env: env.clone(), ..Sources::default() }.stack_below_repo()?;
    let mut today = run.clone();
    today.sandbox.require = users.settings()?.sandbox.require;
    let level = raise(today, env).sandbox.isolation;
    if level == run.sandbox.isolation {
        return Ok(());
    }
    let level = serde_json::json!(level);
    let message = format!(
        "asks for {level} here, and the run has a weaker level. Start a new run, or judge this \
         one's change with `donegate recheck RUN --set sandbox.isolation={level}`"
    );
    Err(Place::Nowhere.invalid(&Key::of("sandbox.require"), message))
}
