//! A project with a sandbox around it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{PermissionsExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use donegate_sandbox::{Command, Host, Output, Sandbox, Spec, owner};
use tempfile::TempDir;

/// Far longer than any test here takes, so it only turns a hang into a failure.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) struct Project {
    pub root: PathBuf,
    _folder: TempDir,
}

impl Project {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let project = Self { root: folder.path().canonicalize().unwrap(), _folder: folder };
        for name in ["source", "base"] {
            write_files(&project.root.join(name), files);
        }
        project
    }

    pub(crate) fn source(&self) -> PathBuf {
        self.root.join("source")
    }

    /// With the system's programs and no others.
    pub(crate) fn spec(&self) -> Spec {
        self.spec_for(&variables(&[("PATH", "/usr/bin:/bin".as_ref())]))
    }

    pub(crate) fn spec_for(&self, env: &BTreeMap<OsString, OsString>) -> Spec {
        let base = self.root.join("base");
        hand_over(&base, owner());
        let scratch = tempfile::tempdir_in(&self.root).unwrap().keep();
        Spec::new(
            Host::discover(env, &self.source(), &Default::default()),
            self.source(),
            vec![base],
            scratch,
        )
    }

    pub(crate) async fn start(&self) -> Sandbox {
        Sandbox::start(self.spec()).await.unwrap()
    }
}

pub(crate) fn variables(pairs: &[(&str, &Path)]) -> BTreeMap<OsString, OsString> {
    pairs.iter().map(|(name, value)| (name.into(), value.into())).collect()
}

/// A file that starts with `#!` is made executable.
pub(crate) fn write_files(root: &Path, files: &[(&str, &str)]) {
    fs::create_dir_all(root).unwrap();
    for (name, text) in files {
        let path = root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        if text.starts_with("#!") {
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }
}

pub(crate) fn hand_over(path: &Path, to: Option<(u32, u32)>) {
    let Some((uid, gid)) = to else { return };
    lchown(path, Some(uid), Some(gid)).unwrap();
    if path.symlink_metadata().unwrap().is_dir() {
        fs::read_dir(path).unwrap().for_each(|entry| hand_over(&entry.unwrap().path(), to));
    }
}

pub(crate) async fn run(sandbox: &Sandbox, script: &str) -> Output {
    sandbox.run(Command::shell(script).merged().timeout(PATIENCE)).await.unwrap()
}

/// The output of a script that must succeed.
pub(crate) async fn sh(sandbox: &Sandbox, script: &str) -> String {
    let output = run(sandbox, &format!("set -e\n{script}")).await;
    assert!(output.ending.success(), "{script}\n{:?}\n{}", output.ending, output.stdout.text());
    output.stdout.text()
}

/// The output of a script that must fail.
pub(crate) async fn refused(sandbox: &Sandbox, script: &str) -> String {
    let output = run(sandbox, script).await;
    assert!(!output.ending.success(), "{script} succeeded:\n{}", output.stdout.text());
    output.stdout.text()
}

/// A `sleep` command that no other test, and no other run of this one, has.
pub(crate) fn sleep(number: u32) -> String {
    format!("sleep 9{number}.{}", std::process::id())
}

/// How many processes of the host have exactly this command line.
pub(crate) fn running(command: &str) -> usize {
    let wanted = format!("{}\0", command.replace(' ', "\0")).into_bytes();
    let lines = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .map(|entry| fs::read(entry.path().join("cmdline")));
    lines.flatten().filter(|line| *line == wanted).count()
}

pub(crate) async fn eventually(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "it never happened");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Runs these tests again as a user who is not root. They must pass, and their report is returned.
pub(crate) fn as_ordinary_user(arguments: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut tests = std::process::Command::new(folder.path().join("tests"));
    // Copied by another process: a fork while this one held the file open would cause `ETXTBSY`.
    let mut copy = std::process::Command::new("install");
    assert!(
        copy.arg(std::env::current_exe().unwrap())
            .arg(tests.get_program())
            .status()
            .unwrap()
            .success()
    );
    if owner().is_some() {
        hand_over(folder.path(), Some((65534, 65534)));
        tests.uid(65534).gid(65534);
    }
    tests.env_clear().env("PATH", "/usr/bin:/bin").env("TMPDIR", folder.path()).current_dir("/");
    let output = tests.args(arguments).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{report}");
    // Each test removed its scratch folders with no more than its own rights.
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
    report
}
