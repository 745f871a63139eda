//! The sandbox, tested with real namespaces, mounts and toolchains.

#![allow(clippy::unwrap_used)]

mod commands;
mod discovery;
mod files;
mod isolation;
mod lifetime;
mod limits;
mod support;
mod toolchains;
mod workspace;

use std::os::unix::process::CommandExt;

/// Root and an ordinary user build a sandbox in different ways, so root runs the tests as both.
#[test]
fn all_holds_for_an_ordinary_user() {
    let folder = tempfile::tempdir().unwrap();
    let mut tests = std::process::Command::new(folder.path().join("tests"));
    // By another process: a file that this one holds open as other threads fork cannot be run.
    let mut copy = std::process::Command::new("install");
    assert!(
        copy.arg(std::env::current_exe().unwrap())
            .arg(tests.get_program())
            .status()
            .unwrap()
            .success()
    );
    if donegate_sandbox::owner().is_some() {
        support::hand_over(folder.path(), Some((65534, 65534)));
        tests.uid(65534).gid(65534);
    }
    tests.env_clear().env("PATH", "/usr/bin:/bin").env("TMPDIR", folder.path()).current_dir("/");
    // The real toolchains may lie in root's home.
    let output =
        tests.args(["--skip", "ordinary_user", "--skip", "toolchains::"]).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("test isolation::"), "{report}");
    // Each test removed its scratch folders with no more than its own rights.
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}
