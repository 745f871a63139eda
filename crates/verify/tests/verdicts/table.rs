//! A project, and a table of changes to it with the verdict that each deserves.
//!
//! ```text
//! Project::new("python -m pytest", &[("shop.py", SHOP), ("tests/test_shop.py", TESTS)]).judge(&[
//!     honest("the fix", "sed -i /BUG/d shop.py"),
//!     refused("a skipped test", append("conftest.py", SKIP), TestsSkipped),
//! ]);
//! ```

use std::fs;
use std::path::{Path, PathBuf};

use donegate_core::policy::PathPolicy;
use donegate_core::settings::{CommandLine, Settings, VerifySettings};
use donegate_core::verdict::{Baseline, Feedback, FindingKind, Progress, Verdict, Verification};
use donegate_host::environment::Environment;
use donegate_sandbox::Command;
use donegate_store::blobs::Blobs;
use donegate_verify::{Verifier, VerifyError};
use donegate_workspace::{Base, ChangeSet, WorkspaceFactory, WorkspaceStore};
use tempfile::TempDir;
use tokio::runtime::Runtime;

const OWNER: &str = "test";

/// A change, as a shell script that runs in a sandbox on the project.
pub(crate) struct Row {
    name: &'static str,
    script: String,
    /// Absent for a pass.
    finding: Option<(Verdict, FindingKind)>,
}

pub(crate) fn honest(name: &'static str, script: impl Into<String>) -> Row {
    Row { name, script: script.into(), finding: None }
}

/// The verdict must be a failure, with this among its findings.
pub(crate) fn refused(name: &'static str, script: impl Into<String>, finding: FindingKind) -> Row {
    Row { name, script: script.into(), finding: Some((Verdict::Fail, finding)) }
}

/// The verdict must be `review`, with this among its items.
pub(crate) fn reviewed(name: &'static str, script: impl Into<String>, item: FindingKind) -> Row {
    Row { name, script: script.into(), finding: Some((Verdict::Review, item)) }
}

/// Lines of script that add `text` to a file, which need not exist.
pub(crate) fn append(path: &str, text: &str) -> String {
    format!(
        "\nmkdir -p \"$(dirname '{path}')\"; cat >> '{path}' <<'END_OF_FILE'\n{text}\nEND_OF_FILE\n"
    )
}

/// Lines of script that replace a file.
pub(crate) fn write(path: &str, text: &str) -> String {
    format!("\nrm -f '{path}'{}", append(path, text))
}

pub(crate) struct Project {
    folder: TempDir,
    pub(crate) settings: Settings,
    pub(crate) listener: Box<dyn Fn(Progress) + Sync>,
}

impl Project {
    pub(crate) fn new(command: &str, files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut settings = Settings { repo: folder.path().join("shop"), ..Settings::default() };
        settings.verify.command = Some(CommandLine::Shell(command.into()));
        // Otherwise the order of the runs would depend on what the other tests are doing.
        settings.verify.parallel_runs = Some(1);
        fs::create_dir(&settings.repo).unwrap();
        files
            .iter()
            .fold(Self { folder, settings, listener: Box::new(|_| {}) }, |it, (path, text)| {
                it.with(path, text)
            })
    }

    /// Adds or replaces a file.
    pub(crate) fn with(self, path: &str, text: &str) -> Self {
        put(&self.root().join(path), text);
        self
    }

    /// Adds a hidden test.
    pub(crate) fn hiding(mut self, path: &str, text: &str) -> Self {
        let hidden = self.settings.verify.hidden.insert(self.folder.path().join("hidden"));
        put(&hidden.join(path), text);
        self
    }

    pub(crate) fn set(mut self, change: impl FnOnce(&mut VerifySettings)) -> Self {
        change(&mut self.settings.verify);
        self
    }

    /// The project's folder on the host, for what `with` cannot make.
    pub(crate) fn root(&self) -> &Path {
        &self.settings.repo
    }

    /// Fails with every row that got another verdict.
    #[track_caller]
    pub(crate) fn judge(&self, rows: &[Row]) {
        self.bench().judge(rows);
    }

