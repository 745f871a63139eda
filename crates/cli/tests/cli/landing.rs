//! `apply` and `rebase` on a repository that has moved: what lands is what passed, and it lands once.

use std::fs;

use donegate_testkit::Turn;
use serde_json::{Value, json};

use crate::support::runs::{assert_has, by_history, driven_by, last_request, on_shop};
use crate::support::{Ended, Machine, shell_agent, shop, wait_until};

const SUITE: &str = "for test in tests/*.sh; do sh $test || exit 1; done";
const DROP_MARKERS: &str = r"sed -i '/^[<=>|]\{7\}/d'";

fn id_of(result: &Value) -> String {
    result["run_id"].as_str().unwrap().into()
}

impl Machine {
    /// A green project whose functions `w0`, `w1` and so on are yet to be written.
    fn with_stubs(count: usize) -> Self {
        let stubs =
            String::from_iter((0..count).map(|n| format!("w{n}() {{\n  echo stub{n}\n}}\n\n")));
        let machine = Self::new();
        machine.repo(&[("words.sh", &stubs), ("tests/old.sh", ". ./words.sh\n")]);
        machine
    }

    fn work(&self, script: &str) -> String {
        let settings = json!({"verify": {"command": SUITE}, "agent": shell_agent(script)});
        id_of(&self.run(settings).exits(0).json())
    }

    fn by_hand(&self, script: &str) {
        Ended::of(self.program("sh").args(["-c", script]).current_dir(self.path("repo"))).exits(0);
    }

    fn killed_at(&self, point: usize, args: &[&str]) -> bool {
        Ended::of(self.command(args).env("DONEGATE_CRASH_AT", point.to_string())).exit.is_none()
    }
}

/// Writes the function, and a test of it.
fn implement(n: usize) -> String {
    format!(
        "sed -i 's/stub{n}$/{n}/' words.sh; echo '. ./words.sh; [ $(w{n}) = {n} ]' > tests/w{n}.sh"
    )
}

#[test]
fn twenty_tasks_land_once_each_and_green_although_every_landing_is_killed() {
    // On both sides of the verdict's commit, before each of three renames, on both sides of the
    // receipt, and on both sides of the last commit.
    const POINTS: usize = 9;
    let machine = Machine::with_stubs(20);
    let conflicts = |n: usize| n % 4 == 3;
    let notes_of = |n: usize| format!("notes{}", n - usize::from(conflicts(n)));
    for n in 0..20 {
        let (notes, change) = (notes_of(n), implement(n));
        let script = format!(
            "if [ -e {notes} ]; then {DROP_MARKERS} {notes}; else {change}; echo {n} > {notes}; fi"
        );
        let task = json!({"goal": format!("Write w{n}."), "agent": shell_agent(&script)});
        machine.write(format!("tasks/{n:02}.toml"), toml::to_string(&task).unwrap());
    }
    let batch = machine.json(&["batch", "tasks", "-C", "repo", "--verify", SUITE, "--jobs", "4"]);
    let ids = Vec::from_iter(batch["runs"].as_array().unwrap().iter().map(id_of));
    // The first needs no merge, and a rebased one needs no verdict, so those have two points fewer.
    let (mut points, mut early) = ((1..=POINTS).cycle(), [1, 2, 7, 11, 17].into_iter());
    for (n, id) in ids.iter().map(String::as_str).enumerate() {
        if conflicts(n) {
            let before = machine.git(&["diff"]);
            let refused = machine.donegate(&["apply", id, "--json"]).exits(1).json();
            assert_eq!(refused["conflicts"], json!([notes_of(n)]));
            assert_eq!(machine.git(&["diff"]), before);
            assert!(machine.killed_at(early.next().unwrap(), &["rebase", id]), "task {n}");
            machine.json(&["resume", id]);
            machine.json(&["rebase", id]);
        }
        let point = if n == 0 || conflicts(n) { n / 4 + 2 } else { points.next().unwrap() };
        assert!(machine.killed_at(point, &["apply", id]), "task {n}, point {point}");
        if n == 1 {
            assert!(!machine.killed_at(POINTS + 1, &["apply", id]), "there is a further point");
        }
        machine.json(&["apply", &ids[n.saturating_sub(1)], id]);
        machine.by_hand(SUITE);
        assert_eq!(machine.read("repo/words.sh").matches("stub").count(), 19 - n);
        assert_eq!(fs::read_dir(machine.path("repo/tests")).unwrap().count(), n + 2);
        let notes = if conflicts(n) { format!("{}\n{n}\n", n - 1) } else { format!("{n}\n") };
        assert_eq!(machine.read(format!("repo/{}", notes_of(n))), notes);
        let events = machine.json(&["trace", id]);
        let count =
            |kind: &str| events.as_array().unwrap().iter().filter(|it| it["type"] == kind).count();
        assert_eq!(count("apply"), 1, "task {n}, point {point}");
        let verdicts = usize::from(n > 0 && !conflicts(n));
        assert_eq!(count("merge_verification"), verdicts, "task {n}, point {point}");
    }
    assert!(!machine.git(&["status", "--porcelain"]).contains("donegate"));
    let listed = machine.json(&["list"]);
    let applied = Vec::from_iter(listed.as_array().unwrap().iter().map(|it| it["applied"] == true));
    assert_eq!(applied, [true; 20]);
}

