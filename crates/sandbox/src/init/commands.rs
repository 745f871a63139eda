//! Starting commands, and ending them with all that they started.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::fs::Access;
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};

use super::processes;
use crate::protocol::Plan;
use crate::{Command, Ending, NotStarted, wire};

/// How long to wait for killed processes. One that is stuck in the kernel runs no more of its code.
const KILL_TIMEOUT: Duration = Duration::from_secs(10);

/// The commands whose request socket is still open, by tag (see [`processes`]).
pub(super) struct Commands<'a> {
    plan: &'a Plan,
    open: BTreeMap<u64, OpenCommand>,
    last_tag: u64,
}

struct OpenCommand {
    socket: UnixStream,
    /// The first process, until its ending is reported.
    process: Option<Pid>,
    job: bool,
}

impl<'a> Commands<'a> {
    pub(super) fn new(plan: &'a Plan) -> Self {
        Self { plan, open: BTreeMap::new(), last_tag: processes::first_tag() }
    }

    pub(super) fn sockets(&self) -> impl Iterator<Item = (u64, BorrowedFd<'_>)> {
        self.open.iter().map(|(tag, open)| (*tag, open.socket.as_fd()))
    }

    pub(super) fn start(
        &mut self,
        command: &Command,
        job: bool,
        streams: impl Iterator<Item = OwnedFd>,
        socket: UnixStream,
    ) {
        self.last_tag += 1;
        match processes::tag_next_children(self.last_tag)
            .and_then(|()| self.spawn(command, streams))
        {
            Ok(process) => {
                self.open.insert(self.last_tag, OpenCommand { socket, process, job });
            }
            Err(error) => drop(wire::send(&socket, &Ending::NotStarted(not_started(&error)), &[])),
        }
    }

    fn spawn(
        &self,
        command: &Command,
        mut streams: impl Iterator<Item = OwnedFd>,
    ) -> io::Result<Option<Pid>> {
        let (name, arguments) = command.argv.split_first().ok_or(Errno::NOENT)?;
        // After `chmod -R 644 .` no command could start, not even the one that would undo it.
        if rustix::fs::access(&*self.plan.workspace, Access::EXEC_OK).is_err() {
            rustix::fs::chmod(&*self.plan.workspace, 0o755.into())?;
        }
        let child = std::process::Command::new(self.find(name, command)?)
            .arg0(name)
            .args(arguments)
            .env_clear()
            .envs(&self.plan.env)
            .envs(&command.env)
            .current_dir(&*self.plan.workspace)
            .stdout(streams.next().ok_or(Errno::MFILE)?)
            .stderr(streams.next().ok_or(Errno::MFILE)?)
            .stdin(streams.next().map_or_else(Stdio::null, Stdio::from))
            .process_group(0)
            .spawn()?;
        Ok(Pid::from_raw(child.id() as i32))
    }

    /// Given a bare name, the standard library would search by way of a slow `fork`.
    fn find(&self, name: &str, command: &Command) -> io::Result<PathBuf> {
        if name.contains('/') {
            return Ok(name.into());
        }
        let path = command.env.get("PATH").map(OsStr::new);
        let path = path.or_else(|| Some(self.plan.env.get(OsStr::new("PATH"))?));
        std::env::split_paths(path.unwrap_or_default())
            .map(|folder| self.plan.workspace.join(folder).join(name))
            .find(|file| rustix::fs::access(file, Access::EXEC_OK).is_ok() && file.is_file())
            .ok_or_else(|| Errno::NOENT.into())
    }

    /// Collects the processes that have ended, orphans too, and reports the commands among them.
    pub(super) fn reap(&mut self) {
        while let Ok(Some((process, status))) = process::wait(WaitOptions::NOHANG) {
            if let Some((tag, _)) = self.open.iter().find(|(_, open)| open.process == Some(process))
            {
                self.report(*tag, &ending(status));
            }
        }
    }

    /// Kills a command whose request socket the harness has closed.
    pub(super) fn cancel(&mut self, tag: u64) {
        if self.open.contains_key(&tag) {
            self.end(tag, Ending::Signalled(libc::SIGKILL));
            self.open.remove(&tag);
        }
    }

    /// Kills what one command started, and reports `ending` once that is gone.
    pub(super) fn end(&mut self, tag: u64, ending: Ending) {
        let first = self.open.get_mut(&tag).and_then(|open| open.process.take());
        if let Some(first) = first {
            // The group covers most processes, including any that changed their tag.
            let _ = process::kill_process_group(first, Signal::KILL);
            let _ = process::kill_process(first, Signal::KILL);
        }
        self.until_gone(|| {
            let tagged = processes::all().filter(|(_, theirs)| *theirs == tag);
            tagged
                .filter(|(process, _)| process::kill_process(*process, Signal::KILL).is_ok())
                .count()
                > 0
        });
        if first.is_some() {
            self.report(tag, &ending);
        }
    }

    pub(super) fn end_all(&mut self, ending: &Ending) {
        let running =
            self.open.iter_mut().filter_map(|(tag, open)| open.process.take().map(|_| *tag));
        let running: Vec<_> = running.collect();
        self.until_gone(processes::kill_all);
        for tag in running {
            self.report(tag, ending);
        }
    }

    /// Repeats `kill` until it finds no process, since one may fork during the search.
    fn until_gone(&mut self, kill: impl Fn() -> bool) {
        let started = Instant::now();
        while kill() && started.elapsed() < KILL_TIMEOUT {
            std::thread::sleep(Duration::from_micros(200));
            self.reap();
        }
    }

    fn report(&mut self, tag: u64, ending: &Ending) {
        let Some(open) = self.open.get_mut(&tag) else { return };
        open.process = None;
        // If the harness has hung up, the entry stays, so that the next poll cancels the command.
        if wire::send(&open.socket, ending, &[]).is_ok() && !open.job {
            self.open.remove(&tag);
        }
    }
}

fn ending(status: WaitStatus) -> Ending {
    match status.terminating_signal() {
        Some(libc::SIGXFSZ) => Ending::DiskFull,
        Some(signal) => Ending::Signalled(signal),
        None => Ending::Exited(status.exit_status().unwrap_or(-1)),
    }
}

fn not_started(error: &io::Error) -> NotStarted {
    match Errno::from_io_error(error) {
        Some(Errno::NOENT | Errno::NOTDIR) => NotStarted::NotFound,
        Some(Errno::ACCESS | Errno::NOEXEC) => NotStarted::NotExecutable,
        Some(Errno::AGAIN) => NotStarted::TooManyProcesses,
        _ => NotStarted::Other(error.to_string()),
    }
}
