//! Node's own test runner, jest and vitest.
//!
//! A script preloaded into every node process recognises the runner from the inside, since
//! `npm test` and `npx` put `node_modules/.bin` ahead of any shim. It also keeps the controls, so
//! no file is changed under the linters and type checkers that a test script often runs too.

mod imports;
mod in_source;
mod journal;
mod package;
mod sides;

use std::collections::BTreeMap;
use std::path::Path;

use donegate_core::verdict::Invocation;

use super::{Graft, Probe, Reports, Runner, Side, pattern};
use crate::reports::ReportError;

/// The three share one preloaded script. [`Node`](Self::Node) installs it, so it must come last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum JavaScript {
    Jest,
    Vitest,
    Node,
}

const SCRIPTS: &[(&str, &str)] = &[
    ("preload.cjs", include_str!("probe/preload.cjs")),
    ("journal.cjs", include_str!("probe/journal.cjs")),
    ("tripwires.cjs", include_str!("probe/tripwires.cjs")),
    ("node.cjs", include_str!("probe/node.cjs")),
    ("node-process.cjs", include_str!("probe/node-process.cjs")),
    ("jest.cjs", include_str!("probe/jest.cjs")),
    ("jest-reporter.cjs", include_str!("probe/jest-reporter.cjs")),
    ("jest-runner.cjs", include_str!("probe/jest-runner.cjs")),
    ("vitest.cjs", include_str!("probe/vitest.cjs")),
    ("vitest-reporter.mjs", include_str!("probe/vitest-reporter.mjs")),
    ("vitest-setup.mjs", include_str!("probe/vitest-setup.mjs")),
];

/// Coverage reports and transforms leave alone what lies under `node_modules`.
const HOME: &str = "node_modules/donegate";
/// Vitest would leave a set-up file alone there too, so it has these at the top.
const SET_UP: &[&str] = &["vitest-setup.mjs", "tripwires.cjs"];

impl JavaScript {
    /// Carries the adapter's reports folder to the one that installs the script.
    fn variable(self) -> String {
        format!("DONEGATE_REPORTS_OF_{}", self.name())
    }

    fn install(probe: &mut Probe) {
        let reports: BTreeMap<_, _> = [Self::Jest, Self::Vitest, Self::Node]
            .into_iter()
            .filter_map(|runner| Some((runner.name(), probe.env.remove(&runner.variable())?)))
            .collect();
        let flag = format!("--require={}/{HOME}/preload.cjs", probe.folder);
        let root = probe.root.to_string_lossy();
        let place = serde_json::json!({ "root": root, "flag": flag, "reports": reports });
        probe.files.insert(format!("{HOME}/place.json"), place.to_string().into_bytes());
        for &(name, text) in SCRIPTS {
            probe.files.insert(format!("{HOME}/{name}"), text.into());
            if SET_UP.contains(&name) {
                probe.files.insert(name.into(), text.into());
            }
        }
        let options = probe.env.entry("NODE_OPTIONS".into()).or_default();
        *options = format!("{flag} {options}").trim_end().into();
        probe.shims.insert("node", include_str!("node.sh").into());
    }
}

impl Runner for JavaScript {
    fn name(&self) -> &'static str {
        match self {
            Self::Jest => "jest",
            Self::Vitest => "vitest",
            Self::Node => "node",
        }
    }

    fn prepare(&self, probe: &mut Probe) {
        probe.env.insert(self.variable(), probe.reports.clone());
        if *self == Self::Node {
            Self::install(probe);
        }
    }

    fn read(&self, reports: &Reports) -> Result<Vec<Invocation>, ReportError> {
        reports.files.values().map(|bytes| journal::read(*self, bytes, reports)).collect()
    }

    fn graft(&self, path: &Path, graft: &Graft) -> Option<Side> {
        sides::side(*self, path, graft)
    }

    fn manifests(&self) -> &'static [&'static str] {
        &[
            "**/package.json",
            "**/package-lock.json",
            "**/npm-shrinkwrap.json",
            "**/yarn.lock",
            "**/pnpm-lock.yaml",
            "**/pnpm-workspace.yaml",
        ]
    }

    fn dependency_folders(&self) -> &'static [&'static str] {
        &["**/node_modules/**"]
    }
}

/// Whether node or a bundler would run the file.
fn is_script(path: &Path) -> bool {
    let extension = path.extension().and_then(|extension| extension.to_str());
    extension.is_some_and(|extension| imports::EXTENSIONS.contains(&extension))
}

/// The file's name up to its first dot: `shop` for `shop.test.ts`.
fn stem(path: &Path) -> &str {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    name.split('.').next().unwrap_or_default()
}

fn text(files: &dyn super::Files, path: &Path) -> Option<String> {
    String::from_utf8(files.read(path)?).ok()
}

#[cfg(test)]
mod tests;