#[test]
fn of_two_changes_that_break_each_other_one_lands_and_the_other_goes_back_to_its_agent() {
    let machine = Machine::with_stubs(3);
    let renames = machine.work(
        "sed -i s/^w0/first/ words.sh; echo '. ./words.sh; first | grep stub' > tests/first.sh",
    );
    let calls = machine.work(
        r#"grep -q 'not found' "$DONEGATE_FEEDBACK_FILE" && exec sed -i s/w0/first/ twice.sh
           echo '. ./words.sh; twice() { w0 && w0; }' > twice.sh
           echo '. ./twice.sh; twice | grep stub' > tests/twice.sh"#,
    );
    let apart = machine.work(&implement(2));
    machine.donegate(&["apply", &renames, "missing"]).exits(2);
    assert_eq!(machine.git(&["status", "--porcelain"]), "");

    let ended = machine.donegate(&["apply", &renames, &calls, &apart, "--json"]).exits(1);
    let runs = ended.says(&format!("donegate rebase {calls}")).json()["runs"].clone();
    assert_eq!([0, 1, 2].map(|at| runs[at]["applied"] == true), [true, false, true]);
    assert_eq!(runs[1]["verification"]["verdict"], "fail");
    assert!(!machine.path("repo/twice.sh").exists());
    assert_eq!(machine.json(&["show", &calls])["status"], "verified");

    assert_eq!(machine.json(&["rebase", &calls])["attempts"], 2);
    machine.json(&["apply", &calls]);
    machine.by_hand(SUITE);
    machine.donegate(&["rebase", &calls]).exits(2).says("already");
}

#[test]
fn an_edit_during_the_judging_is_judged_too() {
    let machine = Machine::with_shop(&[]);
    machine.write("signals/.keep", "");
    let signals = machine.path("signals").display().to_string();
    // Only a tree with `hold` and the fix waits, which is the merged one.
    let command = format!(
        "if [ -e hold ] && ! grep -q AGAIN checkout.sh; then \
           echo held; until [ -e {signals}/go ]; do sleep 0.02; done; fi; {}",
        shop::VERIFY
    );
    let sandbox = json!({"read_only": [signals]});
    let settings = json!({"verify": {"command": command}, "sandbox": sandbox, "agent": shell_agent(shop::FIX)});
    machine.run(settings).exits(0);
    machine.write("repo/hold", "");
    let mut apply = machine.command(&["apply", "last"]);
    let mut apply =
        apply.stderr(fs::File::create(machine.path("progress")).unwrap()).spawn().unwrap();
    wait_until(|| machine.read("progress").contains("on the change"));
    machine.by_hand("sed -i s/90/85/g test.sh");
    machine.write("signals/go", "");
    assert_eq!(apply.wait().unwrap().code(), Some(1), "{}", machine.read("progress"));
    let verdicts = machine.events("merge_verification");
    let verdicts = Vec::from_iter(verdicts.iter().map(|it| &it["verification"]["verdict"]));
    assert_eq!(verdicts, ["pass", "fail"]);
    assert_has(&machine.read("repo/checkout.sh"), "AGAIN");
}

#[test]
fn an_accepted_change_lands_unless_the_merge_shows_something_new() {
    let machine = Machine::with_shop(&[]).with_fix();
    machine
        .run(on_shop(
            json!({"agent": shell_agent(r"sed -i 's/due=/owed=/; s/$due/$owed/' checkout.sh")}),
        ))
        .exits(1);
    machine.json(&["accept", "last"]);
    machine.write("repo/notes", "moved");
    let rebased = machine.json(&["rebase", "last"]);
    assert_eq!(rebased["status"], "accepted");
    machine.write("repo/notes", "moved again");
    assert_eq!(machine.json(&["apply", "last"])["verification"]["verdict"], "review");

    // Two changes that mend one test: nothing proves the second once the first is there.
    let machine = Machine::with_shop(&[]);
    let with = |file: &str| format!("{}; echo 'set -u' > {file}", shop::FIX);
    let ids = [with("safe.sh"), with("strict.sh")].map(|script| {
        id_of(&machine.run(on_shop(json!({"agent": shell_agent(&script)}))).exits(0).json())
    });
    machine.donegate(&["apply", &ids[0], &ids[1]]).exits(1).says("nobody has accepted");
    assert!(!machine.path("repo/strict.sh").exists());
}

