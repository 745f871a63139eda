//! `go test`, through its `-json` events.

mod controls;
mod events;
mod modules;
mod sides;
mod syntax;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use donegate_core::verdict::Invocation;

use super::{Files, Graft, Probe, Reports, Runner, Side, Suite};
use crate::reports::ReportError;

pub(super) struct Go;

impl Runner for Go {
    fn name(&self) -> &'static str {
        "go"
    }

    fn prepare(&self, probe: &mut Probe) {
        // One argument can hold only so many.
        let controls = probe.controls[..probe.controls.len().min(5000)].join("|");
        let script = format!("DONEGATE_CONTROLS='{controls}'\n{}", include_str!("go.sh"));
        probe.shims.insert("go", script);
        probe.files.insert("print.awk".into(), include_bytes!("print.awk").into());
    }

    fn read(&self, reports: &Reports) -> Result<Vec<Invocation>, ReportError> {
        events::read(reports)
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
        &["**/go.mod", "**/go.sum", "**/go.work"]
    }

    fn dependency_folders(&self) -> &'static [&'static str] {
        &["vendor/**"]
    }
}
