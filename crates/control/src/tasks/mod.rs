//! Making tasks: from a repository's history, from a run, and from Harbor's folders.
//!
//! Each is a file `NAME.toml` in a suite, and beside it a folder `NAME` with all that it needs.

mod draft;
mod file;
mod harbor;
mod mine;
mod regression;
mod skip;
mod validator;

use std::collections::BTreeSet;
use std::path::PathBuf;

use donegate_core::digest::Digest;
use donegate_core::settings::{Settings, Tag};
use donegate_core::text::one_line;
use donegate_core::verdict::Progress;
use donegate_runtime::settings::{Review, Sources};
use serde::Serialize;

use crate::{Control, Result};
pub use mine::Mining;
pub use skip::{Reason, Skipped};
use skip::{TaskError, TaskResult};

/// Where new tasks go, and what they are called there.
pub struct Destination<'a> {
    /// Absolute. It need not exist.
    pub suite: PathBuf,
    pub tags: Vec<Tag>,
    /// The share of the tasks that is also tagged `held_out`.
    pub hold_out: f64,
    pub listener: &'a (dyn Fn(TaskProgress) + Sync),
}

pub enum TaskProgress<'a> {
    Trying(&'a str),
    Verifying(Progress),
    Made(&'a NewTask),
    Skipped(&'a Skipped),
}

#[derive(Clone, Debug, Serialize)]
pub struct NewTask {
    pub name: String,
    pub file: String,
    /// The commit, the run or the folder.
    pub origin: String,
    pub tags: BTreeSet<Tag>,
    /// Whether the verifier has passed a known solution.
    pub validated: bool,
    /// Caveats for the user.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct TaskSummary {
    pub tasks: Vec<NewTask>,
    pub skipped: Vec<Skipped>,
    /// Whether a task in the suite has settings that need `donegate trust`.
    pub needs_trust: bool,
}

impl Destination<'_> {
    /// The folders of a repository that no task may show: its hidden tests, and this suite.
    fn answers_in(&self, settings: &Settings) -> Vec<PathBuf> {
        let folders = self.suite.canonicalize().into_iter().chain(settings.verify.hidden.clone());
        let inside =
            folders.filter_map(|it| Some(it.strip_prefix(&settings.repo).ok()?.to_owned()));
        inside.filter(|it| !it.as_os_str().is_empty()).collect()
    }

    /// Only the name decides whether a task is held out, so that stays the same as the suite grows.
    fn tags_for(&self, name: &str) -> BTreeSet<Tag> {
        let lot = u32::from_str_radix(&Digest::of(name).short()[..8], 16).unwrap_or_default();
        let is_held_out = f64::from(lot) < self.hold_out * 2f64.powi(32);
        self.tags.iter().copied().chain(is_held_out.then_some(Tag::HeldOut)).collect()
    }
}

impl TaskSummary {
    fn take(&mut self, to: &Destination, origin: &str, outcome: TaskResult<NewTask>) -> Result<()> {
        match outcome {
            Ok(made) => {
                (to.listener)(TaskProgress::Made(&made));
                self.tasks.push(made);
            }
            Err(TaskError::Skip(reason, detail)) => {
                let skipped =
                    Skipped { origin: origin.into(), reason, detail: one_line(&detail, 600) };
                (to.listener)(TaskProgress::Skipped(&skipped));
                self.skipped.push(skipped);
            }
            Err(TaskError::Fatal(error)) => return Err(error),
        }
        Ok(())
    }

    fn close(mut self, control: &Control, to: &Destination) -> Result<Self> {
        if !self.tasks.is_empty() {
            let sources = Sources { cwd: to.suite.clone(), ..control.sources() };
            let asks = |it: &Review| !it.grants.is_empty() && !it.is_trusted(&sources.home);
            self.needs_trust = Review::of_suite(&sources, &to.suite)?.iter().any(asks);
        }
        Ok(self)
    }
}
