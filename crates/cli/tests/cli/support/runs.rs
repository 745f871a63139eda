//! Runs on the shop: settings for them, processes in the background, and their records.

use std::process::{Child, Stdio};

use donegate_testkit::{Received, ScriptedModel, Turn};
use serde_json::{Value, json};

use super::{Ended, Machine, shell_agent, shop};

/// A `donegate` in the background, killed when dropped.
pub(crate) struct Started(pub(crate) Child);

impl Drop for Started {
    fn drop(&mut self) {
        let _ = self.0.kill();
        self.0.wait().unwrap();
    }
}

impl Machine {
    /// A machine with the shop, and these extra files, in `repo`.
    pub(crate) fn with_shop(more: &[(&str, &str)]) -> Self {
        let machine = Self::new();
        machine.repo(&[shop::FILES, more].concat());
        machine
    }

    /// Commits the fix, so that no test fails.
    pub(crate) fn with_fix(self) -> Self {
        Ended::of(self.program("sh").args(["-c", shop::FIX]).current_dir(self.path("repo")))
            .exits(0);
        self.git(&["commit", "-qam", "Take the discount off once"]);
        self
    }

    /// The id of a run that fixes the shop in this folder.
    pub(crate) fn fix(&self, repo: &str) -> String {
        let result = self.run(on_shop(json!({"repo": repo, "agent": shell_agent(shop::FIX)})));
        result.exits(0).json()["run_id"].as_str().unwrap().into()
    }

    pub(crate) fn start(&self, args: &[&str]) -> Started {
        Started(self.command(args).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    /// What a command that succeeds prints with `--json`.
    #[track_caller]
    pub(crate) fn json(&self, args: &[&str]) -> Value {
        self.donegate(&[args, &["--json"]].concat()).exits(0).json()
    }

    /// The last run's events of one type.
    pub(crate) fn events(&self, kind: &str) -> Vec<Value> {
        let events = self.json(&["trace", "last"]);
        events.as_array().unwrap().iter().filter(|event| event["type"] == kind).cloned().collect()
    }

    /// The last run's patch.
    pub(crate) fn patch(&self) -> String {
        self.donegate(&["diff", "last"]).exits(0).stdout
    }
}

/// The shop's test command, with `more` on top.
pub(crate) fn on_shop(more: Value) -> Value {
    merged(json!({"verify": {"command": shop::VERIFY}}), more)
}

/// The built-in agent on `model` and the shop, with `more` on top.
pub(crate) fn driven_by(model: &ScriptedModel, more: Value) -> Value {
    merged(
        on_shop(json!({"agent": {"model": "scripted"}, "models": {"scripted": endpoint(model)}})),
        more,
    )
}

pub(crate) fn endpoint(model: &ScriptedModel) -> Value {
    json!({"base_url": model.url(), "context_window": 1_000_000})
}

pub(crate) fn merged(mut settings: Value, more: Value) -> Value {
    match (settings.as_object_mut(), more) {
        (Some(table), Value::Object(more)) => {
            for (key, value) in more {
                let old = table.remove(&key).unwrap_or_default();
                table.insert(key, merged(old, value));
            }
            settings
        }
        (_, more) => more,
    }
}

/// Chooses its turn by the replies so far, so that a repeated request gets the same answer.
pub(crate) fn by_history(turns: Vec<Turn>) -> ScriptedModel {
    ScriptedModel::answering(move |request| turns[replies_in(request).min(turns.len() - 1)].clone())
}

pub(crate) fn replies_in(request: &Received) -> usize {
    let messages = request.body["messages"].as_array().unwrap();
    messages.iter().filter(|it| it["role"] == "assistant").count()
}

/// `turns`, and then the fix and a request to finish.
pub(crate) fn then_fix(turns: impl IntoIterator<Item = Turn>) -> Vec<Turn> {
    turns.into_iter().chain([Turn::sh(shop::FIX), Turn::finish()]).collect()
}

/// The tool results in a request over Chat Completions.
pub(crate) fn results_in(request: &Received) -> Vec<String> {
    let results =
        request.body["messages"].as_array().unwrap().iter().filter(|it| it["role"] == "tool");
    results.map(|result| result["content"].as_str().unwrap().to_owned()).collect()
}

pub(crate) fn last_request(model: &ScriptedModel) -> Received {
    model.requests().pop().unwrap()
}

/// Whether a process on this machine has the words in its command line.
pub(crate) fn is_running(words: &str) -> bool {
    std::fs::read_dir("/proc").unwrap().flatten().any(|process| {
        let line = std::fs::read(process.path().join("cmdline")).unwrap_or_default();
        String::from_utf8_lossy(&line).replace('\0', " ").contains(words)
    })
}

#[track_caller]
pub(crate) fn assert_has(text: &str, words: &str) {
    assert!(text.contains(words), "no `{words}` in:\n{text}");
}
