//! Limits on processes, memory and disk. Each test would be harmless without its limit.

use donegate_sandbox::{Ending, Limits, Sandbox};

use crate::support::{Project, refused, run, running, sh, sleep};

async fn start(project: &Project, limits: Limits) -> Sandbox {
    Sandbox::start(donegate_sandbox::Spec { limits, ..project.spec() }).await.unwrap()
}

#[tokio::test]
async fn processes_are_counted_for_each_sandbox_apart() {
    let project = Project::new(&[]);
    let limits = Limits { processes: 10, ..Limits::default() };
    let (full, other) = (start(&project, limits).await, start(&project, limits).await);
    let many = |count: usize| format!("{} & ", sleep(8)).repeat(count);
    assert!(refused(&full, &many(30)).await.contains("fork"));
    assert!(running(&sleep(8)) < 10);
    sh(&other, &many(8)).await;
    full.end_processes().await.unwrap();
    sh(&full, &many(8)).await;
}

#[tokio::test]
async fn the_command_that_takes_too_much_memory_is_ended_and_no_other() {
    let project = Project::new(&[]);
    let sandbox = start(&project, Limits { memory: 100 << 20, ..Limits::default() }).await;
    sh(&sandbox, &format!("{} &", sleep(9))).await;
    // Each holds 60 MiB until its output is read, which never happens.
    let holder = "dd if=/dev/zero bs=60M count=1 | sleep 300";
    assert_eq!(run(&sandbox, &format!("{holder} & {holder}")).await.ending, Ending::OutOfMemory);
    assert_eq!(running(&sleep(9)), 1);
    sh(&sandbox, "dd if=/dev/zero bs=60M count=1 | sleep 0.3").await;
    assert!(refused(&sandbox, "head -c 90M /dev/zero >/dev/shm/big").await.contains("No space"));
}

#[tokio::test]
async fn a_full_disk_ends_the_command_and_the_next_can_clean_up() {
    let project = Project::new(&[]);
    let sandbox = start(&project, Limits { disk: 20 << 20, ..Limits::default() }).await;
    let fill =
        "mkdir d; for f in d/a ~/b /tmp/c; do head -c 9M /dev/zero >$f; done; chmod 0 d; sleep 300";
    assert_eq!(run(&sandbox, fill).await.ending, Ending::DiskFull);
    sh(
        &sandbox,
        "sleep 0.3; chmod 700 d; rm -r d ~/b /tmp/c; head -c 9M /dev/zero >a; sleep 0.3; rm a",
    )
    .await;
    let nameless = "exec >gone; rm gone; exec head -c 30M /dev/zero";
    assert_eq!(run(&sandbox, nameless).await.ending, Ending::DiskFull);
}
