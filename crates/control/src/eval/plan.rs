//! What an eval is to run.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use donegate_core::digest::Digest;
use donegate_core::settings::{Settings, Tag, VerifySettings};
use donegate_runtime::runs::harness_version;
use donegate_runtime::settings::{self, Pinned, Place, SettingsError, Sources};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Harness, Mode};
use crate::suite::{Suite, Task};
use crate::{Control, ControlError, Result};

#[derive(Clone)]
pub struct Plan {
    pub suite: Suite,
    pub candidate: Arm,
    pub baseline: Option<Arm>,
    /// The runs of each task in each arm.
    pub repeat: u32,
    /// Decides the order of the tasks and each run's own seed, which both arms share.
    pub seed: u64,
}

/// One of the configurations that an eval compares.
#[derive(Clone)]
pub struct Arm {
    /// Without one, the agent is that of the user's, the repository's or the task's settings.
    pub release: Option<Pinned>,
    pub mode: Arc<dyn Mode>,
}

impl Arm {
    pub fn of(release: Option<Pinned>) -> Self {
        Self { release, mode: Arc::new(Harness) }
    }
}

/// A plan as it is recorded. This is a stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Header {
    pub suite: PathBuf,
    pub suite_content: Digest,
    pub tasks: Vec<(String, Vec<Tag>)>,
    /// The candidate first.
    pub arms: Vec<ArmHeader>,
    pub repeat: u32,
    pub seed: u64,
    pub harness: String,
    /// A digest of every run's settings, so that an eval never resumes with different ones.
    pub settings: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ArmHeader {
    pub release: Option<String>,
    pub release_harness: Option<String>,
    pub mode: String,
}

/// One run's position in an eval.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    pub round: usize,
    pub task: usize,
    pub arm: usize,
}

impl Header {
    pub(super) fn cells(&self) -> usize {
        self.repeat as usize * self.tasks.len() * self.arms.len()
    }

    pub(super) fn cell(&self, number: usize) -> Cell {
        let (pair, arm) = (number / self.arms.len(), number % self.arms.len());
        Cell { round: pair / self.tasks.len(), task: pair % self.tasks.len(), arm }
    }
}

impl Plan {
    pub(super) fn arms(&self) -> impl Iterator<Item = &Arm> {
        [&self.candidate].into_iter().chain(&self.baseline)
    }

    /// Shuffled, an eval that stops early has run a fair sample, and not the start of the alphabet.
    pub(super) fn shuffle(&mut self) {
        let seed = self.seed;
        self.suite.tasks.sort_by_cached_key(|task| Digest::of(format!("{seed} {}", task.name)));
    }

    /// The seed fits a signed 32-bit integer, which every model API accepts.
    pub(super) fn seed_of(&self, task: &Task, round: usize) -> u32 {
        let digest = Digest::of(format!("{} {round} {}", self.seed, task.name)).short();
        u32::from_str_radix(&digest[..8], 16).unwrap_or_default() >> 1
    }
}

impl Control {
    /// The settings of a task in an arm. An error always names the task.
    pub(crate) fn settings_for(&self, task: &Task, arm: &Arm) -> Result<Settings> {
        let sources = Sources { release: arm.release.clone(), ..self.sources() };
        let loaded = settings::load(&sources.for_suite_task(&task.file.path));
        let ready = loaded.and_then(|loaded| {
            settings::ready_to_run(&loaded)?;
            settings::require_folders(&loaded, &self.runs.env).map(|()| loaded)
        });
        ready.map_err(|error: SettingsError| match &error.place {
            Place::File { path, .. } if *path == task.file.path => error.into(),
            _ => about(task, error),
        })
    }

    /// Checks every task in every arm before anything runs.
    pub(super) fn header(&self, plan: &Plan, needs_prices: bool) -> Result<Header> {
        if plan.suite.tasks.is_empty() || plan.repeat == 0 {
            return Err(ControlError::WrongCall("there is no task to run. Check the tags".into()));
        }
        let mut all = Digest::of("");
        for task in &plan.suite.tasks {
            let mut first_checks = None;
            for arm in plan.arms() {
                let settings = self.settings_for(task, arm)?;
                let checks = VerifySettings { timeout: Duration::ZERO, ..settings.verify.clone() };
                if *first_checks.get_or_insert_with(|| checks.clone()) != checks {
                    let cause = "the two releases differ in [verify], so their runs cannot be compared. \
                         Leave the checks to the tasks, or gate with --alone";
                    return Err(about(task, cause));
                }
                let has_no_price = |name: &&str| settings.models[*name].price.is_none();
                let mut models = settings.models_in_use().into_iter();
                if let Some(name) = models.find(has_no_price).filter(|_| needs_prices) {
                    let cause = format!(
                        "a limit on cost cannot be kept, since the price of `{name}` is unknown. \
                         Set `price` in its [models] table"
                    );
                    return Err(about(task, cause));
                }
                all = Digest::of_json(Value::from_iter([json!(all), json!(settings)]));
            }
        }
        let arm = |arm: &Arm| ArmHeader {
            release: arm.release.as_ref().map(|it| it.id.clone()),
            release_harness: arm.release.as_ref().and_then(|it| it.harness.clone()),
            mode: arm.mode.name().into(),
        };
        let task = |task: &Task| (task.name.clone(), task.file.tags.clone());
        Ok(Header {
            suite: plan.suite.folder.to_string_lossy().into_owned().into(),
            suite_content: plan.suite.content,
            tasks: plan.suite.tasks.iter().map(task).collect(),
            arms: plan.arms().map(arm).collect(),
            repeat: plan.repeat,
            seed: plan.seed,
            harness: harness_version(),
            settings: all,
        })
    }
}

pub(super) fn about(task: &Task, cause: impl std::fmt::Display) -> ControlError {
    ControlError::WrongCall(format!("{}: {cause}", task.file.path.display()))
}
