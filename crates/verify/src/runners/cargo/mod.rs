//! `cargo test` and `cargo nextest run`.
//!
//! Both start test binaries through cargo's target runner, so one wrapper sees each binary, and
//! has the standard harness log its results to a file, apart from what tests print.

mod bias;
mod controls;
mod docs;
mod imports;
mod libtest;
mod manifest;
mod moves;
mod records;
mod sides;
mod skeleton;
mod sources;
mod splice;
mod syntax;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use donegate_core::verdict::Invocation;

use super::{Files, Graft, Probe, Reports, Runner, Side, Suite};
use crate::reports::ReportError;

pub(super) struct Cargo;

impl Runner for Cargo {
    fn name(&self) -> &'static str {
        "cargo"
    }

    fn prepare(&self, probe: &mut Probe) {
        probe.shims.insert("cargo", include_str!("cargo.sh").into());
        for name in ["binary.sh", "rustdoc"] {
            probe.files.insert(name.into(), include_bytes!("binary.sh").into());
        }
    }

    fn read(&self, reports: &Reports) -> Result<Vec<Invocation>, ReportError> {
        records::read(reports)
    }

    fn graft(&self, path: &Path, graft: &Graft) -> Option<Side> {
        self.graft_all(graft).remove(path)
    }

    fn graft_all(&self, graft: &Graft) -> BTreeMap<PathBuf, Side> {
        sides::of_changes(graft)
    }

    fn plant_controls(
        &self,
        tree: &dyn Files,
        suite: &Suite,
        name: &dyn Fn(&Path) -> String,
    ) -> Vec<(PathBuf, Vec<u8>)> {
        controls::plant(tree, suite, name)
    }

    fn manifests(&self) -> &'static [&'static str] {
        &["**/Cargo.toml", "**/Cargo.lock"]
    }

    fn dependency_folders(&self) -> &'static [&'static str] {
        &[]
    }
}
