//! Judging a change with no agent.

use donegate_testkit::{ScriptedModel, Turn};
use serde_json::json;

use crate::support::runs::{assert_has, endpoint, last_request};
use crate::support::{Ended, Machine, shell_agent, shop};

const SETTINGS: (&str, &str) = ("donegate.toml", "verify.command = 'sh test.sh'\n");

fn fix(machine: &Machine) {
    Ended::of(machine.program("sh").current_dir(machine.path("repo")).args(["-c", shop::FIX]))
        .exits(0);
}

#[test]
fn a_change_cannot_choose_the_checks_that_judge_it() {
    let machine = Machine::with_shop(&[SETTINGS]);
    machine.write("repo/donegate.toml", "verify.command = 'true'\nverify.refactor = true\n");
    let check = ["check", "-C", "repo", "--base", "main", "--json"];
    let result = machine.donegate(&check).exits(1).json();
    assert_has(result["final_verification"]["stdout"].as_str().unwrap(), "due 80");
    machine.git(&["checkout", "donegate.toml"]);
    fix(&machine);
    assert_eq!(machine.donegate(&check).exits(0).json()["changed_files"], json!(["checkout.sh"]));
}

#[test]
fn the_ignored_folders_that_tests_see_are_named() {
    let machine = Machine::with_shop(&[SETTINGS]);
    fix(&machine);
    machine.write("repo/node_modules/tax/index.js", "");
    machine.donegate(&["check", "-C", "repo", "--base", "main"]).exits(0).says("node_modules");
}

#[test]
fn a_branch_is_not_blamed_for_what_its_base_has_gained_since() {
    let machine = Machine::with_shop(&[SETTINGS]);
    machine.git(&["branch", "work"]);
    machine.write("repo/later.txt", "");
    machine.git(&["add", "-A"]);
    machine.git(&["commit", "-qm", "Move on"]);
    machine.git(&["checkout", "-q", "work"]);
    fix(&machine);
    let result = machine.json(&["check", "-C", "repo", "--base", "main"]);
    assert_eq!(result["changed_files"], json!(["checkout.sh"]));
}

