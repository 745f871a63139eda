//! Loading settings: the user's file, the repository's, a release, the task file and flags, later
//! over earlier.
//!
//! The loader knows the keys only through the schema and its `x-` annotations, which
//! [`donegate_core::settings`] describes.

mod actions;
mod checks;
mod detect;
mod error;
mod frozen;
mod init;
mod layer;
mod origin;
mod outgoing;
mod presets;
mod project;
mod ready;
#[cfg(test)]
mod reference;
mod release;
mod repo;
mod required;
mod safe;
mod schema;
mod shape;
mod stack;
mod suite;
#[cfg(test)]
mod tests;
mod trust;
mod values;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use donegate_core::settings::Settings;
use donegate_host::environment::Environment as Env;

pub use detect::{Detected, NamedService};
pub use error::{ErrorKind, Place, SettingsError};
use error::{Key, Result};
pub use init::{Initialised, Offer, init};
pub use layer::Flag;
use layer::Layer;
pub(crate) use layer::MAX_FILE_BYTES;
pub use project::Project;
pub use ready::{ready_to_run, require_folders, require_test_command};
pub(crate) use ready::{require_goal, require_source};
pub(crate) use release::differences;
pub use release::{Pinned, Pins};
pub use repo::{REPO_FILE, is_project_top};
pub(crate) use required::require_level;
pub use schema::json_schema;
use stack::{Stack, Trust};
pub use suite::{TaskFile, task_files};
pub use trust::{Grant, Review, revoke_trust};

/// Every input of [`load`]. Not `Debug`, since the variables hold keys.
#[derive(Clone, Default)]
pub struct Sources {
    pub env: Env,
    /// The working folder, as an absolute path.
    pub cwd: PathBuf,
    /// The state folder, which records trust.
    pub home: PathBuf,
    /// The folder given with `-C`.
    pub repo: Option<PathBuf>,
    pub release: Option<Pinned>,
    pub task: Option<PathBuf>,
    /// A suite's task is untrusted until the user trusts the suite's folder.
    pub task_is_in_suite: bool,
    /// A task that came over the network, and is never trusted. Its paths stay inside `repo`.
    pub sent: Option<serde_json::Map<String, serde_json::Value>>,
    pub flags: Vec<Flag>,
}

/// The checked settings. `repo` is canonical or an address, and the models in use are complete.
pub fn load(sources: &Sources) -> Result<Settings> {
    load_with(sources, |repo| {
        // Naming the repository's own file as the task trusts it for this once.
        let task =
            sources.task.as_ref().and_then(|task| sources.cwd.join(task).canonicalize().ok());
        if task == Some(repo.join(REPO_FILE)) && !sources.task_is_in_suite {
            Ok(None)
        } else {
            repo::read_file(repo)
        }
    })
}

/// As [`load`], but `repo_file` is given the repository and supplies the content of its
/// [`REPO_FILE`], if any. A change under judgement must not choose its own checks.
pub fn load_with<E: From<SettingsError>>(
    sources: &Sources,
    repo_file: impl FnOnce(&Path) -> Result<Option<Vec<u8>>, E>,
) -> Result<Settings, E> {
    let above = sources.layers_above_release()?;
    let origin = sources.origin_under(&above)?;
    let repo = origin.folder.clone();
    let mut stack = sources.stack_below_repo()?;
    if let Some(content) = repo_file(&repo)? {
        let mut layer = repo_layer(sources, &repo, &content)?;
        let trust = trust::apply(&sources.home, &repo.join(REPO_FILE), &content, &mut layer);
        stack.push(&layer, trust)?;
    }
    let mut release = None;
    match &sources.release {
        Some(pinned) => release = Some(pinned.push_under(&above, &mut stack)?),
        None => above.iter().try_for_each(|(layer, trust)| stack.push(layer, *trust))?,
    }
    let settings = origin.settle(Settings { release, ..checks::finish(stack, &sources.env)? })?;
    Ok(required::raise(settings, &sources.env))
}

/// The repository that [`load`] would work on.
pub fn locate(sources: &Sources) -> Result<PathBuf> {
    Ok(sources.origin_under(&sources.layers_above_release()?)?.folder)
}

