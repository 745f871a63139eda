//! Telling what kind of project a folder holds. Nothing is run.

use std::path::Path;

pub use donegate_ecosystems::{Detected, NamedService};
use donegate_ecosystems::{detect_commands, facts};
use donegate_host::toolchains::LocalMachine;

pub(crate) fn detect_test_command(repo: &Path) -> Option<Detected> {
    detect_commands(&LocalMachine(&Default::default()), repo)
}

pub(super) fn has_manifest(folder: &Path) -> bool {
    facts(|it| it.project_files).any(|name| folder.join(name).is_file())
}
