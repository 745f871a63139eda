//! One command outside the sandbox, with bounded time and output.
//!
//! It runs in a session of its own, so Ctrl-C at the terminal does not reach it, and a prompt for
//! a password fails at once instead of hanging.

mod commit_lock;
pub mod deadline;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use donegate_core::run::CommitEnding;
use donegate_core::settings::CommandLine;
use donegate_core::text::readable;
use donegate_sandbox::Captured;
use process_wrap::tokio::{ChildWrapper, CommandWrap, ProcessSession};
use rustix::process::Signal;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use crate::environment::Environment;
pub use commit_lock::CommitLock;
pub use deadline::Deadline;

const MAX_OUTPUT: u64 = 128 << 10;
const GRACE: Duration = Duration::from_secs(2);

/// Reads a process group id, and then a line that means "the command has ended". If the harness
/// dies in between, it kills the group. It then drains the output, to spare writers a SIGPIPE.
const WATCHDOG: &str = r#"read -r group; read -r _ || [ -z "$group" ] || kill -KILL "-$group"
exec cat <&1 >/dev/null"#;
/// Moves the lock from standard input, which shells replace, to a descriptor that they pass on.
const WITH_LOCK: &str = r#"exec "$@" 9<&0 </dev/null"#;
const PLAIN: &str = r#"exec "$@""#;

pub struct Process<'a> {
    line: CommandLine,
    folder: PathBuf,
    env: Environment,
    limit: Duration,
    input: &'a [u8],
    lock: Option<&'a CommitLock>,
    stdout: Option<File>,
}

pub struct Ended {
    pub ending: Ending,
    /// Standard error, and standard output unless that went to a file.
    pub output: Captured,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Ending {
    #[error("exited with {0}")]
    Exited(i32),
    #[error("was ended by signal {0}")]
    Signalled(i32),
    #[error("was stopped at its time limit of {}", humantime::format_duration(*.0))]
    TimedOut(Duration),
    #[error("could not start: {0}")]
    NotStarted(String),
}

impl From<&Ending> for CommitEnding {
    fn from(ending: &Ending) -> Self {
        match ending {
            Ending::Exited(0) => Self::Succeeded,
            Ending::Exited(_) | Ending::NotStarted(_) => Self::Failed,
            Ending::Signalled(_) | Ending::TimedOut(_) => Self::CutOff,
        }
    }
}

impl Ended {
    pub fn succeeded(&self) -> bool {
        self.ending == Ending::Exited(0)
    }

    /// The output as text. After a failure, its first line says how `what` ended.
    pub fn account(&self, what: &str) -> String {
        let output = readable(&self.output.bytes());
        match self.succeeded() {
            true => output.trim().into(),
            false => format!("{what} {}.\n{}", self.ending, output.trim()).trim().into(),
        }
    }
}

impl<'a> Process<'a> {
    pub fn new(line: CommandLine, folder: &Path, env: &Environment, limit: Duration) -> Self {
        Self {
            line,
            folder: folder.into(),
            env: env.clone(),
            limit,
            input: &[],
            lock: None,
            stdout: None,
        }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.into(), value.as_ref().into());
        self
    }

    pub fn folder(self, folder: PathBuf) -> Self {
        Self { folder, ..self }
    }

    pub fn input(self, input: &'a [u8]) -> Self {
        Self { input, ..self }
    }

    pub fn stdout(self, file: File) -> Self {
        Self { stdout: Some(file), ..self }
    }

    /// With a lock the command is a commit: it gets no input, and goes on if the harness dies. Any
    /// other command dies with the harness, or when its future is dropped.
    pub fn holding(self, lock: Option<&'a CommitLock>) -> Self {
        Self { lock, ..self }
    }

    pub async fn run(mut self) -> Ended {
        let mut output = Captured::new(MAX_OUTPUT);
        let ending = match self.spawn() {
            Ok((child, reader, watchdog)) => self.watch(child, reader, watchdog, &mut output).await,
            Err(_) if !self.folder.is_dir() => {
                Ending::NotStarted(format!("its folder {} is gone", self.folder.display()))
            }
            Err(error) => Ending::NotStarted(error.to_string()),
        };
        Ended { ending, output }
    }

