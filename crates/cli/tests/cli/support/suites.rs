//! Suites on the shop, and releases of agents for them.

use serde_json::{Value, json};

use super::runs::{merged, on_shop};
use super::{Machine, shell_agent, shop};

impl Machine {
    /// `suite/NAME.toml`. Its goal ends in `Task NAME.`, for an agent to tell the tasks apart.
    pub(crate) fn suite_task(&self, name: &str, more: Value) {
        let task = json!({"goal": format!("{} Task {name}.", shop::GOAL), "repo": "../repo"});
        let task = toml::to_string(&merged(on_shop(task), more)).unwrap();
        self.write(format!("suite/{name}.toml"), task);
    }

    /// A machine with the shop and a suite, whose tasks are numbered from `0`.
    pub(crate) fn with_suite(tasks: usize) -> Self {
        let machine = Self::with_shop(&[]);
        (0..tasks).for_each(|number| machine.suite_task(&number.to_string(), json!({})));
        machine
    }

    /// The id of a new release of `fixer`.
    #[track_caller]
    pub(crate) fn release(&self, settings: Value) -> String {
        self.write("release.toml", toml::to_string(&settings).unwrap());
        let created = self.json(&["release", "create", "fixer", "--config", "release.toml"]);
        created["id"].as_str().unwrap().into()
    }

    /// A release of a script with one attempt, gated on the suite, with `more` merged in.
    #[track_caller]
    pub(crate) fn scripted_release(&self, script: &str, more: Value) -> String {
        let usual = json!({
            "agent": shell_agent(script), "budget": {"attempts": 1}, "gate": {"suite": "suite"},
        });
        self.release(merged(usual, more))
    }
}

/// A shell condition on the goal, such as `[0-2]`.
pub(crate) fn is_task(names: &str) -> String {
    format!(r#"grep -q "Task {names}\." "$DONEGATE_PROMPT_FILE""#)
}
