//! Which of a run's settings belong in a task.

use donegate_core::settings::Settings;
use donegate_runtime::settings::{self, Pinned, Sources};
use serde_json::{Map, Value, json};

use crate::{Control, ControlError, Result};

/// Lists to which every layer adds, so that a task need not repeat the earlier entries.
const ADDING_UP: [&str; 2] = ["hidden", "rules"];

impl Control {
    /// The goal, the checks, and where policy and sandbox differ from the user's own and those of
    /// the `release`. The agent and its budgets are what an eval varies, so they stay out.
    pub(super) fn task_of(&self, settings: &Settings, release: Option<Pinned>) -> Result<Value> {
        let empty = tempfile::tempdir_in(&self.runs.home);
        let empty = empty.map_err(ControlError::file(&self.runs.home))?;
        let (cwd, repo) = (empty.path().into(), Some(empty.path().into()));
        let usual = settings::load(&Sources { cwd, repo, release, ..self.sources() })?;
        let (own, usual, default) = (json!(settings), json!(usual), json!(Settings::default()));
        let mut task = Map::new();
        for key in ["goal", "goal_is_outside_text", "criteria", "verify", "policy", "sandbox"] {
            let under = if matches!(key, "policy" | "sandbox") { &usual } else { &default };
            task.extend(difference(&own[key], &under[key]).map(|it| (key.to_owned(), it)));
        }
        let mut task = Value::Object(task);
        if let Some(verify) = task.get_mut("verify").and_then(Value::as_object_mut) {
            verify.remove("hidden");
        }
        for key in ADDING_UP {
            let earlier = usual["policy"][key].as_array();
            if let Some(Value::Array(list)) = task.pointer_mut(&format!("/policy/{key}")) {
                list.retain(|entry| earlier.is_none_or(|it| !it.contains(entry)));
            }
        }
        Ok(task)
    }
}

/// Without nulls, which TOML cannot write.
fn difference(own: &Value, under: &Value) -> Option<Value> {
    match own {
        _ if own == under || own.is_null() => None,
        Value::Object(table) => {
            let differing = table
                .iter()
                .filter_map(|(key, value)| Some((key.clone(), difference(value, &under[key])?)));
            Some(Value::Object(differing.collect()))
        }
        Value::Array(list) => {
            Some(list.iter().filter_map(|it| difference(it, &Value::Null)).collect())
        }
        _ => Some(own.clone()),
    }
}
