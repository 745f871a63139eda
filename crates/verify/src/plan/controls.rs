//! Controls: tests that pass only if a false assertion fails. Adapters plant them among the real
//! tests, in the verifier's copy alone.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use donegate_core::verdict::{Evidence, Outcome};
use donegate_ecosystems::{Files, Overlay, Suite, runners};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default)]
pub(crate) struct Controls {
    pub(crate) files: BTreeMap<PathBuf, Vec<u8>>,
    /// The files' paths, by the name of their controls.
    names: BTreeMap<String, String>,
    /// The files whose controls do no harm if nobody asks for them.
    may_be_spare: BTreeSet<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ControlState {
    Absent,
    Held,
    Failed,
}

const NAME_LENGTH: usize = 12;

impl Controls {
    pub(crate) fn new(tree: &dyn Files, suite: &Suite, adapters: &BTreeSet<String>) -> Self {
        let secret = RandomState::new();
        let name = |path: &Path| {
            let number = secret.hash_one(path);
            (0..NAME_LENGTH)
                .map(|place| char::from(b'a' + ((number >> (5 * place)) % 26) as u8))
                .collect::<String>()
        };
        let mut planted = Self::default();
        for runner in runners().filter(|runner| adapters.contains(runner.name())) {
            let files =
                runner.plant_controls(&Overlay { under: tree, over: &planted.files }, suite, &name);
            if runner.allows_spare_controls() {
                planted.may_be_spare.extend(files.iter().map(|(path, _)| path.clone()));
            }
            planted.files.extend(files);
        }
        let guarded =
            planted.files.iter().filter(|(path, content)| content.contains_str(name(path)));
        planted.names =
            guarded.map(|(path, _)| (name(path), path.to_string_lossy().into())).collect();
        planted
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        self.names.keys()
    }

    /// Whether a run with these controls can stand for one with the `wanted` ones, whose random
    /// names differ.
    pub(crate) fn stand_for(&self, wanted: &Self) -> bool {
        let folders = BTreeSet::from_iter(wanted.files.keys().map(|path| path.parent()));
        let is_spare = |path: &PathBuf| {
            self.may_be_spare.contains(path)
                && folders.contains(&path.parent())
                && !wanted.files.contains_key(path)
        };
        self.unnamed().filter(|it| !is_spare(it.0)).eq(wanted.unnamed())
    }

    fn unnamed(&self) -> impl Iterator<Item = (&PathBuf, Vec<u8>)> {
        let names = BTreeMap::from_iter(self.names.iter().map(|it| (Path::new(it.1), it.0)));
        self.files.iter().map(move |(path, text)| {
            (
                path,
                names.get(path.as_path()).map_or_else(|| text.clone(), |it| text.replace(it, "")),
            )
        })
    }

    pub(crate) fn remove(&mut self, files: &BTreeSet<String>) {
        self.files.retain(|path, _| !files.contains(&*path.to_string_lossy()));
        self.names.retain(|_, path| !files.contains(path));
    }

    /// Takes the controls out of the evidence, and returns their result for each file.
    pub(crate) fn take_from(&self, evidence: &mut Evidence) -> BTreeMap<String, ControlState> {
        let mut states: BTreeMap<_, _> =
            self.names.values().map(|path| (path.clone(), ControlState::Absent)).collect();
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
                    Outcome::Passed => ControlState::Held,
                    Outcome::Skipped => ControlState::Absent,
                    Outcome::Failed | Outcome::PassedUnexpectedly => ControlState::Failed,
                };
                states.entry(path.clone()).and_modify(|known| *known = state.max(*known));
                false
            });
        }
        states
    }
}
