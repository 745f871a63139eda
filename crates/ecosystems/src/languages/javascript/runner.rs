//! Node's own test runner, jest, vitest, mocha, ava, Playwright, bun and deno.
//!
//! A script preloaded into every node process recognises the runner from the inside, since
//! `npm test` and `npx` put `node_modules/.bin` ahead of any shim. It also runs the controls, so
//! no file is changed under the linters and type checkers that a test script often runs too.
//! Bun and deno reach the same scripts through a shim.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use donegate_core::verdict::Invocation;

use super::{journal, sides};
use crate::reports::ReportError;
use crate::runner::{Graft, Probe, Reports, Role, Runner, Side};

/// They share one set of scripts. [`Node`](Self::Node) installs it, so it must come last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum JavaScript {
    Jest,
    Vitest,
    Mocha,
    Ava,
    Playwright,
    Bun,
    Deno,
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
    ("program.cjs", include_str!("probe/program.cjs")),
    ("filter.cjs", include_str!("probe/filter.cjs")),
    ("jest-filter.cjs", include_str!("probe/jest-filter.cjs")),
    ("mocha.cjs", include_str!("probe/mocha.cjs")),
    ("mocha-run.cjs", include_str!("probe/mocha-run.cjs")),
    ("ava.cjs", include_str!("probe/ava.cjs")),
    ("playwright.cjs", include_str!("probe/playwright.cjs")),
    ("playwright-reporter.cjs", include_str!("probe/playwright-reporter.cjs")),
    ("runtime.mjs", include_str!("probe/runtime.mjs")),
    ("bun.cjs", include_str!("probe/bun.cjs")),
    ("bun-controls.cjs", include_str!("probe/bun-controls.cjs")),
    ("deno.cjs", include_str!("probe/deno.cjs")),
    ("deno-controls.cjs", include_str!("probe/deno-controls.cjs")),
];

/// Coverage reports and transforms leave alone what lies under `node_modules`.
const HOME: &str = "node_modules/donegate";
/// Vitest would leave a set-up file alone there too, so these are also written outside it.
const SET_UP: &[&str] = &["vitest-setup.mjs", "tripwires.cjs"];

impl JavaScript {
    const ALL: [Self; 8] = [
        Self::Jest,
        Self::Vitest,
        Self::Mocha,
        Self::Ava,
        Self::Playwright,
        Self::Bun,
        Self::Deno,
        Self::Node,
    ];

    /// Carries the adapter's reports folder to the one that installs the script.
    fn variable(self) -> String {
        format!("DONEGATE_REPORTS_OF_{}", self.name())
    }

    fn install(probe: &mut Probe) {
        let reports: BTreeMap<_, _> = Self::ALL
            .into_iter()
            .filter_map(|runner| Some((runner.name(), probe.env.remove(&runner.variable())?)))
            .collect();
        let flag = format!("--require={}/{HOME}/preload.cjs", probe.folder);
        let root = probe.root.to_string_lossy();
        let place = serde_json::json!({
            "root": root, "flag": flag, "filter": probe.filter, "reports": reports,
        });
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
        for runtime in ["bun", "deno"] {
            probe.shims.insert(runtime, include_str!("runtime.sh").into());
        }
    }
}

impl Runner for JavaScript {
    fn name(&self) -> &'static str {
        match self {
            Self::Jest => "jest",
            Self::Vitest => "vitest",
            Self::Mocha => "mocha",
            Self::Ava => "ava",
            Self::Playwright => "playwright",
            Self::Bun => "bun",
            Self::Deno => "deno",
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

    fn declares(&self, path: &Path) -> Option<Role> {
        sides::declared(*self, path)
    }

    fn graft(&self, graft: &Graft) -> BTreeMap<PathBuf, Side> {
        graft.each(|path| sides::side(*self, path, graft))
    }
}
