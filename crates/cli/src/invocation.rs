//! What a command knows of the process that runs it.

use std::path::PathBuf;

use donegate_control::Control;
use donegate_host::environment::{Environment, state_folder};
use donegate_host::privacy::make_private;
use donegate_runtime::runs::Runs;
use donegate_runtime::settings::Sources;
use donegate_store::StoreError;
use donegate_store::blobs::Blobs;
use donegate_workspace::{Freed, WorkspaceStore, cache_size};

use crate::exit::Failure;
use crate::remote::{self, Server};

pub(crate) struct Invocation {
    pub(crate) env: Environment,
    pub(crate) cwd: PathBuf,
    /// The state folder. It may not exist yet.
    pub(crate) home: PathBuf,
    pub(crate) json: bool,
    /// With one, the store here is out of bounds.
    pub(crate) server: Option<Server>,
}

impl Invocation {
    pub(crate) fn of_this_process(
        json: bool,
        server: Option<String>,
        command: &str,
    ) -> Result<Self, Failure> {
        let env: Environment = std::env::vars_os().collect();
        let cwd = std::env::current_dir().map_err(|error| {
            Failure::wrong_call(format!("cannot use the working folder: {error}"))
        })?;
        let home = state_folder(&env).ok_or_else(|| {
            Failure::wrong_call("there is no folder to keep runs in. Set DONEGATE_HOME or HOME")
        })?;
        let server = Server::named(server, command, &env)?;
        Ok(Self { env, cwd, home, json, server })
    }

    pub(crate) async fn runs(&self) -> Result<Runs, Failure> {
        Ok(Runs::open(&self.home, self.env_of_runs()?).await?)
    }

    /// Also on a full disk. It tells what had to be freed for that.
    pub(crate) async fn runs_making_room(&self) -> Result<(Runs, Freed), Failure> {
        Ok(Runs::open_making_room(&self.home, self.env_of_runs()?).await?)
    }

    fn env_of_runs(&self) -> Result<Environment, Failure> {
        if self.server.is_some() {
            return Err(remote::only_here("this"));
        }
        // No action or MCP server is to get a token with which it might approve.
        let mut env = self.env.clone();
        env.remove(std::ffi::OsStr::new("DONEGATE_TOKEN"));
        Ok(env)
    }

    /// For a command that needs no store.
    pub(crate) fn workspaces(&self) -> Result<WorkspaceStore, Failure> {
        cache_size(&self.env).map_err(Failure::wrong_call)?;
        make_private(&self.home).map_err(|source| {
            Failure::could_not_run(StoreError::Folder { path: self.home.clone(), source })
        })?;
        let blobs = Blobs::open(self.home.join("blobs")).map_err(Failure::could_not_run)?;
        Ok(WorkspaceStore::new(&self.home, blobs).for_user(&self.env))
    }

    pub(crate) async fn control(&self) -> Result<Control, Failure> {
        Ok(Control::open(self.runs().await?).await?)
    }

    /// With no repository, task or flag.
    pub(crate) fn sources(&self) -> Sources {
        let (env, cwd, home) = (self.env.clone(), self.cwd.clone(), self.home.clone());
        Sources { env, cwd, home, ..Sources::default() }
    }

    /// Who is at the keyboard, for the record of a decision.
    pub(crate) fn user(&self) -> String {
        let id = rustix::process::getuid().as_raw();
        match self.env.get(std::ffi::OsStr::new("USER")) {
            Some(name) => format!("{} (uid {id})", name.display()),
            None => format!("uid {id}"),
        }
    }
}
