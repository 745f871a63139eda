//! The harness's handle on a sandbox.

use std::collections::BTreeMap;
use std::ffi::OsString;

use crate::{Command, Ending, HostView, Job, Output, SandboxError, Spec, View};

/// A running sandbox. Dropping it kills everything inside.
pub struct Sandbox {
    env: BTreeMap<OsString, OsString>,
    view: View,
    host_view: HostView,
}

impl Sandbox {
    /// Builds a sandbox.
    pub async fn start(_spec: Spec) -> Result<Sandbox, SandboxError> {
        Err(SandboxError::Ended)
    }
    /// Runs a command to its end.
    pub async fn run(&self, _command: Command) -> Result<Output, SandboxError> {
        Err(SandboxError::Ended)
    }
    /// Starts a command in the background.
    pub async fn spawn(&self, _command: Command) -> Result<Job, SandboxError> {
        Err(SandboxError::Ended)
    }
    /// Runs a command on this process's input and output.
    pub async fn run_attached(&self, _command: Command) -> Result<Ending, SandboxError> {
        Err(SandboxError::Ended)
    }
    /// Listens on the loopback inside.
    pub async fn listen(&self, _port: u16) -> Result<std::net::TcpListener, SandboxError> {
        Err(SandboxError::Ended)
    }
    /// Kills every command.
    pub async fn end_processes(&self) -> Result<(), SandboxError> {
        Err(SandboxError::Ended)
    }
    /// The variables that every command gets.
    pub fn env(&self) -> &BTreeMap<OsString, OsString> {
        &self.env
    }
    /// Where the workspace's changes are.
    pub fn view(&self) -> View {
        self.view.clone()
    }
    /// The merged workspace, read from outside.
    pub fn host_view(&self) -> HostView {
        self.host_view.clone()
    }
}
