//! The crash sweep: the real binary is killed on both sides of every commit and every effect.

use std::sync::atomic::{AtomicU32, Ordering};

use donegate_testkit::{Received, ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::support::runs::{assert_has, driven_by};
use crate::support::{Ended, Machine, shop};

const RUN: &[&str] = &["run", "--task", "task.toml", "--json"];
const RESUME: &[&str] = &["resume", "last", "--json"];

#[test]
fn a_run_killed_at_any_point_ends_with_the_same_tree_and_each_outside_effect_once() {
    let whole = Scene::new();
    whole.finish();
    assert_eq!(whole.machine.events("compaction").len(), 1);
    let patch = whole.machine.patch();
    assert_has(&patch, "@@ -0,0 +1,3 @@\n+one\n+two\n+three\n");
    // The run has two processes: one until it waits for the approval, and one after.
    let points: u32 = [false, true].map(|approved| sweep(approved, &patch)).iter().sum();
    let manual = include_str!("../../../../docs/reliability.md");
    assert_has(manual, &format!("{points} crash points"));
}

/// Returns the number of crash points that the process has.
fn sweep(approved: bool, patch: &str) -> u32 {
    let (next, crashes) = (AtomicU32::new(1), AtomicU32::new(0));
    let work = || {
        loop {
            let (scene, point) = (Scene::new(), next.fetch_add(1, Ordering::Relaxed));
            if approved {
                scene.approve(&scene.machine.donegate(RUN).exits(3));
            }
            let mut doomed = scene.machine.command(if approved { RESUME } else { RUN });
            if Ended::of(doomed.env("DONEGATE_CRASH_AT", point.to_string())).exit.is_some() {
                return;
            }
            crashes.fetch_add(1, Ordering::Relaxed);
            println!("killed at point {point}, approved: {approved}");
            scene.finish();
            assert_eq!(scene.machine.patch(), patch, "point {point}");
        }
    };
    std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(work))));
    crashes.into_inner()
}

struct Scene {
    machine: Machine,
    model: ScriptedModel,
}

impl Scene {
    fn new() -> Self {
        let (mut machine, model) = (Machine::with_shop(&[]), ScriptedModel::answering(script));
        machine.set("PATH", "/usr/local/bin:/usr/bin:/bin");
        machine.git(&["init", "-q", "--bare", "../remote.git"]);
        machine.git(&["remote", "add", "origin", machine.path("remote.git").to_str().unwrap()]);
        machine.git(&["push", "-q", "origin", "main"]);
        machine
            .write_program("remote.git/hooks/post-receive", "#!/bin/sh\necho push >> ../pushed\n");
        let publish = json!({
            "description": "Publish.",
            "preview": "echo version 2",
            "commit": "echo $DONEGATE_IDEMPOTENCY_KEY >> published",
            "verify": "grep -qs $DONEGATE_IDEMPOTENCY_KEY published || exit 1",
        });
        let settings = json!({
            "actions": {"publish": publish},
            "deliver": {"to": ["push"], "auto_approve": ["push"]},
            "models": {"scripted": {"context_window": 8000}},
        });
        machine.task(driven_by(&model, settings));
        Self { machine, model }
    }

    /// Does what a user would: resumes, and approves when asked.
    fn finish(&self) {
        let begun = self.machine.json(&["list"]) != json!([]);
        let mut ended = self.machine.donegate(if begun { RESUME } else { RUN });
        for _ in 0..2 {
            if ended.exit == Some(3) {
                self.approve(&ended);
                ended = self.machine.donegate(RESUME);
            }
        }
        let outcomes = ended.exits(0).json()["actions"].as_array().unwrap().clone();
        assert_eq!(Vec::from_iter(outcomes.iter().map(|it| &it["outcome"])), ["done", "done"]);
        assert_eq!(self.machine.read("published").lines().count(), 1);
        assert_eq!(self.machine.read("pushed"), "push\n");
        assert_eq!(self.model.refusals(), [""; 0]);
    }

    fn approve(&self, waiting: &Ended) {
        self.machine.json(&["approve", waiting.json()["waiting_on"][0]["id"].as_str().unwrap()]);
    }
}

/// Chooses its reply by the last marker in the conversation, which survives a compaction.
fn script(request: &Received) -> Turn {
    let seen = request.conversation();
    let last = (1..=5).rfind(|mark| seen.contains(&format!("mark{mark}"))).unwrap_or(0);
    let file = |path: &str| -> Value { json!({"path": path}) };
    match last {
        _ if request.tools().is_empty() => Turn::text(format!("Done up to mark{last}.")),
        0 => Turn::sh("echo one >> log # mark1")
            .and_call("read_file", file("log"))
            .and_call("read_file", file("test.sh"))
            .and_call("edit_file", json!({"path": "log", "old": "one", "new": "one\ntwo"})),
        1 => Turn::sh(&format!("echo three >> log # mark2 {}", "padding ".repeat(2000))),
        2 => Turn::sh(&format!("{} # mark3", shop::FIX)).and_call("publish", json!({})),
        _ => Turn::finish(),
    }
}
