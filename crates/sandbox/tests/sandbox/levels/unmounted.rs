//! What is particular to Landlock alone.

use std::os::unix::fs::PermissionsExt;

use donegate_sandbox::{Command, Sandbox, owner};

use super::{Level, landlock};
use crate::support::{PATIENCE, Project, eventually, refused, running, sh, sleep, write_files};

#[tokio::test]
async fn only_an_ordinary_user_may_use_it() {
    let project = Project::new(&[]);
    let refusal = Sandbox::start(Level::Landlock.spec(&project)).await.err();
    let advice = refusal.map(|error| error.to_string().contains("as an ordinary user"));
    assert_eq!(advice, owner().map(|_| true));
}

#[tokio::test]
async fn a_process_outside_is_seen_and_cannot_be_touched() {
    let Some(level) = landlock() else { return };
    let project = Project::new(&[]);
    let sandbox = level.start(&project).await;
    let mut outside = std::process::Command::new("sleep").arg("300").spawn().unwrap();
    let id = outside.id();
    sh(&sandbox, &format!("cat /proc/{id}/cmdline")).await;
    refused(&sandbox, &format!("kill {id}")).await;
    refused(&sandbox, &format!("cat /proc/{id}/environ")).await;
    refused(&sandbox, &format!("prlimit --pid {id} --nofile=9")).await;
    assert!(outside.try_wait().unwrap().is_none());
    outside.kill().unwrap();
    outside.wait().unwrap();
}

#[tokio::test]
async fn a_command_that_kills_the_server_ends_with_it() {
    let Some(level) = landlock() else { return };
    let project = Project::new(&[]);
    for signal in ["KILL", "STOP"] {
        let (sandbox, left) = (level.start(&project).await, sleep(14));
        sh(&sandbox, &format!("setsid {left} &")).await;
        eventually(|| running(&left) == 1).await;
        let command = Command::shell(&format!("kill -{signal} $PPID; sleep 300"));
        assert!(tokio::time::timeout(PATIENCE, sandbox.run(command)).await.unwrap().is_err());
        eventually(|| running(&left) == 0).await;
    }
}

/// The manual documents this gap. If Landlock ever closes it, update the manual.
#[tokio::test]
async fn the_mode_of_a_file_outside_is_not_protected() {
    let Some(level) = landlock() else { return };
    let project = Project::new(&[]);
    write_files(&project.root, &[("outside", "")]);
    let outside = project.root.join("outside");
    sh(&level.start(&project).await, &format!("chmod 400 {}", outside.display())).await;
    assert_eq!(outside.metadata().unwrap().permissions().mode() & 0o777, 0o400);
}
