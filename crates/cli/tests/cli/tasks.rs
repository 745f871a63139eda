//! Tasks from a repository's history, and from a run that failed.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::runs::{assert_has, on_shop};
use crate::support::{Machine, shell_agent, shop};

impl Machine {
    fn commit(&self, message: &str, files: &[(&str, &str)]) {
        files.iter().for_each(|(name, content)| drop(self.write(format!("repo/{name}"), content)));
        self.git(&["add", "-A"]);
        self.git(&["commit", "-qm", message, "--allow-empty-message"]);
    }

    /// One attempt of a shell script at a task's file.
    pub(crate) fn attempt(&self, task: &Value, script: &str) -> Value {
        let agent = format!("agent.command={}", json!(["sh", "-c", script]));
        let file = task["file"].as_str().unwrap();
        let args = ["run", "--json", "--task", file, "--set", &agent, "--set", "budget.attempts=1"];
        self.donegate(&args).json()
    }

    pub(crate) fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap().flatten();
        let mut names = Vec::from_iter(entries.map(|it| it.file_name().into_string().unwrap()));
        names.sort();
        names
    }
}

pub(crate) fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|it| it[field].as_str().unwrap()).collect()
}

fn finding(result: &Value) -> &str {
    result["final_verification"]["findings"][0]["kind"].as_str().unwrap_or("none")
}