#[test]
fn a_change_lands_again_only_if_it_was_taken_back_and_a_follow_up_lands_on_top() {
    let machine = Machine::with_shop(&[]);
    let script = format!("{}; echo turn $DONEGATE_ATTEMPT > turn", shop::FIX);
    machine.run(on_shop(json!({"agent": shell_agent(&script)}))).exits(0);
    machine.json(&["apply", "last"]);
    machine.write("repo/turn", "mine\n");
    assert_eq!(machine.json(&["apply", "last"])["changed_files"], json!([]));
    machine.write("repo/turn", "turn 1\n");
    machine.git(&["checkout", "."]);
    assert_eq!(machine.json(&["apply", "last"])["changed_files"], json!(["checkout.sh"]));
    assert_eq!(machine.json(&["continue", "last", "Once more."])["applied"], false);
    assert_eq!(machine.json(&["apply", "last"])["changed_files"], json!(["turn"]));
    assert_eq!(machine.read("repo/turn"), "turn 2\n");
}

#[test]
fn a_model_resolves_a_conflict_in_its_own_conversation_and_may_leave_no_marker() {
    let machine = Machine::with_shop(&[("NEWS", "old\r\n")]);
    let model = by_history(vec![
        Turn::sh(&format!(r"{}; printf 'fixed\r\n' >> NEWS # my first call", shop::FIX)),
        Turn::finish(),
        Turn::finish(),
        Turn::sh(&format!("{DROP_MARKERS} NEWS")),
        Turn::finish(),
    ]);
    machine.run(driven_by(&model, json!({"budget": {"attempts": 2}}))).exits(0);
    machine.write("repo/NEWS", "old\r\nmine\r\n");
    assert_eq!(machine.json(&["rebase", "last"])["changed_files"], json!(["NEWS", "checkout.sh"]));
    let conversation = last_request(&model).conversation();
    for words in ["my first call", "The repository has moved", "Conflicts are not resolved: NEWS"] {
        assert_has(&conversation, words);
    }
    assert_eq!(model.refusals(), [""; 0]);
    machine.json(&["apply", "last"]);
    assert_eq!(machine.read("repo/NEWS"), "old\r\nmine\r\nfixed\r\n");
    machine.json(&["replay", "last"]);
}

#[test]
fn a_failed_rebase_keeps_the_verified_tree_to_try_again_from_and_to_go_back_to() {
    let machine = Machine::with_shop(&[]);
    let agent = shell_agent(&format!("[ $DONEGATE_ATTEMPT != 1 ] || {}", shop::FIX));
    machine.run(on_shop(json!({"agent": agent, "budget": {"attempts": 1}}))).exits(0);
    let (verified, undo) = (machine.patch(), ["rebase", "last", "--undo"]);
    machine.donegate(&undo).exits(2).says("no tree from before");
    for _ in 0..2 {
        machine.by_hand("sed -i 's/AGAIN/AGAIN!/' checkout.sh");
        assert_has(&machine.donegate(&["rebase", "last"]).exits(1).stdout, "--undo");
        assert_eq!(machine.patch().matches("<<<<<<<").count(), 1);
    }
    let undone = machine.json(&undo);
    assert_eq!((&undone["status"], &undone["attempts"]), (&json!("verified"), &json!(3)));
    assert_eq!(machine.patch(), verified);
    machine.git(&["checkout", "."]);
    assert_eq!(machine.json(&["apply", "last"])["changed_files"], json!(["checkout.sh"]));
}

#[test]
fn a_change_follows_a_rename_and_lands_beside_a_failing_test_that_it_has_no_part_in() {
    let test = |module: &str, name: &str, expected: &str| {
        format!(
            "import unittest\nimport {module}\n\n\nclass Words(unittest.TestCase):\n    \
             def test_{name}(self) -> None:\n        self.assertEqual({module}.{name}('a'), {expected})\n"
        )
    };
    let words = "def loud(text: str) -> str:\n    return text  # BUG\n\n\n\
                 def twice(text: str) -> str:\n    return text\n";
    let machine = Machine::new();
    machine.repo(&[
        ("words.py", words),
        ("test_loud.py", &test("words", "loud", "'A'")),
        (".gitignore", "__pycache__/\n"),
    ]);
    let agent = shell_agent("sed -i 's/text  # BUG/text.upper()/' words.py");
    machine.run(json!({"verify": {"command": "python3 -m unittest"}, "agent": agent})).exits(0);
    machine.by_hand("mv words.py texts.py; sed -i s/words/texts/ test_loud.py");

    machine.write("repo/test_draft.py", test("texts", "loud", "'b'"));
    machine.donegate(&["apply", "last"]).exits(1).says("test_draft");
    machine.write("repo/test_draft.py", test("texts", "twice", "'aa'"));
    let landed = machine.json(&["apply", "last"]);
    assert_eq!((&landed["changed_files"], &landed["already"]), (&json!(["texts.py"]), &json!([])));
    assert_eq!(landed["verification"]["tests"]["failed"], 1);
    assert_has(&machine.read("repo/texts.py"), "text.upper()");
    assert!(!machine.path("repo/words.py").exists());
}
