//! Which of the user's files a run takes, and what it leaves on their disk.

use std::fs;

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::json;

use crate::support::runs::{assert_has, driven_by, last_request, on_shop, results_in, then_fix};
use crate::support::{Machine, shell_agent, shop, wait_until};

#[test]
fn what_the_user_ignores_everywhere_stays_out_of_the_patch() {
    for (file, settings) in
        [("config/git/ignore", ""), ("home/my ignores", "[core]\nexcludesFile = ~/my ignores\n")]
    {
        let machine = Machine::with_shop(&[(".gitignore", "!wanted.local\n")]);
        machine.write("home/.gitconfig", settings);
        machine.write(file, "\u{feff}*.local\r\n*.pem\r\n");
        machine.write("repo/notes.local", "mine");
        machine.write("repo/deploy.pem", "planted");
        let script = format!(
            "test ! -e deploy.pem && test ! -e notes.local && touch new.local wanted.local && {}",
            shop::FIX
        );
        let result = machine.run(on_shop(json!({"agent": shell_agent(&script)}))).exits(0).json();
        assert_eq!(result["changed_files"], json!(["checkout.sh", "wanted.local"]));
        machine.donegate(&["apply", "last"]).exits(0);
        let checked =
            machine.json(&["check", "-C", "repo", "--base", "HEAD", "--verify", shop::VERIFY]);
        assert_eq!(checked["changed_files"], result["changed_files"]);
    }
}

#[test]
fn rules_that_are_kept_out_of_git_still_reach_the_model() {
    let machine =
        Machine::with_shop(&[(".gitignore", "CLAUDE.md\n"), ("CLAUDE.md", "Never round up.\n")]);
    let model = ScriptedModel::playing(then_fix([]));
    machine.run(driven_by(&model, json!({}))).exits(0);
    assert_has(&model.requests()[0].body.to_string(), "Never round up.");
}

#[test]
fn a_write_that_a_mount_refuses_is_explained_and_logged() {
    let machine = Machine::with_shop(&[("golden/a b.txt", "a")]);
    std::fs::remove_dir_all(machine.path("repo/.git")).unwrap();
    let commands = ["echo x > 'golden/a b.txt'", "mv golden gone", "touch /usr/golden"];
    let model = ScriptedModel::playing(then_fix(commands.map(Turn::sh)));
    machine.run(driven_by(&model, json!({"policy": {"read_only": ["golden/**"]}}))).exits(0);
    let results = results_in(&last_request(&model));
    assert_has(&results[0], "golden/a b.txt is read-only (`golden/**`)");
    assert_has(&results[1], "golden is read-only (`golden/**`)");
    assert_eq!(machine.events("refusal").len(), 2);
}

#[test]
fn the_home_folder_and_a_missing_one_are_refused_before_anything_starts() {
    let machine = Machine::with_shop(&[]);
    let agent = shell_agent(shop::FIX);
    machine.run(on_shop(json!({"agent": agent, "repo": "home"}))).exits(2).says("home folder");
    machine.donegate(&["exec", "-C", "home", "--", "true"]).exits(2).says("donegate init");
    let shown = on_shop(json!({"agent": agent, "sandbox": {"read_only": ["sdk"]}}));
    machine.run(shown).exits(2).says("`sandbox.read_only` names");
    assert_eq!(machine.json(&["list"]), json!([]));
    machine.donegate(&["init", "-C", "home"]).exits(0);
    machine.donegate(&["exec", "-C", "home", "--", "true"]).exits(0);
}

#[test]
fn a_finished_run_leaves_no_scratch_space_and_a_failed_checkout_no_files() {
    let machine = Machine::with_shop(&[]);
    let script =
        format!("mkdir build; cd build; seq 3000 | xargs touch; cd ..; echo z > z; {}", shop::FIX);
    machine.run(on_shop(json!({"agent": shell_agent(&script)}))).exits(0);
    assert_eq!(fs::read_dir(machine.path("state/workspaces/owners")).unwrap().count(), 0);

    machine.donegate(&["checkout", "last", "task.toml"]).exits(2);
    let blobs = machine.program("grep").args(["-rlx", "z", "state/blobs"]).output().unwrap();
    fs::remove_file(machine.path(String::from_utf8(blobs.stdout).unwrap().trim())).unwrap();
    machine.donegate(&["checkout", "last", "out"]).exits(4);
    assert_eq!(fs::read_dir(machine.path("out")).unwrap().count(), 0);
}

/// A full disk keeps the store from opening, as this does.
#[test]
fn gc_frees_what_a_crash_left_even_while_the_store_cannot_be_opened() {
    let machine = Machine::with_shop(&[]);
    machine.task(on_shop(json!({"agent": shell_agent("touch leftover; sleep 600")})));
    let is_left = || {
        let found = machine.program("find").args(["state", "-name", "leftover"]).output();
        !found.unwrap().stdout.is_empty()
    };
    let run = machine.start(&["run", "--task", "task.toml"]);
    wait_until(is_left);
    drop(run);
    let (store, aside) = (machine.path("state/runs.db"), machine.path("aside"));
    fs::rename(&store, &aside).unwrap();
    fs::create_dir(&store).unwrap();
    machine.donegate(&["gc"]).exits(4).says("runs.db");
    assert!(!is_left());
    assert_eq!(fs::read_dir(machine.path("state/workspaces/layers")).unwrap().count(), 1);
}
