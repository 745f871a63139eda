//! Work that git holds no copy of, the user's or the agent's, is never lost in silence.

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::support::runs::{assert_has, driven_by, last_request, on_shop, then_fix};
use crate::support::{Ended, Machine, shell_agent, shop};

const PLAN: &str = "old\nand a day of work\n";

/// The shop with an edit to `plan.md` and a new `draft.md`, neither committed.
fn at_work() -> Machine {
    let machine = Machine::with_shop(&[("plan.md", "old\n")]);
    machine.write("repo/plan.md", PLAN);
    machine.write("repo/draft.md", "never committed\n");
    machine
}

fn run(machine: &Machine, script: &str) -> Value {
    let agent = shell_agent(&format!("{script}; {}", shop::FIX));
    machine.run(on_shop(json!({"agent": agent}))).exits(0).json()
}

#[test]
fn what_git_commands_take_away_is_put_back_before_the_verdict() {
    for tidy in [
        "git stash -uq",
        "git stash -uq; git stash drop -q",
        "git reset -q --hard; git clean -fdq",
        "git checkout -q .",
        "git restore plan.md",
        "git diff | git apply -R",
        "git show HEAD:plan.md > plan.md",
        "git config user.name a; git config user.email a@b; git commit -qam a; git revert -n HEAD",
        "git stash -uq; echo mine > draft.md",
    ] {
        let machine = at_work();
        assert_eq!(run(&machine, tidy)["changed_files"], json!(["checkout.sh"]), "{tidy}");
        machine.donegate(&["apply", "last"]).exits(0);
        assert_eq!(machine.read("repo/plan.md"), PLAN, "{tidy}");
        assert_eq!(machine.read("repo/draft.md"), "never committed\n", "{tidy}");
    }
}

#[test]
fn the_users_edit_and_the_agents_fix_to_one_file_are_both_kept() {
    let machine = at_work();
    machine.write("repo/checkout.sh", machine.read("repo/checkout.sh") + "# mine\n");
    let model = ScriptedModel::playing(then_fix([Turn::sh("git reset -q --hard")]));
    machine.run(driven_by(&model, json!({}))).exits(0);
    machine.donegate(&["apply", "last"]).exits(0);
    let checkout = machine.read("repo/checkout.sh");
    assert!(checkout.ends_with("# mine\n") && !checkout.contains("AGAIN"), "{checkout}");
}

#[test]
fn an_agent_may_edit_or_rename_uncommitted_work() {
    let machine = at_work();
    let git =
        "git checkout -qb fix; git clean -nd; git stash -q; git stash pop; git checkout test.sh";
    run(&machine, &format!("{git}; echo old > plan.md; mv draft.md final.md"));
    machine.donegate(&["apply", "last"]).exits(0);
    assert_eq!(
        machine.read("repo/plan.md") + &machine.read("repo/final.md"),
        "old\nnever committed\n"
    );
}

#[test]
fn deleting_a_file_that_git_has_no_copy_of_takes_a_flag() {
    let machine = at_work();
    run(&machine, "rm draft.md .gitignore");
    let refused = machine.donegate(&["apply", "last"]).exits(1).says("draft.md").says("--discard");
    assert!(!refused.stderr.contains(".gitignore"), "{}", refused.stderr);
    assert_has(&machine.read("repo/checkout.sh"), "AGAIN");
    machine.donegate(&["apply", "last", "--discard"]).exits(0);
    assert!(!machine.path("repo/draft.md").exists());
}

#[test]
fn a_removal_that_the_goal_asks_for_takes_no_flag() {
    let machine = at_work();
    let agent = shell_agent(&format!("rm draft.md; {}", shop::FIX));
    for (goal, exit) in [
        ("Do what draft.md says.", 1),
        ("Remove the typo from draft.md.", 1),
        ("Do not delete draft.md.", 1),
        ("Fix the total, and delete `draft.md`.", 0),
    ] {
        machine.run(on_shop(json!({"goal": goal, "agent": agent}))).exits(0);
        machine.donegate(&["apply", "last"]).exits(exit);
    }
}

#[test]
fn a_run_that_was_stopped_after_tidying_is_not_applied_over_the_users_edits() {
    let machine = at_work();
    let model = ScriptedModel::playing([Turn::sh("git checkout -q ."), Turn::sh(shop::FIX)]);
    machine.run(driven_by(&model, json!({"budget": {"steps": 2}}))).exits(1);
    machine.donegate(&["apply", "last", "--unverified"]).exits(1).says("plan.md");
    assert_eq!(machine.read("repo/plan.md"), PLAN);
}

#[test]
fn a_large_file_never_becomes_its_pointer() {
    let machine = Machine::with_shop(&[("plan.md", PLAN)]);
    machine.write("repo/logo.bin", "\0a picture");
    for args in [&["lfs", "install"][..], &["lfs", "track", "*.bin"], &["add", "-A"]] {
        machine.git(args);
    }
    machine.git(&["commit", "-qm", "Add a logo"]);
    let result = run(&machine, "git checkout -qf HEAD~; git checkout -q main");
    assert_eq!(result["changed_files"], json!(["checkout.sh"]));
    let result = run(&machine, "git show HEAD:logo.bin > pointer; mv pointer logo.bin");
    assert_eq!(result["changed_files"], json!(["checkout.sh"]));
    run(&machine, "git show HEAD:logo.bin > plan.md");
    machine.donegate(&["apply", "last"]).exits(1).says("plan.md");
    assert_eq!(machine.read("repo/plan.md"), PLAN);

    Ended::of(machine.program("sh").current_dir(machine.path("repo")).args(["-c", shop::FIX]))
        .exits(0);
    let result = machine.json(&["check", "-C", "repo", "--base", "main", "--verify", shop::VERIFY]);
    assert_eq!(result["changed_files"], json!(["checkout.sh"]));
}

#[test]
fn a_new_source_file_that_is_ignored_is_named_to_the_agent_and_the_user() {
    let machine = Machine::with_shop(&[]);
    let write = "mkdir -p build app/build; for d in build app/build; do echo a > $d/plan.py; done";
    let model = ScriptedModel::playing(then_fix([Turn::sh(write)]));
    let result = machine.run(driven_by(&model, json!({}))).exits(0).json();
    assert_eq!(result["ignored_files"], json!(["app/build/plan.py"]));
    assert_has(&last_request(&model).body.to_string(), "app/build/plan.py");
    assert_has(&machine.donegate(&["show", "last"]).stdout, "app/build/plan.py");
    let moved = run(&machine, &format!("{write}; mv app/build app/make"));
    assert_eq!(moved["ignored_files"], json!([]));
}
