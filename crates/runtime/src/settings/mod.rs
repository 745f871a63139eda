//! Loading settings: the user's file, the repository's, the task file and flags, later over earlier.
//!
//! The loader knows the keys only through the schema and its marks, which
//! [`donegate_core::settings`] describes.

mod actions;
mod checks;
mod detect;
mod error;
mod frozen;
mod init;
mod layer;
mod ready;
#[cfg(test)]
mod reference;
mod repo;
mod safe;
mod schema;
mod stack;
#[cfg(test)]
mod tests;
mod trust;
mod values;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use donegate_core::settings::Settings;

pub use detect::{Detected, detect_test_command};
pub use error::{ErrorKind, Place, SettingsError};
pub use init::{Initialised, init};
pub use layer::Flag;
pub use ready::{ready_to_run, require_agent, require_folders, require_goal, require_test_command};
pub use repo::REPO_FILE;
pub use trust::{Grant, Review, revoke_trust};

use crate::environment::Environment as Env;
use error::Key;
use layer::Layer;
use stack::{Stack, Trust};

/// All that decides the settings. Not `Debug`, since the variables hold keys.
#[derive(Clone, Default)]
pub struct Sources {
    pub env: Env,
    /// Absolute.
    pub cwd: PathBuf,
    /// The state folder, which records trust.
    pub home: PathBuf,
    /// The folder given with `-C`.
    pub repo: Option<PathBuf>,
    pub task: Option<PathBuf>,
    pub flags: Vec<Flag>,
}

/// The checked settings. `repo` is canonical, and the models in use are complete.
pub fn load(sources: &Sources) -> Result<Settings, SettingsError> {
    load_with(sources, |repo| {
        // Naming the repository's own file as the task trusts it for this once.
        let task =
            sources.task.as_ref().and_then(|task| sources.cwd.join(task).canonicalize().ok());
        if task == Some(repo.join(REPO_FILE)) { Ok(None) } else { repo::read_file(repo) }
    })
}

/// As [`load`], but `repo_file` is given the repository and supplies the content of its
/// [`REPO_FILE`], if any. A change under judgement must not choose its own checks.
pub fn load_with<E: From<SettingsError>>(
    sources: &Sources,
    repo_file: impl FnOnce(&Path) -> Result<Option<Vec<u8>>, E>,
) -> Result<Settings, E> {
    let (below, above) = (sources.user_layer()?, sources.layers_above_repo()?);
    let repo = sources.repo_among(below.iter().chain(&above))?;
    let mut stack = Stack::on(&Settings::default())?;
    below.iter().try_for_each(|layer| stack.push(layer, Trust::Trusted))?;
    if let Some(content) = repo_file(&repo)? {
        let mut layer = repo_layer(sources, &repo, &content)?;
        let trust = trust::apply(&sources.home, &repo.join(REPO_FILE), &content, &mut layer);
        stack.push(&layer, trust)?;
    }
    above.iter().try_for_each(|layer| stack.push(layer, Trust::Trusted))?;
    Ok(Settings { repo, ..checks::finish(stack, &sources.env)? })
}

/// The repository that [`load`] would work on.
pub fn locate(sources: &Sources) -> Result<PathBuf, SettingsError> {
    sources.repo_among(sources.user_layer()?.iter().chain(&sources.layers_above_repo()?))
}

/// A run's recorded settings with flags on top. Paths in flags are relative to the working folder.
pub fn amend(settings: &Settings, flags: &[Flag], env: &Env) -> Result<Settings, SettingsError> {
    let cwd = std::env::current_dir().unwrap_or_else(|_| settings.repo.clone());
    let mut layer = Layer::of_flags(flags, &cwd);
    values::prepare(&mut layer, folder_in(env, "HOME"))?;
    if layer.value.get("repo").is_some() {
        let key = Key::of("repo");
        return Err(layer
            .places
            .of(&key)
            .invalid(&key, "cannot change once a run has begun. Start a new run"));
    }
    let mut stack = Stack::on(settings)?;
    stack.push(&layer, Trust::Trusted)?;
    checks::finish(stack, env)
}

/// An empty or relative value counts as unset, as the XDG specification asks.
fn folder_in<'a>(env: &'a Env, variable: &str) -> Option<&'a Path> {
    env.get(OsStr::new(variable)).map(Path::new).filter(|folder| folder.is_absolute())
}

fn repo_layer(sources: &Sources, repo: &Path, content: &[u8]) -> Result<Layer, SettingsError> {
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

    fn prepared(&self, mut layer: Layer) -> Result<Layer, SettingsError> {
        values::prepare(&mut layer, self.user_home())?;
        Ok(layer)
    }

    fn file_layer(&self, path: &Path) -> Result<Layer, SettingsError> {
        self.prepared(Layer::of_toml(path, &layer::read(path)?)?)
    }

    fn user_layer(&self) -> Result<Option<Layer>, SettingsError> {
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

    /// Earliest first. A pinned configuration belongs at the front.
    fn layers_above_repo(&self) -> Result<Vec<Layer>, SettingsError> {
        let task = self.task.iter().map(|task| self.file_layer(&self.cwd.join(task)));
        task.chain([self.prepared(Layer::of_flags(&self.flags, &self.cwd))]).collect()
    }

    fn repo_among<'a>(
        &self,
        layers: impl Iterator<Item = &'a Layer>,
    ) -> Result<PathBuf, SettingsError> {
        let named = layers.filter_map(|layer| Some((layer.value["repo"].as_str()?, layer))).last();
        match (&self.repo, named) {
            (Some(folder), _) => repo::named(&self.cwd.join(folder), &Place::Flag("-C".into())),
            (None, Some((folder, layer))) => {
                repo::named(Path::new(folder), &layer.places.of(&Key::of("repo")))
            }
            (None, None) => repo::around(&self.cwd, self.user_home()),
        }
    }
}
