//! `cargo test` and `cargo nextest run`.
//!
//! Both start test binaries through cargo's target runner, so one wrapper sees each binary, and
//! has the standard harness log its results to a file, apart from what tests print.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use donegate_core::verdict::Invocation;

use super::{controls, records, sides};
use crate::files::Files;
use crate::reports::ReportError;
use crate::runner::{ControlName, Graft, Probe, Reports, Role, Runner, Side, Suite};

pub(super) struct Cargo;

impl Runner for Cargo {
    fn name(&self) -> &'static str {
        "cargo"
    }

    fn prepare(&self, probe: &mut Probe) {
        probe.shims.insert("cargo", include_str!("cargo.sh").into());
        probe.files.insert("filter".into(), probe.filter.join("\n").into());
        for name in ["binary.sh", "rustdoc"] {
            probe.files.insert(name.into(), include_bytes!("binary.sh").into());
        }
    }

    fn read(&self, reports: &Reports) -> Result<Vec<Invocation>, ReportError> {
        records::read(reports)
    }

    fn declares(&self, path: &Path) -> Option<Role> {
        sides::is_settings(path).then_some(Role::SteersTests)
    }

    fn graft(&self, graft: &Graft) -> BTreeMap<PathBuf, Side> {
        sides::of_changes(graft)
    }

    fn plant_controls(
        &self,
        tree: &dyn Files,
        suite: &Suite,
        name: ControlName,
    ) -> Vec<(PathBuf, Vec<u8>)> {
        controls::plant(tree, suite, name)
    }
}
