//! The environment, folders and global flags that a command runs with.

use std::fmt::Display;
use std::path::PathBuf;

use donegate_control::Control;
use donegate_host::environment::{Environment, state_folder};
use donegate_host::privacy::make_private;
use donegate_runtime::runs::Runs;
use donegate_runtime::settings::Sources;
use donegate_store::StoreError;
use donegate_store::blobs::Blobs;
use donegate_workspace::{Freed, WorkspaceStore, cache_size};
use serde::Serialize;

use crate::exit::{Exit, Failure, Result};
use crate::print;

pub(crate) struct Invocation {
    pub(crate) env: Environment,
    pub(crate) cwd: PathBuf,
    /// The state folder. It may not exist yet.
    pub(crate) home: PathBuf,
    pub(crate) json: bool,
    pub(crate) server_flag: Option<String>,
    /// The subcommand's name.
    pub(crate) command: String,
}

impl Invocation {
    pub(crate) fn from_process(
        json: bool,
        server_flag: Option<String>,
        command: &str,
    ) -> Result<Self> {
        let env: Environment = std::env::vars_os().collect();
        let cwd = std::env::current_dir().map_err(|error| {
            Failure::wrong_call(format!("cannot use the working folder: {error}"))
        })?;
        let home = state_folder(&env).ok_or_else(|| {
            Failure::wrong_call("there is no folder to keep runs in. Set DONEGATE_HOME or HOME")
        })?;
        Ok(Self { env, cwd, home, json, server_flag, command: command.into() })
    }

    pub(crate) async fn runs(&self) -> Result<Runs> {
        Ok(Runs::open(&self.home, self.env_for_runs()).await?)
    }

    /// Opens the store even on a full disk, and reports what it had to delete to do so.
    pub(crate) async fn runs_freeing_space(&self) -> Result<(Runs, Freed)> {
        Ok(Runs::open_freeing_space(&self.home, self.env_for_runs()).await?)
    }

    fn env_for_runs(&self) -> Environment {
        // Actions and MCP servers must not inherit a token that could approve requests.
        let mut env = self.env.clone();
        env.remove(std::ffi::OsStr::new("DONEGATE_TOKEN"));
        env
    }

    /// Opens only the workspaces and blobs, without the database.
    pub(crate) fn workspaces(&self) -> Result<WorkspaceStore> {
        cache_size(&self.env).map_err(Failure::wrong_call)?;
        make_private(&self.home).map_err(|source| {
            Failure::could_not_run(StoreError::Folder { path: self.home.clone(), source })
        })?;
        let blobs = Blobs::open(self.home.join("blobs")).map_err(Failure::could_not_run)?;
        Ok(WorkspaceStore::new(&self.home, blobs).for_user(&self.env))
    }

    pub(crate) async fn control(&self) -> Result<Control> {
        Ok(Control::open(self.runs().await?).await?)
    }

    /// The sources of settings, with no repository, task or flag yet.
    pub(crate) fn sources(&self) -> Sources {
        let (env, cwd, home) = (self.env.clone(), self.cwd.clone(), self.home.clone());
        Sources { env, cwd, home, ..Sources::default() }
    }

    /// Prints the result of a command that succeeded: `document` with `--json`, else `text`.
    pub(crate) fn done(&self, document: &impl Serialize, text: impl Display) -> Result<Exit> {
        if self.json { print::json(document) } else { print::line(text) }?;
        Ok(Exit::Done)
    }

    /// The local user's name, which is recorded with their decisions.
    pub(crate) fn user(&self) -> String {
        let id = rustix::process::getuid().as_raw();
        match self.env.get(std::ffi::OsStr::new("USER")) {
            Some(name) => format!("{} (uid {id})", name.display()),
            None => format!("uid {id}"),
        }
    }
}
