//! The verifier: runs the tests in clean rooms, and gathers the evidence for a verdict.
//!
//! `run` runs the test command once, `baseline` learns how the tests do before the change, and
//! `judge` reads top to bottom as one verification. `core::verdict::Rule` says what a run means.

mod baseline;
mod cache;
mod error;
mod judge;
mod plan;
mod run;
mod sides;
mod split;
mod tree;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;

use donegate_core::policy::{Globs, PathPolicy};
use donegate_core::settings::{CommandLine, PolicySettings, Settings, VerifySettings};
use donegate_core::verdict::{Progress, Verification};
use donegate_ecosystems::{Ecosystem, facts};
use donegate_store::blobs::{BlobError, Blobs};
use donegate_workspace::{WorkspaceFactory, WorkspaceStore};

pub use baseline::HiddenTests;
use cache::Cache;
use error::Result;
pub use error::VerifyError;
use plan::Ahead;
pub use split::Split;

/// Receives progress reports.
pub type Listener<'a> = &'a (dyn Fn(Progress) + Sync);

pub struct Verifier {
    workspaces: WorkspaceStore,
    factory: WorkspaceFactory,
    settings: VerifySettings,
    command: CommandLine,
    output_limit: u64,
    policy: PathPolicy,
    /// The policy without the paths that are read-only by default.
    own_policy: PathPolicy,
    test_files: Globs,
    source_files: Globs,
    allow_secrets: Globs,
    manifests: Globs,
    dependency_folders: Globs,
    /// Ignored paths that a change to the source cannot outdate.
    never_stale: Globs,
    cache: Cache,
    excuses_old_failures: bool,
    parallel_runs: Option<u32>,
    /// The runs that went beside the last baseline, for the verification that follows it.
    early: Mutex<Ahead>,
    /// How many tests the baseline had, to show progress. It is 0 until a verification begins.
    suite_size: AtomicUsize,
}

impl Verifier {
    pub fn new(
        workspaces: &WorkspaceStore,
        factory: WorkspaceFactory,
        settings: &Settings,
        home: &Path,
    ) -> Result<Self> {
        let verify = &settings.verify;
        let globs = |list: fn(&Ecosystem) -> &'static [&'static str]| {
            Globs::new(&Vec::from_iter(facts(list).map(String::from)))
        };
        let beside = facts(|it| it.admitted_beside).flat_map(|it| it.1).copied();
        let names = facts(|it| it.admitted).chain(facts(|it| it.leftovers)).chain(beside);
        let names = names.chain(facts(|it| it.build_folders).map(|it| it.1));
        let anywhere = |name: &str| format!("**/{}", name.trim_matches('/'));
        let names = names.chain(["*version*", "AGENTS.md", "CLAUDE.md", ".claude"]).map(anywhere);
        let never_stale = Vec::from_iter(names.chain(settings.workspace.include.clone()));
        let (usual, mut own) = (PolicySettings::default().read_only, settings.policy.clone());
        own.read_only.retain(|glob| !usual.contains(glob));
        Ok(Self {
            command: verify.command.clone().ok_or(VerifyError::NoCommand)?,
            output_limit: settings.sandbox.output.0,
            policy: PathPolicy::new(&settings.policy)?,
            own_policy: PathPolicy::new(&own)?,
            test_files: Globs::new(&verify.test_files)?,
            source_files: Globs::new(&verify.source_files)?,
            allow_secrets: Globs::new(&verify.allow_secrets)?,
            manifests: globs(|it| it.manifests)?,
            dependency_folders: globs(|it| it.dependency_folders)?,
            never_stale: Globs::new(&never_stale)?,
            cache: Cache::new(home, workspaces.blobs().clone(), settings, &factory.toolchain()),
            excuses_old_failures: false,
            parallel_runs: plan::parallel_runs(settings),
            early: Mutex::default(),
            suite_size: AtomicUsize::new(0),
            settings: verify.clone(),
            workspaces: workspaces.clone(),
            factory,
        })
    }

    /// The host paths that no agent may see. Give them to both `capture` and `factory`.
    pub fn masked(settings: &Settings) -> Vec<PathBuf> {
        settings.verify.hidden.iter().cloned().collect()
    }

    /// What each run behind a verdict printed and reported, by relative paths that are safe to
    /// write to. An agent must not see those under `hidden/`.
    pub fn reports(
        blobs: &Blobs,
        verification: &Verification,
    ) -> Result<BTreeMap<String, String>, BlobError> {
        verification.reports.map_or_else(|| Ok(BTreeMap::new()), |blob| blobs.get_json(blob))
    }

    /// How to show the sandbox a personal script that `output` reports as missing.
    pub(crate) fn advice_on_scripts(&self, output: &str) -> Option<String> {
        self.factory.advice_on_scripts(donegate_host::isolation::complaints(output))
    }

    /// `output`, with that advice as its last line.
    pub fn with_advice(&self, output: String) -> String {
        match self.advice_on_scripts(&output) {
            Some(advice) => format!("{}\n{advice}", output.trim_end()),
            None => output,
        }
    }

    fn blobs(&self) -> &Blobs {
        self.workspaces.blobs()
    }
}
