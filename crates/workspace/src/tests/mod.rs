//! Real folders, real git and the real sandbox.

/// Makes two tests of each function: on an overlay, and on the plain copy of machines without one.
macro_rules! in_both_views {
    ($($test:ident,)*) => {
        mod overlay {
            $(#[tokio::test]
            async fn $test() {
                super::$test().await;
            })*
        }

        mod copy {
            $(#[tokio::test]
            async fn $test() {
                super::AS_COPY.set(true);
                super::$test().await;
            })*
        }
    };
}

thread_local!(static AS_COPY: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });

mod apply;
mod capture;
mod gc;
mod merge;
mod patch;
mod policy;
mod resume;
mod workspace;

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use donegate_core::policy::PathPolicy;
use donegate_core::settings::Settings;
use donegate_host::environment::Environment;
use donegate_store::blobs::Blobs;

use crate::{Base, Change, ChangeSet, Saved, Workspace, WorkspaceFactory, WorkspaceStore, remove};

const PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const SHOP: &[(&str, &str)] = &[
    ("src/shop.py", "total = 1\n"),
    ("src/tax.py", "rate = 2\n"),
    ("tests/test_shop.py", "assert total\n"),
    (".gitignore", "build/\n*.log\n"),
];

/// A source and a state folder side by side.
struct TestEnv {
    top: PathBuf,
    workspaces: WorkspaceStore,
    settings: Settings,
    vars: Environment,
    masked: Vec<PathBuf>,
}

impl TestEnv {
    fn new(files: &[(&str, &str)]) -> Self {
        Self::with_state("state", files)
    }

    fn with_state(state: &str, files: &[(&str, &str)]) -> Self {
        let top = tempfile::tempdir().unwrap().keep().canonicalize().unwrap();
        let settings = Settings { repo: top.join("repo"), ..Settings::default() };
        fs::create_dir(&settings.repo).unwrap();
        let (workspaces, vars) = (open(&top.join(state)), [("PATH".into(), PATH.into())].into());
        let env = Self { top, workspaces, settings, vars, masked: Vec::new() };
        files.iter().for_each(|(path, content)| env.write(path, content));
        env
    }

    fn repo(files: &[(&str, &str)]) -> Self {
        let env = Self::new(files);
        env.host("git init -qb main && git add -A && git commit -qm start");
        env
    }

    fn source(&self) -> &Path {
        &self.settings.repo
    }

    fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        Entry::File(content.as_ref().into(), false).write(&self.source().join(path));
    }

    #[track_caller]
    fn host(&self, script: &str) -> String {
        shell(self.source(), script)
    }

    fn capture_for(&self, owner: &str) -> Base {
        let policy = PathPolicy::new(&self.settings.policy).unwrap();
        self.workspaces.capture(owner, self.source(), &policy, &self.masked).unwrap()
    }

    fn capture(&self) -> Base {
        self.capture_for("run")
    }

    fn factory(&self) -> WorkspaceFactory {
        let factory =
            self.workspaces.factory("run", &self.settings, &self.vars, self.masked.clone());
        factory.unwrap().with_copies(AS_COPY.get())
    }

    async fn workspace(&self) -> (Base, Workspace) {
        let base = self.capture();
        let workspace = self.factory().for_agent(&base, None, None).await.unwrap();
        (base, workspace)
    }

    fn tree(&self, files: &[(&str, Option<&str>)]) -> ChangeSet {
        let mut changes = ChangeSet::default();
        for (path, content) in files {
            let held = content.map(|content| Entry::File(content.into(), false));
            changes.set(path.into(), held.map_or(Change::Deleted, |held| held.stored(self)));
        }
        changes
    }

    fn checkout(&self, base: &Base, changes: &ChangeSet) -> Files {
        let folder = tempfile::tempdir_in(&self.top).unwrap();
        base.checkout(changes, folder.path()).unwrap();
        files_in(folder.path())
    }
}

impl Drop for TestEnv {
    fn drop(&mut self) {
        let _ = remove::all(&self.top);
    }
}

fn open(state: &Path) -> WorkspaceStore {
    WorkspaceStore::new(state, Blobs::open(state.join("blobs")).unwrap())
}

#[track_caller]
fn shell(folder: &Path, script: &str) -> String {
    let mut sh = Command::new("/bin/sh");
    sh.args(["-ec", script]).current_dir(folder).env_clear().env("PATH", PATH);
    for role in ["AUTHOR", "COMMITTER"] {
        sh.env(format!("GIT_{role}_NAME"), "test");
        sh.env(format!("GIT_{role}_EMAIL"), "test@example.invalid");
    }
    sh.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_CONFIG_COUNT", "1")]);
    sh.envs([("GIT_CONFIG_KEY_0", "maintenance.auto"), ("GIT_CONFIG_VALUE_0", "false")]);
    let output = sh.output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

/// Runs a script in the workspace, where it must succeed.
async fn inside(workspace: &Workspace, script: &str) -> String {
    let command = donegate_sandbox::Command::shell(&format!("set -e\n{script}"));
    let output = workspace.sandbox().run(command).await.unwrap();
    assert!(output.ending.success(), "{script}: {:?} {}", output.ending, output.stderr.text());
    output.stdout.text()
}

async fn step(workspace: &Workspace, script: &str) -> Saved {
    inside(workspace, script).await;
    workspace.snapshot().await.unwrap()
}

fn names(base: &Base) -> Vec<String> {
    base.files().map(|path| path.to_string_lossy().into()).collect()
}

type Files = BTreeMap<PathBuf, Entry>;

#[derive(Clone, Debug, PartialEq)]
enum Entry {
    File(Vec<u8>, bool),
    Link(PathBuf),
}

impl Entry {
    fn write(&self, path: &Path) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match self {
            Self::File(content, executable) => {
                fs::write(path, content).unwrap();
                let mode = if *executable { 0o755 } else { 0o644 };
                fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
            }
            Self::Link(target) => symlink(target, path).unwrap(),
        }
    }

    fn stored(&self, env: &TestEnv) -> Change {
        match self {
            Self::File(content, executable) => Change::File {
                blob: env.workspaces.blobs().put(content).unwrap(),
                executable: *executable,
            },
            Self::Link(target) => Change::Link { target: target.clone() },
        }
    }
}

/// Every file and link, those in `.git` too.
fn files_in(top: &Path) -> Files {
    let held = |path: &Path| match fs::read_link(path) {
        Ok(target) => Entry::Link(target),
        Err(_) => {
            let mode = path.metadata().unwrap().permissions().mode();
            Entry::File(fs::read(path).unwrap(), mode & 0o100 != 0)
        }
    };
    let walk = ignore::WalkBuilder::new(top).standard_filters(false).build().map(Result::unwrap);
    walk.filter(|entry| !entry.file_type().unwrap().is_dir())
        .map(|entry| (entry.path().strip_prefix(top).unwrap().into(), held(entry.path())))
        .collect()
}

/// Seeded, and with no file of failures to write.
fn property_runner(cases: u32) -> proptest::test_runner::TestRunner {
    use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
    let config =
        Config { cases, failure_persistence: None, max_shrink_iters: 100, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}

async fn prints(workspace: &Workspace, script: &str, expected: &str) {
    assert_eq!(inside(workspace, script).await, expected, "{script}");
}