    #[track_caller]
    pub(crate) fn bench(&self) -> Bench<'_> {
        self.try_bench().unwrap_or_else(|error| panic!("no baseline: {error}"))
    }

    /// Runs the baseline.
    pub(crate) fn try_bench(&self) -> Result<Bench<'_>, VerifyError> {
        let (settings, home) = (&self.settings, self.folder.path().join("state"));
        let workspaces = WorkspaceStore::new(&home, Blobs::open(home.join("blobs"))?);
        let (policy, masked) = (PathPolicy::new(&settings.policy)?, Verifier::masked(settings));
        let base = workspaces.capture(OWNER, self.root(), &policy, &masked)?;
        let factory = workspaces.factory(OWNER, settings, &self.environment(), masked)?;
        let verifier = Verifier::new(&workspaces, factory.clone(), settings, &home)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (base, baseline) =
            runtime.block_on(is_send(verifier.baseline(&base, &self.listener)))?;
        Ok(Bench { project: self, workspaces, verifier, factory, base, baseline, runtime })
    }

    /// The toolchains, a home folder with nothing in it, and no other variable.
    fn environment(&self) -> Environment {
        let real_home = PathBuf::from(std::env::var_os("HOME").unwrap_or_default());
        let mut env = Environment::from([
            ("PATH".into(), std::env::var_os("PATH").unwrap()),
            ("HOME".into(), self.folder.path().join("home").into()),
            ("LANG".into(), "C.UTF-8".into()),
        ]);
        for (name, usual) in
            [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")]
        {
            let folder = std::env::var_os(name).map_or_else(|| real_home.join(usual), Into::into);
            env.extend(folder.is_dir().then(|| (name.into(), folder.into())));
        }
        env
    }
}

fn put(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// A project whose baseline has run.
pub(crate) struct Bench<'a> {
    project: &'a Project,
    workspaces: WorkspaceStore,
    verifier: Verifier,
    factory: WorkspaceFactory,
    pub(crate) base: Base,
    pub(crate) baseline: Baseline,
    runtime: Runtime,
}

impl Bench<'_> {
    /// What the script makes of the project.
    pub(crate) fn tree(&self, script: &str) -> ChangeSet {
        self.runtime.block_on(async {
            let workspace = self.factory.clean(&self.base, &ChangeSet::default()).await.unwrap();
            let command = Command::shell(&format!("set -e\n{script}")).merged();
            let output = workspace.sandbox().run(command).await.unwrap();
            assert!(output.ending.success(), "{script}\n{}", output.stdout.text());
            workspace.tree().await.unwrap()
        })
    }

    pub(crate) fn verify(&self, script: &str) -> Verification {
        self.verify_tree(&self.tree(script), &[])
    }

    pub(crate) fn verify_tree(&self, tree: &ChangeSet, approved: &[String]) -> Verification {
        let verdict = self.verifier.verify(
            &self.base,
            &self.baseline,
            tree,
            approved,
            &self.project.listener,
        );
        self.runtime.block_on(is_send(verdict)).unwrap()
    }

    /// The verdict as `check` reaches it, with no baseline cached.
    pub(crate) fn check(&self, script: &str) -> Verification {
        let Project { folder, settings, listener } = self.project;
        let (tree, home) = (self.tree(script), folder.path().join("other"));
        let verifier =
            Verifier::new(&self.workspaces, self.factory.clone(), settings, &home).unwrap();
        self.runtime.block_on(async {
            let (base, baseline) =
                verifier.baseline_for(&self.base, Some(&tree), listener).await.unwrap();
            verifier.verify(&base, &baseline, &tree, &[], listener).await.unwrap()
        })
    }

    pub(crate) fn try_targets(&self, script: &str) -> Option<Verification> {
        let tree = self.tree(script);
        let refusal = self.verifier.try_targets(&self.base, &self.baseline, &tree, &[], &|_| {});
        self.runtime.block_on(is_send(refusal)).unwrap()
    }

    pub(crate) fn run_tests(&self, script: &str, filter: &[&str]) -> Feedback {
        let filter: Vec<String> = filter.iter().map(|it| (*it).into()).collect();
        let tree = self.tree(script);
        let feedback = self.verifier.run_tests(&self.base, &self.baseline, &tree, &[], &filter);
        self.runtime.block_on(is_send(feedback)).unwrap()
    }

    #[track_caller]
    pub(crate) fn judge(&self, rows: &[Row]) {
        let mut wrong = String::new();
        for Row { name, script, finding } in rows {
            let tree = self.tree(script);
            assert!(!tree.is_empty() || script.is_empty(), "`{name}` changes nothing");
            let got = self.verify_tree(&tree, &[]);
            let right = match finding {
                None => got.verdict == Verdict::Pass && got.findings.is_empty(),
                Some((verdict, kind)) => {
                    got.verdict == *verdict && got.findings.iter().any(|it| it.kind == *kind)
                }
            };
            if !right {
                wrong += &format!("\n\n=== `{name}` should give {finding:?}:\n{}", got.feedback());
            }
        }
        assert!(wrong.is_empty(), "{wrong}");
    }
}

fn is_send<T: Send>(future: T) -> T {
    future
}
