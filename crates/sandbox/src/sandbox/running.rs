//! Running a command and reading its output.

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::net::{Shutdown, shutdown};
use rustix::pipe::{PipeFlags, pipe_with};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::net::unix::pipe::Receiver;

use super::lost;
use crate::protocol::{PROCESS_REQUEST, ProcessRequest};
use crate::{Captured, Command, Ending, Output, Sandbox, SandboxError, awake, wire};

const PIPE_BYTES: usize = 64 << 10;

/// A guest can hang in part, and still keep its tunnel alive.
const TO_END: Duration = Duration::from_secs(120);

impl Sandbox {
    /// Runs a command until its first process ends. What that left running goes on, and its
    /// later output is discarded. Dropping the future kills all that the command started.
    pub async fn run(&self, command: Command) -> Result<Output, SandboxError> {
        let mut kept = [Captured::new(self.limits.output), Captured::new(self.limits.output)];
        let mut running = self.launch(command, false, None).await?;
        let ending = running
            .until_ended(|stream, bytes| {
                kept[stream].push(bytes);
                Ok(())
            })
            .await?;
        running.discard_the_rest();
        let [stdout, stderr] = kept;
        Ok(Output { ending, stdout, stderr })
    }

    /// Runs a command on this process's standard streams.
    ///
    /// They are relayed through pipes, so the command never holds the terminal or a host file.
    /// Input is read ahead and output is written with blocking calls: this suits a program that
    /// does nothing else.
    pub async fn run_attached(&self, command: Command) -> Result<Ending, SandboxError> {
        let (theirs, ours) = pipe()?;
        let mut running = self.launch(command, false, Some(theirs)).await?;
        // A read of a terminal cannot be cancelled, so nothing may wait for this thread.
        std::thread::Builder::new().spawn(move || relay_input(ours))?;
        let ending = running.until_ended(|stream, bytes| match stream {
            0 => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
            _ => io::stderr().write_all(bytes),
        });
        match ending.await {
            Err(SandboxError::Io(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
                Ok(Ending::Signalled(libc::SIGPIPE))
            }
            ending => {
                running.discard_the_rest();
                ending
            }
        }
    }

    pub(super) async fn launch(
        &self,
        command: Command,
        job: bool,
        stdin: Option<OwnedFd>,
    ) -> Result<Running, SandboxError> {
        let (stdout, their_stdout) = pipe()?;
        let (stderr, their_stderr) = (!command.merge_stderr).then(pipe).transpose()?.unzip();
        let mut files =
            vec![their_stdout.as_fd(), their_stderr.as_ref().unwrap_or(&their_stdout).as_fd()];
        files.extend(stdin.as_ref().map(AsFd::as_fd));
        let timeout = command.timeout;
        let request = ProcessRequest::Run { command, job };
        let socket = self.send_request(PROCESS_REQUEST, &request, &files).await?;
        let streams = [OutputPipe::new(Some(stdout))?, OutputPipe::new(stderr)?];
        Ok(Running { socket, timeout, streams })
    }
}

/// Not `io::copy`, whose `splice` would hold the pipe's lock while it waits for input.
fn relay_input(pipe: OwnedFd) -> io::Result<()> {
    use io::BufRead;
    let (mut input, mut pipe) = (io::stdin().lock(), std::fs::File::from(pipe));
    loop {
        let bytes = input.fill_buf()?;
        if bytes.is_empty() {
            return Ok(());
        }
        pipe.write_all(bytes)?;
        let length = bytes.len();
        input.consume(length);
    }
}

/// A pipe that another user may open again, as `echo >/dev/stderr` does.
fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (read, write) = pipe_with(PipeFlags::CLOEXEC)?;
    rustix::fs::fchmod(&read, 0o666.into())?;
    Ok((read, write))
}

/// A command that was sent to the sandbox.
pub(super) struct Running {
    pub socket: UnixStream,
    timeout: Option<Duration>,
    streams: [OutputPipe; 2],
}

impl Running {
    /// Hands output to `sink`, with 0 for standard output and 1 for standard error, until the
    /// command's first process has ended and all that it wrote is read.
    pub(super) async fn until_ended(
        &mut self,
        mut sink: impl FnMut(usize, &[u8]) -> io::Result<()>,
    ) -> Result<Ending, SandboxError> {
        let answer = ending(&mut self.socket, self.timeout);
        let ending = read_until(&mut self.streams, answer, &mut sink).await?.map_err(lost)?;
        self.read_waiting(sink)?;
        Ok(ending)
    }

