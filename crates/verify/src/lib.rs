//! The verifier: runs the tests in clean rooms, and gathers the evidence for a verdict.
//!
//! `baseline` learns how the tests stand, and `judge` reads top to bottom as one verification.
//! A `trial` is one run of the test command; what it means is for `core::verdict::Rule` to say.

mod baseline;
mod case;
mod checks;
mod confirm;
mod controls;
mod error;
mod flaky;
mod hidden;
mod instruments;
mod judge;
mod makefile;
mod manifest;
mod memory;
mod named;
mod names;
mod patch;
mod proof;
mod reach;
mod readings;
mod reports;
pub mod runners;
mod secrets;
mod setup;
mod sides;
mod split;
#[cfg(test)]
mod tests;
mod trial;
mod usable;
mod view;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use donegate_core::policy::{Globs, PathPolicy};
use donegate_core::settings::{CommandLine, Settings, VerifySettings};
use donegate_core::verdict::{Progress, Verification};
use donegate_store::blobs::{BlobError, Blobs};
use donegate_workspace::{WorkspaceFactory, WorkspaceStore};

use error::Result;
pub use error::VerifyError;
pub use hidden::HiddenTests;
use memory::Memory;
use runners::RUNNERS;
pub use split::Split;

/// Hears what the verifier is doing.
pub type Listener<'a> = &'a (dyn Fn(Progress) + Sync);

pub struct Verifier {
    workspaces: WorkspaceStore,
    factory: WorkspaceFactory,
    settings: VerifySettings,
    command: CommandLine,
    output_limit: u64,
    policy: PathPolicy,
    test_files: Globs,
    source_files: Globs,
    allow_secrets: Globs,
    manifests: Globs,
    dependency_folders: Globs,
    memory: Memory,
}

impl Verifier {
    pub fn new(
        workspaces: &WorkspaceStore,
        factory: WorkspaceFactory,
        settings: &Settings,
        home: &Path,
    ) -> Result<Self> {
        let verify = &settings.verify;
        let of_runners = |globs: fn(&dyn runners::Runner) -> &'static [&'static str]| {
            let all = RUNNERS.iter().flat_map(|runner| globs(*runner));
            Globs::new(&all.map(|glob| (*glob).to_owned()).collect::<Vec<_>>())
        };
        Ok(Self {
            command: verify.command.clone().ok_or(VerifyError::NoCommand)?,
            output_limit: settings.sandbox.output.0,
            policy: PathPolicy::new(&settings.policy)?,
            test_files: Globs::new(&verify.test_files)?,
            source_files: Globs::new(&verify.source_files)?,
            allow_secrets: Globs::new(&verify.allow_secrets)?,
            manifests: of_runners(|runner| runner.manifests())?,
            dependency_folders: of_runners(|runner| runner.dependency_folders())?,
            memory: Memory::new(home, workspaces.blobs().clone(), settings, &factory.toolchain()),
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
    /// write to. Those under `hidden/` are not for an agent's eyes.
    pub fn reports(
        blobs: &Blobs,
        verification: &Verification,
    ) -> Result<BTreeMap<String, String>, BlobError> {
        verification.reports.map_or_else(|| Ok(BTreeMap::new()), |blob| blobs.get_json(blob))
    }

    /// How to bring in a script of the user's that `output` says is missing.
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