    fn spawn(&mut self) -> io::Result<(Box<dyn ChildWrapper>, pipe::Receiver, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        let mut watchdog_pipe = self.spawn_watchdog(&reader)?;
        let reader = pipe::Receiver::from_owned_fd(reader.into())?;
        let (launcher, stdin) = match self.lock {
            Some(lock) => (WITH_LOCK, lock.share()?.into()),
            None => (PLAIN, file_with(self.input)?),
        };
        let mut command = Command::new("/bin/sh");
        command.args(["-c", launcher, "donegate"]);
        command.args(self.lock.and_then(|lock| lock.deadline).iter().flat_map(Deadline::wrapper));
        match &self.line {
            CommandLine::Shell(script) => command.args(["/bin/sh", "-c", script]),
            CommandLine::Argv(words) => command.args(words),
        };
        command.current_dir(&self.folder).env_clear().envs(&self.env).stdin(stdin);
        match self.stdout.take() {
            Some(file) => command.stdout(file),
            None => command.stdout(writer.try_clone()?),
        };
        command.stderr(writer);
        let child = CommandWrap::from(command).wrap(ProcessSession).spawn()?;
        let group = child.id().filter(|_| self.lock.is_none());
        let _ = writeln!(watchdog_pipe, "{}", group.map(|id| id.to_string()).unwrap_or_default());
        Ok((child, reader, watchdog_pipe))
    }

    /// The watchdog holds the lock too, in case the command closes its inherited descriptors.
    fn spawn_watchdog(&self, output: &PipeReader) -> io::Result<PipeWriter> {
        let (input, watchdog_pipe) = io::pipe()?;
        // Reopened, since a duplicated descriptor would become non-blocking along with ours.
        let output = File::open(format!("/proc/self/fd/{}", output.as_raw_fd()))?;
        let lock = self.lock.map(CommitLock::share).transpose()?;
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG]).env_clear().current_dir("/").process_group(0);
        watchdog
            .stdin(input)
            .stdout(output)
            .stderr(lock.map_or(Stdio::null(), Into::into))
            .spawn()?;
        Ok(watchdog_pipe)
    }

    async fn watch(
        &self,
        mut child: Box<dyn ChildWrapper>,
        mut reader: pipe::Receiver,
        mut watchdog_pipe: PipeWriter,
        output: &mut Captured,
    ) -> Ending {
        let mut chunk = vec![0; 64 << 10];
        let listen = async {
            while let Ok(length @ 1..) = reader.read(&mut chunk).await {
                output.push(&chunk[..length]);
            }
            std::future::pending().await
        };
        let ending = tokio::select! {
            ending = wait(&mut *child, self.limit) => ending,
            never = listen => never,
        };
        // Read once, not to the end: a process left in the background may keep the pipe open.
        if let Ok(length) = rustix::io::read(&reader, &mut chunk[..]) {
            output.push(&chunk[..length]);
        }
        let _ = writeln!(watchdog_pipe);
        if let (Some(lock), Ending::Exited(_)) = (self.lock, &ending) {
            // If unlocking fails, the action's check waits for the lock, as it does after a crash.
            let _ = lock.unlock();
        }
        ending
    }
}

async fn wait(child: &mut dyn ChildWrapper, limit: Duration) -> Ending {
    let Ok(status) = timeout(limit, child.wait()).await else {
        let _ = child.signal(Signal::TERM.as_raw());
        let _ = timeout(GRACE, child.wait()).await;
        sleep(GRACE / 20).await;
        let _ = child.start_kill();
        return Ending::TimedOut(limit);
    };
    let status = status.ok();
    match status.and_then(|status| status.code()) {
        Some(code) => Ending::Exited(code),
        None => Ending::Signalled(status.and_then(|status| status.signal()).unwrap_or_default()),
    }
}

/// A file and not a pipe, so that a command which never reads it cannot block the harness.
fn file_with(content: &[u8]) -> io::Result<Stdio> {
    if content.is_empty() {
        return Ok(Stdio::null());
    }
    let mut file = tempfile::tempfile()?;
    file.write_all(content)?;
    file.rewind()?;
    Ok(file.into())
}
