//! A suite in two: the tasks to learn from, and those that only judge.

use std::collections::BTreeMap;

use donegate_core::digest::Digest;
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
}

impl Split {
    pub(super) fn held_out_content(&self) -> Digest {
        Digest::of_json(self.held_out.tasks.iter().map(|it| json!(it.file.content)).collect())
    }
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
        let mut seen = BTreeMap::new();
        for task in replay.iter().chain(&held_out) {
            let it = self.settings_for(task, parent)?;
            let substance =
                Digest::of_json(json!([it.goal.trim(), it.criteria, it.repo, it.verify]));
            if let Some(twin) = seen.insert(substance, &task.name).filter(|_| task.is_held_out()) {
                return Err(ControlError::WrongCall(format!(
                    "{} is held out, and is the same task as `{twin}`. Remove one of them",
                    task.file.path.display()
                )));
            }
        }
        let [replay, held_out] = [replay, held_out].map(|tasks| Suite { tasks, ..suite.clone() });
        Ok(Split { replay, held_out, left_out })
    }
}
