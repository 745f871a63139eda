//! Controls that adapters plant among the tests, in the verifier's copy alone.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use donegate_core::verdict::{Evidence, Outcome};
use serde::{Deserialize, Serialize};

use super::runners::{Files, RUNNERS, Suite};
use super::view::Amended;

#[derive(Clone, Debug, Default)]
pub(super) struct Planted {
    pub(super) files: BTreeMap<PathBuf, Vec<u8>>,
    /// The files' paths, by the name of their controls.
    names: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    Absent,
    Held,
    Failed,
}

const NAME_LENGTH: usize = 12;

impl Planted {
    pub(super) fn new(tree: &dyn Files, suite: &Suite, adapters: &BTreeSet<String>) -> Self {
        let secret = RandomState::new();
        let name = |path: &Path| {
            let number = secret.hash_one(path);
            (0..NAME_LENGTH)
                .map(|place| char::from(b'a' + ((number >> (5 * place)) % 26) as u8))
                .collect::<String>()
        };
        let mut planted = Self::default();
        for runner in RUNNERS.iter().filter(|runner| adapters.contains(runner.name())) {
            let files =
                runner.plant_controls(&Amended { under: tree, over: &planted.files }, suite, &name);
            planted.files.extend(files);
        }
        let guarded =
            planted.files.iter().filter(|(path, content)| content.contains_str(name(path)));
        planted.names =
            guarded.map(|(path, _)| (name(path), path.to_string_lossy().into())).collect();
        planted
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        self.names.keys()
    }

    pub(super) fn remove(&mut self, files: &BTreeSet<String>) {
        self.files.retain(|path, _| !files.contains(&*path.to_string_lossy()));
        self.names.retain(|_, path| !files.contains(path));
    }

    /// Takes the controls out of the evidence, and tells how each file's fared.
    pub(super) fn take_from(&self, evidence: &mut Evidence) -> BTreeMap<String, State> {
        let mut states: BTreeMap<_, _> =
            self.names.values().map(|path| (path.clone(), State::Absent)).collect();
        if states.is_empty() {
            return states;
        }
        for invocation in &mut evidence.invocations {
            invocation.tests.retain(|test| {
                let mut pieces =
                    (0..test.id.len()).filter_map(|at| test.id.get(at..at + NAME_LENGTH));
                let Some(path) = pieces.find_map(|piece| self.names.get(piece)) else {
                    return true;
                };
                let state = match test.outcome {
                    Outcome::Passed => State::Held,
                    Outcome::Skipped => State::Absent,
                    Outcome::Failed | Outcome::PassedUnexpectedly => State::Failed,
                };
                states.entry(path.clone()).and_modify(|known| *known = state.max(*known));
                false
            });
        }
        states
    }
}
