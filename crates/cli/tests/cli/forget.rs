//! Deleting a run from one machine's store.

use std::sync::mpsc;

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::support::runs::{assert_has, driven_by, on_shop, replies_in, then_fix};
use crate::support::upkeep::{PRIVATE, asking_model};
use crate::support::{Ended, Machine, shell_agent, shop, wait_until};

fn ids(machine: &Machine) -> Vec<String> {
    let id = |run: &Value| run["run_id"].as_str().unwrap().to_owned();
    machine.json(&["list"]).as_array().unwrap().iter().map(id).collect()
}

#[test]
fn nothing_is_left_of_a_forgotten_run_and_the_others_stay_whole() {
    for collects_first in [false, true] {
        let (machine, model) = (Machine::with_shop(&[]), asking_model());
        let private = machine.run_with_private_file();
        // The bases of these two runs are layered over the one that holds the file.
        let waiting = machine.park(&model);
        machine.write("repo/later", "edited");
        machine.run(on_shop(json!({"agent": shell_agent(shop::FIX)}))).exits(0);
        let patch = machine.patch();
        if collects_first {
            machine.json(&["gc"]);
        }
        let traces = machine.traces_in("state");
        ["runs.db", "blobs/", "layers/"].iter().for_each(|place| assert_has(&traces, place));

        assert_eq!(machine.json(&["forget", &private[..6]])["runs"], json!([private]));
        assert_eq!(machine.traces_in("state"), "");
        machine.donegate(&["show", &private]).exits(2);
        machine.donegate(&["forget", &private]).exits(2).says("there is no run");
        assert_eq!((ids(&machine).len(), machine.patch()), (2, patch));
        machine.finish(&waiting);
        machine.json(&["checkout", "last", "out"]);
        assert_eq!(machine.read("out/later"), "edited");
        assert_eq!(machine.read("out/test.sh"), machine.read("repo/test.sh"));
        // The same file again is captured whole.
        machine.run_with_private_file();
        assert_has(&machine.patch(), PRIVATE);
    }
}

#[test]
fn content_goes_with_the_last_run_that_needs_it_finished_or_not() {
    let (machine, model) = (Machine::with_shop(&[]), asking_model());
    let [first, second] = [(); 2].map(|()| machine.run_with_private_file());
    machine.json(&["forget", &first]);
    assert_has(&machine.patch(), PRIVATE);
    machine.json(&["checkout", &second, "out"]);
    assert_eq!(machine.read("out/private.txt"), PRIVATE);
    let waiting = machine.park(&model);
    machine.json(&["forget", &second, waiting["run_id"].as_str().unwrap()]);
    assert_eq!((ids(&machine), machine.json(&["approvals"])), (vec![], json!([])));
    let mut find = machine.program("find");
    let left = Ended::of(find.args(["state", "-type", "f", "-size", "+0"])).exits(0).stdout;
    assert!(left.lines().all(|file| file.starts_with("state/runs.db")), "{left}");
}

#[test]
fn a_live_run_is_refused_and_outlives_the_forgetting_of_another() {
    let machine = Machine::with_shop(&[]);
    let private = machine.run_with_private_file();
    let (go_on, gate) = mpsc::channel::<()>();
    let model = ScriptedModel::answering(move |request| {
        if replies_in(request) == 1 {
            let _ = gate.recv();
        }
        then_fix([Turn::sh("echo kept > notes")])[replies_in(request)].clone()
    });
    machine.task(driven_by(&model, json!({})));
    let mut live = machine.start(&["run", "--task", "task.toml"]);
    wait_until(|| ids(&machine).len() == 2 && !machine.events("tool_result").is_empty());
    machine.donegate(&["forget", "last"]).exits(2).says(&format!("process {}", live.0.id()));
    // A process that has the database open keeps its write-ahead log from going by itself.
    machine.json(&["forget", &private]);
    assert_eq!(machine.traces_in("state"), "");
    drop(go_on);
    assert!(live.0.wait().unwrap().success());
    assert_has(&machine.patch(), "+kept");
}

#[test]
fn an_eval_keeps_the_figures_of_a_forgotten_run_and_not_its_words() {
    let machine = Machine::with_suite(1);
    let give_up = Turn::call("give_up", json!({"reason": PRIVATE}));
    let model = ScriptedModel::answering(move |_| give_up.clone());
    let release = machine.release(driven_by(&model, json!({})));
    machine.donegate(&["eval", "suite", "--release", &release, "--repeat", "1"]);
    assert_has(&machine.traces_in("state"), "control.db");
    machine.json(&["forget", &ids(&machine)[0]]);
    assert_eq!(machine.traces_in("state"), "");
    let count = "import sqlite3; print(*sqlite3.connect('state/control.db').execute(\
                 \"SELECT outcome ->> 'attempts' FROM trials\"))";
    assert_eq!(Ended::of(machine.program("python3").args(["-c", count])).stdout, "(1,)\n");
}

#[test]
fn the_runs_of_format_1_survive_gc_and_the_forgetting_of_each_other() {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/1.tar.gz");
    let machine = Machine::new();
    Ended::of(machine.program("tar").args(["xzpf", fixture])).exits(0);
    let read = |id: &String| {
        let folder = tempfile::tempdir_in(machine.path("home")).unwrap();
        machine.json(&["checkout", id, folder.path().to_str().unwrap()]);
        (machine.json(&["diff", id]), machine.json(&["context", id, "2", "--request"]))
    };
    let mut left = Vec::from_iter(ids(&machine).into_iter().map(|id| (read(&id), id)));
    while let Some((_, id)) = left.pop() {
        machine.json(&["forget", &id]);
        machine.json(&["gc"]);
        left.iter().for_each(|(before, id)| assert_eq!(&read(id), before));
    }
    assert_eq!(std::fs::read_dir(machine.path("state/blobs")).unwrap().count(), 0);
}
