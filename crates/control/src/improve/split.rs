//! Splitting a suite into the replay set to learn from, and the held-out tasks that only judge.

use std::collections::BTreeMap;
use std::path::PathBuf;

use donegate_core::digest::Digest;
use donegate_core::policy::PathPolicy;
use donegate_core::settings::Settings;
use serde_json::json;

use crate::eval::Arm;
use crate::suite::{Suite, Task};
use crate::{Control, ControlError, Result};

/// With fewer, no comparison can say `better`.
const LEAST_HELD_OUT: usize = 6;

pub(super) struct Split {
    pub replay: Suite,
    pub held_out: Suite,
    /// Tasks that override the release.
    pub left_out: Vec<String>,
    /// A digest of each held-out task's content, which a rename does not change.
    pub held_out_tasks: Vec<Digest>,
}

impl Control {
    /// Checks every task, so that a broken one is named before anything runs.
    pub(super) fn split(&self, mut suite: Suite, parent: &Arm) -> Result<Split> {
        let left_out = self.leave_out_overriding(&mut suite, parent, None)?;
        let (held_out, replay): (Vec<Task>, Vec<Task>) =
            std::mem::take(&mut suite.tasks).into_iter().partition(Task::is_held_out);
        if held_out.len() < LEAST_HELD_OUT || replay.is_empty() {
            return Err(ControlError::WrongCall(format!(
                "{} has {} usable tasks with the tag `held_out`, and {} without. A gain can be \
                 shown only with at least {LEAST_HELD_OUT} and 1. Add tasks, or change their `tags`",
                suite.folder.display(),
                held_out.len(),
                replay.len()
            )));
        }
        let (mut seen, mut held_out_tasks) = (BTreeMap::new(), Vec::new());
        for task in replay.iter().chain(&held_out) {
            let it = self.settings_for(task, parent)?;
            let identity = json!([it.goal.trim(), it.criteria, task.files, it.verify.command]);
            let identity = Digest::of_json(identity);
            if let Some(twin) = seen.insert(identity, &task.name).filter(|_| task.is_held_out()) {
                return Err(ControlError::WrongCall(format!(
                    "{} is held out, and is the same task as `{twin}`. Remove one of them",
                    task.file.path.display()
                )));
            }
            match task.is_held_out() {
                true => held_out_tasks.push(identity),
                false => refuse_if_readable(&held_out, &it)?,
            }
        }
        let [replay, held_out] = [replay, held_out].map(|tasks| Suite { tasks, ..suite.clone() });
        Ok(Split { replay, held_out, left_out, held_out_tasks })
    }
}

/// A replay task's agent must not be able to read held-out tasks: it could quote them to the
/// proposer.
fn refuse_if_readable(held_out: &[Task], replay: &Settings) -> Result<()> {
    let policy = PathPolicy::new(&replay.policy).map_err(ControlError::bug)?;
    let is_in_sight = |path: &&PathBuf| {
        let is_masked = replay.verify.hidden.as_ref().is_some_and(|it| path.starts_with(it));
        !is_masked && path.strip_prefix(&replay.repo).is_ok_and(|it| !policy.is_hidden(it))
    };
    let mut secrets = held_out.iter().flat_map(|it| it.file.hidden.iter().chain([&it.file.path]));
    secrets.find(is_in_sight).map_or(Ok(()), |path| {
        Err(ControlError::WrongCall(format!(
            "{} is held out, and lies in the repository of another task. Move the suite out of \
             it, or add its folder to `policy.hidden`",
            path.display()
        )))
    })
}
