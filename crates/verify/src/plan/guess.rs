//! Plans that are likely to be asked for, and the results of those that have run ahead.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use donegate_core::digest::Digest;
use donegate_core::settings::{Level, Settings};
use donegate_core::verdict::Stage;
use donegate_workspace::{Base, ChangeSet};

use super::{ControlState, Controls, Plan, TestRun};

/// A [`Plan`] that is likely to be asked for.
pub(crate) struct Guess {
    pub patch: ChangeSet,
    stage: Stage,
    controls: Controls,
    watched: Vec<PathBuf>,
    filter: Vec<String>,
}

impl Guess {
    pub(crate) fn of(plan: Plan) -> Self {
        let Plan { patch, stage, controls, watched, filter, .. } = plan;
        Self { patch: patch.clone(), stage, controls, watched, filter: filter.to_vec() }
    }

    pub(crate) fn plan(&self) -> Plan<'_> {
        Plan {
            controls: self.controls.clone(),
            watched: self.watched.clone(),
            filter: &self.filter,
            is_guess: true,
            ..Plan::new(&self.patch, self.stage.clone())
        }
    }

    fn answers(&self, plan: &Plan) -> bool {
        // The whole suite reaches every mark that a part of it does.
        let is_wider = self.stage == Stage::Marked && self.filter.is_empty();
        self.stage == plan.stage
            && self.patch == *plan.patch
            && (self.filter == plan.filter || is_wider)
            && self.controls.stand_for(&plan.controls)
            && names(&plan.watched).is_subset(&names(&self.watched))
    }
}

fn names(paths: &[PathBuf]) -> BTreeSet<String> {
    paths.iter().map(|path| path.to_string_lossy().into_owned()).collect()
}

pub(crate) struct Finished {
    pub base: Digest,
    pub guess: Guess,
    pub run: TestRun,
}

/// The guesses that have run. All of them had company.
#[derive(Default)]
pub(crate) struct Ahead(pub Vec<Finished>);

impl Ahead {
    pub(crate) fn add(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    pub(crate) fn take(&mut self, base: &Base, plan: &Plan) -> Option<TestRun> {
        let place = self.0.iter().position(|it| it.base == base.id() && it.guess.answers(plan))?;
        let Finished { guess, mut run, .. } = self.0.swap_remove(place);
        let unasked = &names(&guess.watched) - &names(&plan.watched);
        run.touched.retain(|path| !unasked.contains(path));
        run.controls.retain(|path, state| {
            *state == ControlState::Failed || plan.controls.files.contains_key(Path::new(path))
        });
        Some(run)
    }
}

/// `verify.parallel_runs`, or 1 where two sandboxes could meet: on a port, at a server, or at a
/// socket in a folder of the host.
pub(crate) fn parallel_runs(settings: &Settings) -> Option<u32> {
    let Settings { sandbox, verify, .. } = settings;
    let has_own_network = sandbox.isolation == Level::Native || sandbox.isolation.has_image();
    let shares_nothing =
        has_own_network && verify.network.is_empty() && sandbox.read_only.is_empty();
    if shares_nothing { verify.parallel_runs } else { Some(1) }
}
