//! PID 1: it builds the sandbox around itself, and then serves the harness.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::Sender;

use rustix::event::{PollFd, PollFlags, poll};

use super::commands::Commands;
use super::host_mounts::HostMounts;
use super::layers::WorkspaceKind;
use super::{confine, files, memory, renames, root, sys};
use crate::protocol::{FILE_REQUEST, Plan, ProcessRequest, Ready, Step, StepError};
use crate::{Ending, wire};

pub(super) fn main(
    plan: &Plan,
    host_mounts: HostMounts,
    is_root: bool,
    control: &UnixStream,
    supervisor: UnixStream,
) -> Result<(), StepError> {
    let kind = enter(plan, host_mounts, is_root)?;
    // These count against the limit on processes: the threads for commands, files and memory, the
    // one for renames, and the two of a non-root supervisor, which joins the user namespace.
    let own_threads = 3 + u64::from(kind == WorkspaceKind::Overlay) + if is_root { 0 } else { 2 };
    let landlock = confine::confine(plan, own_threads)?;

    run(plan, kind, landlock, control, supervisor)
}

/// Sets up the new namespaces, and keeps their capabilities.
pub(super) fn enter(
    plan: &Plan,
    mut host_mounts: HostMounts,
    is_root: bool,
) -> Result<WorkspaceKind, StepError> {
    rustix::process::setsid().step("start a session")?;
    // If the machine runs out of memory, the OOM killer should pick the sandbox first.
    let _ = fs::write("/proc/self/oom_score_adj", "500");
    rustix::system::sethostname(b"sandbox").step("use the new namespaces")?;
    sys::bring_up_loopback().step("bring up the loopback interface")?;
    host_mounts.open_the_rest(plan)?;
    if is_root {
        confine::stop_being_root(plan.user).step("stop being root")?;
    }
    root::build(plan, host_mounts)
}

/// Tells the harness that the sandbox is ready, and serves it.
pub(super) fn run(
    plan: &Plan,
    kind: WorkspaceKind,
    landlock: bool,
    control: &UnixStream,
    supervisor: UnixStream,
) -> Result<(), StepError> {
    let server = Server::start(plan, kind, control, supervisor).step("start serving")?;
    let workspace = File::open(&*plan.workspace).step("open the workspace")?;
    let ready = Ok::<_, StepError>(Ready { overlay: kind == WorkspaceKind::Overlay, landlock });
    wire::send(control, &ready, &[workspace.as_fd()]).step("report to the harness")?;
    drop(workspace);
    // The loop ends when the harness or the supervisor has gone, so there is nobody to tell.
    let _ = server.run();
    Ok(())
}

pub(super) struct Server<'a> {
    control: &'a UnixStream,
    /// Sends a byte each time that the disk limit is passed.
    supervisor: UnixStream,
    /// Sends the tag of the command to end each time that a watched limit is passed, and why.
    memory: UnixStream,
    child_endings: OwnedFd,
    files: Sender<UnixStream>,
    commands: Commands<'a>,
}

impl<'a> Server<'a> {
    pub(super) fn start(
        plan: &'a Plan,
        kind: WorkspaceKind,
        control: &'a UnixStream,
        supervisor: UnixStream,
    ) -> io::Result<Self> {
        let files = files::serve(plan.workspace.to_path_buf())?;
        let memory = memory::watch(plan)?;
        let not_counted = match kind {
            WorkspaceKind::Overlay => renames::serve().map(|()| 0)?,
            WorkspaceKind::Copy { bytes } => bytes,
        };
        wire::send(&supervisor, &not_counted, &[])?;
        let child_endings = sys::child_endings()?;
        let commands = Commands::new(plan);
        Ok(Self { control, supervisor, memory, child_endings, files, commands })
    }

    pub(super) fn run(mut self) -> io::Result<()> {
        loop {
            let ([request, child_ended, disk_full, out_of_memory], hung_up) = self.wait()?;
            if child_ended {
                rustix::io::read(&self.child_endings, &mut [0; 8])?;
                self.commands.reap();
            }
            for tag in hung_up {
                self.commands.cancel(tag);
            }
            if disk_full {
                wire::receive_byte(&self.supervisor)?;
                self.commands.end_all(&Ending::DiskFull);
            }
            if out_of_memory {
                let (tag, ending) = wire::receive(&self.memory)?;
                self.commands.end(tag, ending);
                wire::send(&self.memory, &(), &[])?;
            }
            if request {
                self.accept()?;
            }
        }
    }

    /// Which of the fixed sources are ready, and the commands whose request sockets were closed.
    fn wait(&self) -> io::Result<([bool; 4], Vec<u64>)> {
        let fixed = [
            self.control.as_fd(),
            self.child_endings.as_fd(),
            self.supervisor.as_fd(),
            self.memory.as_fd(),
        ];
        let sources = fixed.into_iter().chain(self.commands.sockets().map(|(_, socket)| socket));
        let mut events: Vec<_> =
            sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)).collect();
        match poll(&mut events, None) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let is_ready = |event: &PollFd| !event.revents().is_empty();
        let sockets = self.commands.sockets().zip(&events[fixed.len()..]);
        let hung_up =
            sockets.filter(|(_, event)| is_ready(event)).map(|((tag, _), _)| tag).collect();
        Ok((std::array::from_fn(|index| is_ready(&events[index])), hung_up))
    }

    /// Accepts the next request. One that the harness has cancelled is dropped.
    fn accept(&mut self) -> io::Result<()> {
        let (kind, files) = wire::receive_byte(self.control)?;
        let mut files = files.into_iter();
        let Some(socket) = files.next().map(UnixStream::from) else { return Ok(()) };
        if kind == FILE_REQUEST {
            return self.files.send(socket).map_err(io::Error::other);
        }
        match wire::receive(&socket) {
            Ok(ProcessRequest::Run { command, job }) => {
                self.commands.start(&command, job, files, socket)
            }
            Ok(ProcessRequest::EndAll) => {
                self.commands.end_all(&Ending::Signalled(libc::SIGKILL));
                let _ = wire::send(&socket, &(), &[]);
            }
            Err(_) => {}
        }
        Ok(())
    }
}
