//! The harness's handle on a sandbox.

pub(crate) mod files;
pub(crate) mod host_view;
pub(crate) mod job;
pub(crate) mod listener;
mod running;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::net::UnixStream;

use crate::protocol::{MARKER, PROCESS_REQUEST, ProcessRequest, Ready, Step, StepError};
use crate::{HostView, Isolation, Limits, SandboxError, Spec, View, awake, plan, wire};

/// A guest can hang in part, as when its file server stalls, and still keep its tunnel alive. An
/// emulated one may need minutes to remove a large folder.
const TO_ANSWER: Duration = Duration::from_secs(600);

/// A running sandbox. Dropping it kills everything inside, and returns once all is gone.
pub struct Sandbox {
    control: UnixStream,
    env: BTreeMap<OsString, OsString>,
    limits: Limits,
    view: View,
    host_view: HostView,
    landlock: bool,
    isolation: Isolation,
    workspace: PathBuf,
    temporary: PathBuf,
    _supervisor: Supervisor,
}

/// The process outside the namespaces that ends them when the control socket closes. The kernel
/// closes it however the harness dies, and a thread that ends does not.
struct Supervisor {
    process: Child,
    control: std::os::unix::net::UnixStream,
}

impl Supervisor {
    fn start() -> io::Result<(Supervisor, UnixStream)> {
        let (control, theirs) = std::os::unix::net::UnixStream::pair()?;
        let ours = wire::asynchronous(control.try_clone()?)?;
        let process = std::process::Command::new("/proc/self/exe")
            .arg0("donegate-sandbox")
            .env_clear()
            .env(MARKER, "1")
            // The dynamic loader may need this variable to start the program at all.
            .envs(std::env::var_os("LD_LIBRARY_PATH").map(|paths| ("LD_LIBRARY_PATH", paths)))
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Ctrl-C is for the harness, which may want a last look at the workspace.
            .process_group(0)
            .spawn()?;
        Ok((Supervisor { process, control }, ours))
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // Either fails only if the supervisor is gone already.
        let _ = self.control.shutdown(Shutdown::Both);
        let _ = self.process.wait();
    }
}

impl Sandbox {
    /// Builds a sandbox. Its workspace is an overlay where the machine allows that, else a copy.
    pub async fn start(spec: Spec) -> Result<Sandbox, SandboxError> {
        Self::build(spec, true).await
    }

    /// Builds a sandbox whose workspace is a copy, as on a machine that allows no overlay.
    pub async fn start_on_copy(spec: Spec) -> Result<Sandbox, SandboxError> {
        Self::build(spec, false).await
    }

    async fn build(spec: Spec, try_overlay: bool) -> Result<Sandbox, SandboxError> {
        let (supervisor, mut control) = Supervisor::start().step("start this program again")?;
        let plan = plan::plan(&spec, try_overlay)?;
        wire::send_async(&control, &wire::frame(&plan)?, &[]).await.map_err(lost)?;
        let (ready, folder) =
            wire::receive_async::<Result<Ready, StepError>>(&mut control).await.map_err(lost)?;
        let Ready { overlay, landlock } = ready?;
        let view = if overlay {
            View::Overlay { upper: spec.scratch.join("upper") }
        } else {
            View::Copy { folder: spec.scratch.join("copy") }
        };
        let host_view = HostView { folder: Arc::new(folder.ok_or_else(no_file)?) };
        Ok(Sandbox {
            control,
            workspace: plan.workspace.to_path_buf(),
            temporary: plan::temporary(&spec),
            isolation: plan.isolation,
            env: plan.env,
            limits: spec.limits,
            view,
            host_view,
            landlock,
            _supervisor: supervisor,
        })
    }

    pub fn isolation(&self) -> &Isolation {
        &self.isolation
    }

    /// Where commands find the workspace: the spec's path, except under Landlock alone.
    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// The private folder for temporary files: `/tmp`, except under Landlock alone.
    pub fn temporary(&self) -> &Path {
        &self.temporary
    }

    /// Kills every process that any command started, and waits until they are gone.
    pub async fn end_processes(&self) -> Result<(), SandboxError> {
        let mut socket = self.send_request(PROCESS_REQUEST, &ProcessRequest::EndAll, &[]).await?;
        in_time(self.answer_limit(), wire::receive_async::<()>(&mut socket)).await?;
        Ok(())
    }

    /// The variables that every command gets.
    pub fn env(&self) -> &BTreeMap<OsString, OsString> {
        &self.env
    }

    /// Where the workspace's changes are stored on the host.
    pub fn view(&self) -> View {
        self.view.clone()
    }

    /// The merged workspace, for reading from outside.
    pub fn host_view(&self) -> HostView {
        self.host_view.clone()
    }

    /// Whether the kernel has Landlock, which then repeats the rules of the mounts.
    pub fn has_landlock(&self) -> bool {
        self.landlock
    }

    /// Sends a request on a new socket, on which its answer will come.
    async fn send_request(
        &self,
        kind: u8,
        request: &impl Serialize,
        files: &[BorrowedFd<'_>],
    ) -> Result<UnixStream, SandboxError> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        // Write what fits first, so that the other side wakes once and finds the request there.
        let frame = wire::frame(request)?;
        let sent = wire::send_some(&ours, &frame, &[])?;
        let files = [&[theirs.as_fd()], files].concat();
        wire::send_async(&self.control, &[kind], &files).await.map_err(lost)?;
        drop(theirs);
        let socket = UnixStream::from_std(ours)?;
        in_time(self.answer_limit(), wire::send_async(&socket, &frame[sent..], &[])).await?;
        Ok(socket)
    }

    fn answer_limit(&self) -> Option<Duration> {
        self.isolation.is_tunnelled().then_some(TO_ANSWER)
    }
}

async fn in_time<T>(
    limit: Option<Duration>,
    exchange: impl Future<Output = io::Result<T>>,
) -> Result<T, SandboxError> {
    let Some(limit) = limit else { return exchange.await.map_err(lost) };
    let hung = |_| io::Error::new(io::ErrorKind::TimedOut, "it left a request unanswered");
    awake::timeout(limit, exchange).await.map_err(hung)?.map_err(lost)
}

/// Treats a closed socket as the end of the sandbox.
fn lost(error: io::Error) -> SandboxError {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    match error.kind() {
        BrokenPipe | ConnectionReset | UnexpectedEof => SandboxError::Ended,
        _ => SandboxError::Io(error),
    }
}

/// The kernel drops a descriptor in transit when the receiver has too many open.
fn no_file() -> SandboxError {
    SandboxError::Io(rustix::io::Errno::MFILE.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_request_that_a_guest_never_answers_is_an_error() {
        let (mut ours, _silent) = UnixStream::pair().unwrap();
        let answer = in_time(Some(Duration::ZERO), wire::receive_async::<()>(&mut ours)).await;
        assert!(answer.unwrap_err().to_string().contains("unanswered"));
    }
}