/// A run's recorded settings with flags on top. Paths in flags are relative to the working folder.
pub fn amend(settings: &Settings, flags: &[Flag], env: &Env) -> Result<Settings> {
    let cwd = std::env::current_dir().unwrap_or_else(|_| settings.repo.clone());
    let mut layer = Layer::of_flags(flags, &cwd);
    values::prepare(&mut layer, folder_in(env, "HOME"))?;
    if let Some(name) = ["repo", "revision"].into_iter().find(|it| layer.value.get(it).is_some()) {
        let key = Key::of(name);
        let message = "cannot change once a run has begun. Start a new run";
        return Err(layer.places.of(&key).invalid(&key, message));
    }
    let mut stack = Stack::on(settings)?;
    let before = stack.value.clone();
    stack.push(&layer, Trust::Trusted)?;
    let overrides = release::pinned_changes(&before, &release::normal(&stack)?);
    let mut amended = required::raise(checks::finish(stack, env)?, env);
    required::refuse_lowering(settings, &amended, &layer.places)?;
    if let Some(release) = &mut amended.release {
        release.overrides.extend(overrides);
    }
    Ok(amended)
}

/// An empty or relative value counts as unset, as the XDG specification asks.
fn folder_in<'a>(env: &'a Env, variable: &str) -> Option<&'a Path> {
    env.get(OsStr::new(variable)).map(Path::new).filter(|folder| folder.is_absolute())
}

fn repo_layer(sources: &Sources, repo: &Path, content: &[u8]) -> Result<Layer> {
    let layer = sources.prepared(Layer::of_toml(&repo.join(REPO_FILE), content)?)?;
    if layer.value["repo"].as_str().is_some_and(|named| Path::new(named) != repo) {
        let key = Key::of("repo");
        let message = "cannot name another folder in a repository's own file, whether or not you trust it. Remove it, and use -C";
        return Err(layer.places.of(&key).invalid(&key, message));
    }
    Ok(layer)
}

impl Sources {
    fn user_home(&self) -> Option<&Path> {
        folder_in(&self.env, "HOME")
    }

    fn prepared(&self, mut layer: Layer) -> Result<Layer> {
        values::prepare(&mut layer, self.user_home())?;
        Ok(layer)
    }

    fn file_layer(&self, path: &Path) -> Result<Layer> {
        self.prepared(Layer::of_toml(path, &layer::read(path)?)?)
    }

    fn user_layer(&self) -> Result<Option<Layer>> {
        let config = folder_in(&self.env, "XDG_CONFIG_HOME").map(Path::to_owned);
        let config = config.or_else(|| Some(self.user_home()?.join(".config")));
        let file = config.map(|config| config.join("donegate/config.toml"));
        let absent = |error: std::io::Error| {
            matches!(error.kind(), std::io::ErrorKind::NotFound | std::io::ErrorKind::NotADirectory)
        };
        file.filter(|file| !file.symlink_metadata().is_err_and(absent))
            .map(|file| self.file_layer(&file))
            .transpose()
    }

    fn stack_below_repo(&self) -> Result<Stack> {
        let (mut stack, user) = (Stack::on(&Settings::default())?, self.user_layer()?);
        match &self.release {
            Some(release) => release.lay_over(user, &mut stack)?,
            None => user.iter().try_for_each(|user| stack.push(user, Trust::Trusted))?,
        }
        Ok(stack)
    }

    /// The task's layers and then the flags, lowest priority first.
    fn layers_above_release(&self) -> Result<Vec<(Layer, Trust)>> {
        let mut layers = match self.task.as_ref().map(|task| self.cwd.join(task)) {
            Some(task) if self.task_is_in_suite => self.suite_layers(&task)?.into(),
            Some(task) => vec![(self.file_layer(&task)?, Trust::Trusted)],
            None => Vec::new(),
        };
        if let Some(sent) = &self.sent {
            let layer = Layer::of_request(sent.clone().into(), self.repo.as_deref());
            layers.push((self.prepared(layer)?, Trust::Untrusted));
        }
        layers.push((self.prepared(Layer::of_flags(&self.flags, &self.cwd))?, Trust::Trusted));
        Ok(layers)
    }
}
