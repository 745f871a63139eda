//! The process of a local MCP server, which never outlives the harness.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use donegate_core::settings::{CommandLine, McpSettings};
use donegate_core::text::readable;
use donegate_host::environment::Environment;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use secrecy::SecretString;
use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::process::{self, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::Reason;

/// Variables that any program needs, and that hold no secret.
const INHERITED: [&str; 6] = ["PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR"];
/// A shorter value is a switch or a number, and redacting it would damage ordinary text.
const SHORTEST_SECRET: usize = 8;
const STDERR_TAIL_BYTES: usize = 2000;
const GRACE: Duration = Duration::from_secs(2);

/// Leads the server's process group, and kills it once the pipe from the harness closes.
/// `PR_SET_PDEATHSIG` would reach only a launcher such as `npx` or `uvx`, and not its child.
const WATCHDOG: &str = "trap '' TERM; read -r _; kill -TERM 0; sleep 2; kill -KILL 0";

pub(super) struct Child {
    watchdog: process::Child,
    server: process::Child,
    stderr_tail: Arc<Mutex<VecDeque<u8>>>,
    listener: JoinHandle<()>,
    _scratch: TempDir,
}

impl Child {
    pub(super) fn start(
        line: &CommandLine,
        settings: &McpSettings,
        env: &Environment,
        secrets: &mut Vec<SecretString>,
    ) -> Result<(Self, (ChildStdout, ChildStdin)), Reason> {
        if let Some(folder) = settings.folder.as_ref().filter(|folder| !folder.is_dir()) {
            return Err(Reason::NoFolder(folder.clone()));
        }
        let (program, arguments) = match line {
            CommandLine::Shell(script) => ("/bin/sh", &["-c".to_owned(), script.clone()][..]),
            CommandLine::Argv(words) => match words.as_slice() {
                [program, arguments @ ..] => (program.as_str(), arguments),
                [] => return Err(Reason::NoTransport),
            },
        };
        let mut command = Command::new(program);
        command.args(arguments).env_clear();
        command.envs(INHERITED.iter().filter_map(|name| env.get_key_value(OsStr::new(name))));
        command.envs(&settings.env);
        for name in &settings.pass_env {
            let value = env.get(OsStr::new(name)).filter(|value| !value.is_empty());
            let value = value.ok_or_else(|| Reason::MissingVariable(name.clone()))?;
            command.env(name, value);
            let text = value.to_string_lossy();
            secrets.extend((text.trim().len() >= SHORTEST_SECRET).then(|| text.trim().into()));
        }
        Self::spawn(command, settings)
            .map_err(|source| Reason::NotStarted { program: program.into(), source })
    }

    fn spawn(
        mut command: Command,
        settings: &McpSettings,
    ) -> io::Result<(Self, (ChildStdout, ChildStdin))> {
        // Not the repository: `npx` and `python -m` would run code that an applied patch put there.
        let scratch = tempfile::Builder::new().prefix("donegate-mcp-").tempdir()?;
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG]).env_clear().current_dir("/").process_group(0);
        let watchdog =
            watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let group = group_of(&watchdog).ok_or(io::ErrorKind::NotFound)?;
        command.current_dir(settings.folder.as_deref().unwrap_or(scratch.path()));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut server = command.process_group(group.as_raw_pid()).spawn()?;
        let pipes = server.stdout.take().zip(server.stdin.take()).zip(server.stderr.take());
        let (pipes, stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let stderr_tail = Arc::default();
        let listener = tokio::spawn(listen(stderr, Arc::clone(&stderr_tail)));
        Ok((Self { watchdog, server, stderr_tail, listener, _scratch: scratch }, pipes))
    }

    /// Waits for a server whose input was closed, then asks it to end, then ends its whole group.
    /// Gives the end of what it wrote to standard error.
    pub(super) async fn end(mut self) -> String {
        if timeout(GRACE, self.server.wait()).await.is_err() {
            drop(self.watchdog.stdin.take());
            let _ = timeout(GRACE, self.server.wait()).await;
        }
        // The watchdog is not yet reaped, so no other process can have the group's id.
        if let Some(group) = group_of(&self.watchdog) {
            let _ = kill_process_group(group, Signal::KILL);
        }
        let _ = tokio::join!(self.server.kill(), self.watchdog.wait());
        // A daemon that left the group may still hold the pipe.
        let _ = timeout(GRACE / 10, &mut self.listener).await;
        self.listener.abort();
        let mut tail = self.stderr_tail.lock();
        let is_cut = tail.len() == STDERR_TAIL_BYTES;
        let text = readable(tail.make_contiguous());
        // Half a line could hold half a secret, which no redaction finds.
        let whole = if is_cut { text.split_once('\n').map_or("", |(_, rest)| rest) } else { &text };
        whole.trim().to_owned()
    }
}

fn group_of(watchdog: &process::Child) -> Option<Pid> {
    Pid::from_raw(watchdog.id()?.try_into().ok()?)
}

/// Reads for as long as the server writes, since a full pipe would stop it.
async fn listen(mut stderr: ChildStderr, stderr_tail: Arc<Mutex<VecDeque<u8>>>) {
    let mut chunk = [0; 8192];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        let mut tail = stderr_tail.lock();
        tail.extend(&chunk[..length]);
        let excess = tail.len().saturating_sub(STDERR_TAIL_BYTES);
        tail.drain(..excess);
    }
}