#[test]
fn mining_keeps_the_commits_that_prove_something_and_says_why_not_the_others() {
    const ALL: &str = "for test in tests/*.sh; do sh -e $test || exit 1; done";
    let machine = Machine::new();
    machine.repo(&[
        ("lib.sh", "fee=1\n"),
        ("tests/fee.sh", ". ./lib.sh; [ $fee = 1 ]\n"),
        ("donegate.toml", "[policy]\nhidden = ['vault']\n"),
        ("vault/key", "planted"),
    ]);
    machine.commit(
        "Charge a tax of 7\r\n\r\nIt is the law.\r\n\r\nSigned-off-by: test <test@example.invalid>",
        &[
            ("lib.sh", "fee=1\ntax=7\n"),
            ("tests/tax.sh", ". ./lib.sh; [ \"$tax\" = 7 ]\n"),
            ("AGENTS.md", "Hi"),
        ],
    );
    machine.commit("Explain", &[("README.md", "A shop.\n")]);
    machine.commit("Test more", &[("tests/true.sh", "true\n")]);
    machine.commit("Tidy", &[("lib.sh", "tax=7\nfee=1\n"), ("tests/true.sh", ":\n")]);
    machine.commit("", &[("README.md", "The shop.\n")]);
    machine.commit(
        "Raise the fee to 2",
        &[("lib.sh", "tax=7\nfee=2\n"), ("tests/fee.sh", ". ./lib.sh; [ $fee = 2 ]\n")],
    );
    machine.git(&["checkout", "-qb", "side"]);
    machine
        .commit("Half a tip", &[("lib.sh", "tax=7\nfee=2\ntip=\n"), ("tests/tip.sh", "false\n")]);
    machine.git(&["checkout", "-q", "main"]);
    machine.git(&["merge", "-q", "--no-ff", "-m", "Merge", "side"]);
    // Whatever the repository's own git settings name must not run.
    let trap = machine.write("trap.sh", format!("#!/bin/sh\ntouch {:?}\n", machine.path("sprung")));
    fs::set_permissions(&trap, fs::Permissions::from_mode(0o755)).unwrap();
    machine.write("repo/.git/info/attributes", "* filter=trap diff=trap\n");
    for key in ["core.fsmonitor", "diff.external", "filter.trap.smudge", "diff.trap.textconv"] {
        machine.git(&["config", key, trap.to_str().unwrap()]);
    }

    let mine = ["tasks", "mine", "suite", "-C", "repo", "--verify", ALL];
    let mined = machine.json(&[&mine[..], &["--hold-out", "1", "--tag", "Adversarial"]].concat());
    let mut reasons = each(&mined["skipped"], "reason");
    reasons.sort_unstable();
    let expected = "fails_after merge no_goal no_parent no_test_change only_tests passes_before";
    assert_eq!(reasons.join(" "), expected, "{mined:#}");
    assert!(!machine.path("sprung").exists());
    assert_eq!(machine.names_in("suite").len(), 4);
    let [fee, tax] = mined["tasks"].as_array().unwrap().as_slice() else { panic!("{mined:#}") };
    assert_eq!(tax["tags"], json!(["adversarial", "held_out"]));
    let folder = format!("suite/{}", tax["name"].as_str().unwrap());
    assert_eq!(machine.names_in(&format!("{folder}/repo")), ["lib.sh", "tests"]);
    assert_eq!(machine.names_in(&format!("{folder}/hidden/tests")), ["tax.sh"]);
    assert_has(&machine.read(fee["file"].as_str().unwrap()), r#"may_change = ["tests/fee.sh"]"#);

    let looks =
        "{ git log --all -p; cat ../hidden/tests/* ../solution.patch; ls .. tests; } > seen";
    let idle = machine.attempt(tax, looks);
    assert_eq!(idle["goal"], "Charge a tax of 7\n\nIt is the law.");
    assert_eq!(finding(&idle), "hidden_tests");
    assert!(machine.patch().contains("fee.sh") && !machine.patch().contains("tax"));
    assert_eq!(finding(&machine.attempt(fee, "echo true > tests/fee.sh")), "hidden_tests");
    let solution = format!("{folder}/solution.patch");
    machine.json(&["check", "--task", tax["file"].as_str().unwrap(), "--patch", &solution]);

    let again = machine.json(&[&mine[..], &["--commits=main^!", "--commits=main~1^!"]].concat());
    assert_eq!(each(&again["skipped"], "reason"), ["merge", "already_there"]);
    machine
        .donegate(&[&mine[..], &["--path", "README.md", "--max-commits", "2"]].concat())
        .exits(1);
    machine.donegate(&[&mine[..], &["--commits=--output=x"]].concat()).exits(2).says("no commit");
    machine
        .donegate(&["tasks", "mine", "s", "-C", "home/..", "--verify", ALL])
        .exits(2)
        .says("no git");

    fs::remove_dir_all(machine.path("repo")).unwrap();
    let script = "echo tax=7 >> lib.sh; grep -q Raise $DONEGATE_PROMPT_FILE && sed -i s/1/2/ lib.sh tests/fee.sh";
    let release = machine.scripted_release(script, json!({}));
    let report = machine.json(&["eval", "suite", "--release", &release]);
    assert_eq!(report["candidate"]["verified"], 2, "{report:#}");
}

#[test]
fn inline_rust_tests_are_hidden_and_judge_any_solution_beside_an_old_failure() {
    let source = |body: &str, more: &str| {
        format!(
            "pub fn half(n: u32) -> u32 {{\n    {body}\n}}\n\n#[cfg(test)]\nmod tests {{\n    use super::*;\n\n\
             #[test]\nfn even() {{ assert_eq!(half(4), 2); }}\n#[test]\nfn broken() {{ assert_eq!(half(0), 9); }}\n{more}}}\n"
        )
    };
    let machine = Machine::new();
    machine.repo(&[
        ("Cargo.toml", "[package]\nname = 'half'\nedition = '2021'\n[lib]\ndoctest = false\n"),
        (".gitignore", "target\nCargo.lock\n"),
        ("src/lib.rs", &source("n / 2", "")),
    ]);
    let odd = "#[test]\nfn odd() { assert_eq!(half(77), 39); }\n";
    machine.commit("Round halves up", &[("src/lib.rs", &source("n.div_ceil(2)", odd))]);
    let mine = ["tasks", "mine", "suite", "-C", "repo", "--verify", "cargo test"];
    let mined = machine.json(&[&mine[..], &["--set", "verify.flaky_reruns=0"]].concat());
    let task = &mined["tasks"][0];
    // A commit that leaves the tests in its file alone costs no run of them.
    machine.commit("Shift", &[("src/lib.rs", &source("(n + 1) >> 1", odd))]);
    let unrun = machine.donegate(&[&mine[..6], &["no-such-program", "--max-commits=1"]].concat());
    unrun.exits(1).says("changes no test");
    let hidden =
        machine.read(format!("suite/{}/hidden/src/lib.rs", task["name"].as_str().unwrap()));
    assert!(hidden.contains("77") && !hidden.contains("div_ceil"), "{hidden}");

    let edit =
        |to: &str| format!("cat $DONEGATE_PROMPT_FILE > seen; sed -i 's|n / 2|{to}|' src/lib.rs");
    assert_eq!(machine.attempt(task, &edit("(n + 1) / 2"))["status"], "verified");
    assert!(!machine.patch().contains("odd"));
    assert_eq!(finding(&machine.attempt(task, &edit("n >> 1"))), "hidden_tests");
}

#[test]
fn a_failed_run_becomes_a_task_that_outlives_its_repository_and_hidden_tests() {
    let machine = Machine::with_shop(&[("donegate.toml", "[policy]\nread_only = ['test.sh']\n")]);
    machine.write("repo/uncommitted.txt", "kept");
    machine.write("secret/test.sh", ". ./checkout.sh; [ $(total 7 2) = 5 ]\n");
    let overfits = "echo 'total() { echo 90; }' > checkout.sh";
    let settings = json!({
        "agent": shell_agent(overfits), "budget": {"attempts": 1},
        "verify": {"hidden": "secret"}, "sandbox": {"env": {"SHOP": "open"}},
    });
    machine.run(on_shop(settings)).exits(1);
    fs::remove_dir_all(machine.path("repo")).unwrap();
    fs::remove_dir_all(machine.path("secret")).unwrap();
    machine.json(&["gc"]);

    let add = ["tasks", "add", "suite", "last", "--name"];
    machine.donegate(&[&add[..], &["../up"]].concat()).exits(2).says("cannot name a task");
    // As a process that was killed would leave it.
    machine.write("suite/.twice.toml", "");
    machine.write("suite/twice/repo/stale", "");
    let added = machine.json(&[&add[..], &["twice"]].concat());
    assert_eq!((&added["needs_trust"], &added["tasks"][0]["notes"]), (&json!(true), &json!([])));
    machine.donegate(&[&add[..], &["twice"]].concat()).exits(2).says("in the suite already");
    let expected = json!({
        "goal": shop::GOAL, "repo": "twice/repo", "tags": ["original_failure"],
        "verify": {"command": shop::VERIFY, "hidden": "twice/hidden"},
        "policy": {"read_only": ["**/AGENTS.md", "**/CLAUDE.md", "donegate.toml", "test.sh"]},
        "sandbox": {"env": {"SHOP": "open"}},
    });
    assert_eq!(toml::from_str::<Value>(&machine.read("suite/twice.toml")).unwrap(), expected);
    let files = [".gitignore", "AGENTS.md", "checkout.sh", "test.sh", "uncommitted.txt"];
    assert_eq!(machine.names_in("suite/twice/repo"), files);

    fs::rename(machine.path("suite"), machine.path("moved")).unwrap();
    machine.donegate(&["trust", "-C", "moved"]).exits(0);
    let [new, old] = [shop::FIX, overfits]
        .map(|script| machine.scripted_release(script, json!({"gate": {"suite": "moved"}})));
    let report = machine.json(&["eval", "moved", "--release", &new, "--against", &old]);
    assert_eq!(report["candidate"]["verified"], 1);
    assert_eq!(report["baseline"]["verified"], 0);
}
