//! Where a command's operations happen: in this machine's store, or on a server.
//!
//! The choice is made once, in [`Backend::choose`]. Each operation returns the same types in both
//! cases, so a command is written once.

mod batch;
mod drive;
mod find;
mod land;
mod read;
mod releases;
mod review;
mod tokens;
mod watch;

use donegate_control::Control;
use donegate_runtime::runs::Runs;
use tokio::sync::OnceCell;

use crate::client::{Server, server_address};
use crate::exit::{Failure, Result};
use crate::invocation::Invocation;
use crate::print;
pub(crate) use drive::{FollowUp, NewRun};
pub(crate) use find::{Purpose, find_local};
pub(crate) use releases::RolloutStep;

pub(crate) struct Backend {
    pub(crate) invocation: Invocation,
    server: Option<Server>,
    /// Opened on first use, so that a command with wrong settings creates no state folder.
    runs: OnceCell<Runs>,
}

/// What an operation works on: a local handle such as [`Runs`], or the server.
enum Target<'a, T> {
    Local(T),
    Remote(&'a Server),
}

impl Backend {
    pub(crate) fn choose(invocation: Invocation) -> Result<Self> {
        let server = server_address(&invocation).map(|it| Server::new(&it, &invocation.env));
        Ok(Self { invocation, server: server.transpose()?, runs: OnceCell::new() })
    }

    async fn runs(&self) -> Result<Target<'_, &Runs>> {
        Ok(match &self.server {
            Some(server) => Target::Remote(server),
            None => Target::Local(self.runs.get_or_try_init(|| self.invocation.runs()).await?),
        })
    }

    async fn control(&self) -> Result<Target<'_, Control>> {
        Ok(match self.runs().await? {
            Target::Local(runs) => Target::Local(Control::open(runs.clone()).await?),
            Target::Remote(server) => Target::Remote(server),
        })
    }

    pub(crate) fn has_server(&self) -> bool {
        self.server.is_some()
    }

    /// The command to suggest to a user who has no runs. The demo cannot run on a server.
    pub(crate) fn first_command(&self) -> &'static str {
        if self.server.is_some() { "run" } else { "demo" }
    }

    /// Follows suggested commands, which do not repeat the `--server` flag.
    pub(crate) fn remind_of_server_flag(&self) {
        if let (Some(server), Some(_)) = (&self.server, &self.invocation.server_flag) {
            let url = &server.url;
            print::note(format_args!("Add --server {url} to each, or set DONEGATE_SERVER."));
        }
    }
}

/// Refuses a command that has no server side, so that it never acts on this machine by mistake.
pub(crate) fn local_only(invocation: Invocation) -> Result<Invocation> {
    match server_address(&invocation) {
        Some(_) => Err(not_on_a_server(&format!("`donegate {}`", invocation.command))),
        None => Ok(invocation),
    }
}

fn not_on_a_server(what: &str) -> Failure {
    Failure::wrong_call(format!(
        "{what} does not work against a server, and --server or DONEGATE_SERVER names one. To do \
         it on this machine, pass --server ''"
    ))
}
