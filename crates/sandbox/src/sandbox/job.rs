//! A command that runs in the background.

use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{Captured, Command, Ending, Sandbox, SandboxError};

/// A running command. Dropping it kills the command and all that it started.
pub struct Job {
    socket: UnixStream,
    /// Closes when every process of the job is gone.
    ending: watch::Receiver<Option<Ending>>,
    output: Arc<Mutex<[Captured; 2]>>,
    limit: u64,
}

impl Sandbox {
    pub async fn spawn(&self, command: Command) -> Result<Job, SandboxError> {
        let mut running = self.launch(command, true, None).await?;
        let socket = running.socket.as_fd().try_clone_to_owned()?.into();
        let limit = self.limits.output;
        let output = Arc::new(Mutex::new([Captured::new(limit), Captured::new(limit)]));
        let (ended, ending) = watch::channel(None);
        let kept = Arc::clone(&output);
        tokio::spawn(async move {
            let keep = |stream: usize, bytes: &[u8]| {
                kept.lock()[stream].push(bytes);
                Ok(())
            };
            // A sandbox that ends kills its processes.
            let ending =
                running.until_ended(keep).await.unwrap_or(Ending::Signalled(libc::SIGKILL));
            ended.send_replace(Some(ending));
            running.until_hung_up(keep).await
        });
        Ok(Job { socket, ending, output, limit })
    }
}

impl Job {
    /// How the command ended, or `None` if it still runs after `at_most`.
    pub async fn wait(&self, at_most: Duration) -> Option<Ending> {
        let mut ending = self.ending.clone();
        let ending = tokio::time::timeout(at_most, ending.wait_for(Option::is_some)).await;
        ending.ok()?.ok()?.clone()
    }

    /// Standard output and standard error since this was last called.
    pub fn take_output(&self) -> (Captured, Captured) {
        let mut output = self.output.lock();
        output.each_mut().map(|stream| std::mem::replace(stream, Captured::new(self.limit))).into()
    }

    /// Kills the command and all that it started, and waits until they are gone.
    pub async fn kill(&self) {
        self.hang_up();
        let mut ending = self.ending.clone();
        while ending.changed().await.is_ok() {}
    }

    fn hang_up(&self) {
        // It fails only if the sandbox has hung up first.
        let _ = self.socket.shutdown(Shutdown::Write);
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.hang_up();
    }
}
