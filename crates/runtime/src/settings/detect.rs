//! Telling what kind of project a folder holds. Nothing is run.

use std::path::Path;

pub use donegate_ecosystems::Detected;
use donegate_ecosystems::facts;
use donegate_host::toolchains::LocalMachine;

pub(crate) fn detect_test_command(repo: &Path) -> Option<Detected> {
    donegate_ecosystems::detect_test_command(&LocalMachine(&Default::default()), repo)
}

pub(super) fn has_manifest(folder: &Path) -> bool {
    facts(|it| it.project_files).any(|name| folder.join(name).is_file())
}
