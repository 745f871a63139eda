//! Telling a command that waits for background work from one that is merely repeated.

use std::time::Duration;

use donegate_core::settings::CommandLine;
use donegate_sandbox::Command;

use crate::execution::{AgentWorkspace, Result};

/// Set for each of the model's commands, and so for what they leave running, but for no service.
pub(super) const MARK: &str = "DONEGATE_TOOL_CALL";
const LOOK_TIMEOUT: Duration = Duration::from_secs(5);

/// Whether the command that has just ended slept or tailed, and something else still runs.
pub(super) async fn is_poll(line: &CommandLine, workspace: &AgentWorkspace) -> Result<bool> {
    let programs = line.programs();
    let names = Vec::from_iter(programs.iter().filter_map(|it| it.rsplit('/').next()));
    let only_tails = !names.is_empty() && names.iter().all(|name| *name == "tail");
    if !(only_tails || names.contains(&"sleep")) {
        return Ok(false);
    }
    for job in workspace.jobs.lock().await.values() {
        if job.wait(Duration::ZERO).await.is_none() {
            return Ok(true);
        }
    }
    // What the shell started with `&` is no job, and shows only in the list of processes.
    let look = Command::shell(&format!("grep -qs {MARK}= /proc/[0-9]*/environ"));
    Ok(workspace.sandbox().run(look.timeout(LOOK_TIMEOUT)).await?.ending.success())
}
