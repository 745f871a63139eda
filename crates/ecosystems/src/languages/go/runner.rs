//! `go test`, through its `-json` events.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use donegate_core::verdict::Invocation;

use super::{controls, events, sides};
use crate::files::Files;
use crate::reports::ReportError;
use crate::runner::{ControlName, Graft, Probe, Reports, Role, Runner, Side, Suite};

pub(super) struct Go;

impl Runner for Go {
    fn name(&self) -> &'static str {
        "go"
    }

    fn prepare(&self, probe: &mut Probe) {
        // Linux limits the length of one argument.
        let controls = probe.controls[..probe.controls.len().min(5000)].join("|");
        let script = format!("DONEGATE_CONTROLS='{controls}'\n{}", include_str!("go.sh"));
        probe.shims.insert("go", script);
        probe.files.insert("filter".into(), probe.filter.join("\n").into());
        probe.files.insert("print.awk".into(), include_bytes!("print.awk").into());
    }

    fn read(&self, reports: &Reports) -> Result<Vec<Invocation>, ReportError> {
        events::read(reports)
    }

    fn declares(&self, path: &Path) -> Option<Role> {
        sides::is_test_or_data(path).then_some(Role::Test)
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

    /// Such a file holds helpers, and its control passes, or a build constraint leaves it out.
    fn allows_spare_controls(&self) -> bool {
        true
    }
}