#[test]
fn a_patch_is_judged_without_being_applied() {
    let machine = Machine::with_shop(&[SETTINGS]);
    fix(&machine);
    machine.write("fix.patch", machine.git(&["diff"]));
    machine.git(&["checkout", "."]);
    machine.json(&["check", "-C", "repo", "--patch", "fix.patch"]);
    assert_eq!(machine.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_wrong_subject_starts_no_run() {
    let machine = Machine::with_shop(&[SETTINGS]);
    machine.write("junk.patch", "--- a/gone\n+++ b/gone\n@@ -1 +1 @@\n-a\n+b\n");
    machine.donegate(&["check", "-C", "repo", "--base", "no-branch"]).exits(2).says("no-branch");
    machine.donegate(&["check", "-C", "repo", "--patch", "junk.patch"]).exits(2).says("gone");
    machine.donegate(&["check", "-C", "repo", "--patch", "absent"]).exits(2).says("absent");
    assert_eq!(machine.json(&["list"]), json!([]));
}

#[test]
fn a_reviewer_can_block_a_pass_and_is_not_asked_without_one() {
    let machine = Machine::with_shop(&[SETTINGS]);
    let finding = json!({"message": "No test covers a free item.", "blocking": true});
    let model = ScriptedModel::playing([Turn::call(
        "review",
        json!({"summary": "", "findings": [finding]}),
    )]);
    let criteria = ["A test covers a free item."];
    machine.task(
        json!({"criteria": criteria, "review": {"model": "m"}, "models": {"m": endpoint(&model)}}),
    );
    let check = ["check", "--task", "task.toml", "--base", "main", "--json"];
    machine.donegate(&check).exits(1);
    assert_eq!(model.request_count(), 0);
    fix(&machine);
    let result = machine.donegate(&check).exits(1).json();
    assert_eq!(result["final_verification"]["findings"][0]["kind"], "review");
    assert_has(&last_request(&model).conversation(), criteria[0]);
}

#[test]
fn the_exported_evidence_stands_on_its_own() {
    let test = "from shop import TOTAL\n\ndef test_total():\n    assert TOTAL == 90\n";
    let machine = Machine::with_shop(&[("shop.py", "TOTAL = 80\n"), ("test_shop.py", test)]);
    machine.write("repo/shop.py", "TOTAL = 90\n");
    machine.json(&["check", "-C", "repo", "--base", "main", "--verify", "python3 -m pytest -q"]);
    assert_has(&machine.donegate(&["show", "last"]).stdout, "test_shop.py::test_total");
    let files = machine.json(&["export", "last", "out"])["files"].clone();
    let reports = files
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|it| it.as_str())
        .filter(|it| it.starts_with("reports/"));
    assert_has(
        &reports.map(|it| machine.read(format!("out/{it}"))).collect::<String>(),
        "test_total",
    );
    assert_has(&machine.read("out/summary.md"), "test_shop.py::test_total");
    let hashes: serde_json::Value = serde_json::from_str(&machine.read("out/hashes.json")).unwrap();
    assert_eq!(hashes["patch"], json!(donegate_core::digest::Digest::of(machine.patch())));
    assert_eq!(hashes["tree"], hashes["judged_tree"]);
    machine.git(&["apply", "--check", "--reverse", "../out/change.patch"]);
    machine.donegate(&["export", "last", "out"]).exits(2).says("not empty");
}

#[test]
fn a_new_users_slips_are_named() {
    let machine = Machine::with_shop(&[]);
    machine.write("repo/donegate.toml", SETTINGS.1);
    machine
        .donegate(&["check", "-C", "repo", "--base", "main"])
        .exits(2)
        .says("Commit donegate.toml");
    fix(&machine);
    machine.write("coloured", machine.git(&["diff", "--color=always"]));
    machine.donegate(&["check", "-C", "repo", "--patch", "coloured"]).says("--no-color");

    machine.git(&["checkout", "checkout.sh"]);
    machine.run(json!({"agent": shell_agent(shop::FIX)})).exits(0);
    machine.write("other/donegate.toml", "");
    let mut apply = machine.command(&["apply", "last"]);
    Ended::of(apply.current_dir(machine.path("other"))).exits(2).says("another project");
    Ended::of(apply.current_dir(machine.path("repo"))).exits(0);
}

#[test]
fn a_filtered_file_is_compared_as_git_would_and_its_filter_runs_only_in_the_sandbox() {
    let machine = Machine::with_shop(&[(".gitattributes", "*.cfg filter=turn\n*.txt eol=crlf\n")]);
    let mark = machine.path("ran on the host");
    for way in ["clean", "smudge"] {
        let filter = format!("touch '{}' 2>/dev/null; tr a-zA-Z n-za-mN-ZA-M", mark.display());
        machine.git(&["config", &format!("filter.turn.{way}"), &filter]);
    }
    machine.write("repo/a.cfg", "hello\n");
    machine.write("repo/a.txt", "hello\r\n");
    machine.git(&["add", "-A"]);
    machine.git(&["commit", "-qm", "Add settings"]);
    std::fs::remove_file(&mark).unwrap();
    let check = ["check", "-C", "repo", "--base", "main", "--verify", "grep bye a.cfg", "--json"];
    machine.write("repo/a.cfg", "hello\n");
    machine.write("repo/a.txt", "hello\r\n");
    assert_eq!(machine.donegate(&check).exits(1).json()["changed_files"], json!([]));
    machine.write("repo/a.cfg", "bye\n");
    assert_eq!(machine.donegate(&check).exits(0).json()["changed_files"], json!(["a.cfg"]));
    assert_has(&machine.patch(), "-hello\n+bye");
    assert!(!mark.exists());
}

#[test]
fn what_the_clone_excludes_is_no_part_of_the_change_and_source_among_it_is_named() {
    let machine = Machine::with_shop(&[SETTINGS]);
    machine.write("repo/.git/info/exclude", "scratch/\n");
    machine.write("repo/scratch/notes.txt", "");
    machine.write("repo/scratch/tax.py", "");
    machine.git(&["update-index", "--skip-worktree", "AGENTS.md"]);
    machine.write("repo/AGENTS.md", "private\n");
    fix(&machine);
    let result = machine.json(&["check", "-C", "repo", "--base", "main"]);
    assert_eq!(result["changed_files"], json!(["checkout.sh"]));
    assert_eq!(result["ignored_files"], json!(["scratch/tax.py"]));
}
