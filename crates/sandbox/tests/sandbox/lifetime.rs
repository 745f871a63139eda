//! A sandbox lives exactly as long as its handle and its harness.

use std::process::Stdio;
use std::time::Duration;

use donegate_sandbox::{Command, Ending};

use crate::support::{PATIENCE, Project, eventually, running, sh, sleep};

#[tokio::test]
async fn nothing_is_left_when_the_drop_returns() {
    let project = Project::new(&[]);
    let sandbox = project.start().await;
    let left = sleep(6);
    let job = sandbox.spawn(Command::shell(&format!("setsid {left} & {left}"))).await.unwrap();
    eventually(|| running(&left) == 2).await;
    drop(sandbox);
    assert_eq!(running(&left), 0);
    assert_eq!(job.wait(PATIENCE).await, Some(Ending::Signalled(9)));
}

#[tokio::test(flavor = "multi_thread")]
async fn it_outlives_the_thread_that_started_it() {
    let project = Project::new(&[]);
    let runtime = tokio::runtime::Handle::current();
    let sandbox = std::thread::scope(|scope| {
        scope.spawn(|| runtime.block_on(project.start())).join().unwrap()
    });
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert_eq!(sh(&sandbox, "echo alive").await, "alive\n");
}

/// This test starts itself again as the harness to be killed.
#[tokio::test]
async fn it_dies_with_a_harness_that_is_killed() {
    if let Ok(left) = std::env::var("HARNESS_RUNS") {
        let project = Project::new(&[]);
        sh(&project.start().await, &format!("trap '' TERM HUP; setsid {left} & {left}")).await;
        return;
    }
    let (left, folder) = (sleep(7), tempfile::tempdir().unwrap());
    let mut harness = std::process::Command::new(std::env::current_exe().unwrap())
        .arg("it_dies_with_a_harness_that_is_killed")
        .env("HARNESS_RUNS", &left)
        .env("TMPDIR", folder.path())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    eventually(|| running(&left) == 2).await;
    harness.kill().unwrap();
    harness.wait().unwrap();
    eventually(|| running(&left) == 0).await;
}