    /// Hands output to `sink` until the sandbox closes the request's socket.
    pub(super) async fn until_hung_up(
        &mut self,
        mut sink: impl FnMut(usize, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let _hung_up = read_until(&mut self.streams, self.socket.read_u8(), &mut sink).await?;
        self.read_waiting(sink)
    }

    fn read_waiting(
        &mut self,
        mut sink: impl FnMut(usize, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        self.streams
            .iter_mut()
            .enumerate()
            .try_for_each(|(index, stream)| sink(index, stream.waiting()?))
    }

    /// Keeps the pipes open and empty, or a server left running would block or die as it logs.
    fn discard_the_rest(self) {
        for mut stream in self.streams.into_iter().filter(|stream| stream.pipe.is_some()) {
            tokio::spawn(async move {
                while stream.next().await.is_ok_and(|bytes| !bytes.is_empty()) {}
            });
        }
    }
}

/// The harness enforces the time limit, because the sandbox goes on while the harness is stopped: a
/// command would block on its unread output, and use up its time.
async fn ending(socket: &mut UnixStream, timeout: Option<Duration>) -> io::Result<Ending> {
    let Some(timeout) = timeout else { return Ok(wire::receive_async::<Ending>(socket).await?.0) };
    let twin = socket.as_fd().try_clone_to_owned()?;
    let mut answer = std::pin::pin!(wire::receive_async::<Ending>(socket));
    if let Ok(answer) = awake::timeout(timeout, &mut answer).await {
        return Ok(answer?.0);
    }
    // It fails only if the sandbox has hung up first, and then so does the answer.
    let _ = shutdown(twin, Shutdown::Write);
    let answer = awake::timeout(TO_END, answer).await.map_err(|_| {
        io::Error::new(io::ErrorKind::TimedOut, "it did not end a command whose time was up")
    })?;
    Ok(match answer?.0 {
        Ending::Signalled(libc::SIGKILL) => Ending::TimedOut,
        by_itself => by_itself,
    })
}

async fn read_until<T>(
    [stdout, stderr]: &mut [OutputPipe; 2],
    event: impl Future<Output = T>,
    sink: &mut impl FnMut(usize, &[u8]) -> io::Result<()>,
) -> io::Result<T> {
    let mut event = std::pin::pin!(event);
    loop {
        tokio::select! {
            outcome = &mut event => return Ok(outcome),
            bytes = stdout.next() => sink(0, bytes?)?,
            bytes = stderr.next() => sink(1, bytes?)?,
        }
    }
}

struct OutputPipe {
    /// `None` once every writer has closed it.
    pipe: Option<Receiver>,
    buffer: Vec<u8>,
}

impl OutputPipe {
    fn new(pipe: Option<OwnedFd>) -> io::Result<Self> {
        let pipe = pipe.map(|pipe| {
            rustix::io::ioctl_fionbio(&pipe, true)?;
            Receiver::from_owned_fd_unchecked(pipe)
        });
        Ok(Self { pipe: pipe.transpose()?, buffer: Vec::with_capacity(PIPE_BYTES) })
    }

    /// The next bytes. At the end it gives none, once, and then never returns.
    async fn next(&mut self) -> io::Result<&[u8]> {
        let Some(pipe) = &mut self.pipe else { return std::future::pending().await };
        self.buffer.clear();
        if pipe.read_buf(&mut self.buffer).await? == 0 {
            self.pipe = None;
        }
        Ok(&self.buffer)
    }

    /// What is in the pipe now, and no more: a process left running may write for ever.
    fn waiting(&mut self) -> io::Result<&[u8]> {
        self.buffer.clear();
        if let Some(pipe) = &self.pipe {
            self.buffer.reserve(rustix::io::ioctl_fionread(pipe)? as usize);
            match rustix::io::read(pipe, rustix::buffer::spare_capacity(&mut self.buffer)) {
                Ok(0) => self.pipe = None,
                Ok(_) | Err(rustix::io::Errno::AGAIN) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(&self.buffer)
    }
}
