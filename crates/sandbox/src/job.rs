//! A command that runs in the background.

use std::time::Duration;

use crate::{Captured, Ending};

/// A running command. Dropping it kills the command and all that it started.
pub struct Job {}

impl Job {
    /// How the command ended, or `None` if it still runs after `at_most`.
    pub async fn wait(&self, _at_most: Duration) -> Option<Ending> {
        None
    }
    /// Standard output and standard error since this was last called.
    pub fn take_output(&self) -> (Captured, Captured) {
        Default::default()
    }
    /// Kills the command and all that it started, and waits until they are gone.
    pub async fn kill(&self) {}
}
