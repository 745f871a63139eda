//! The hook's answers, to events as the agents send them.

use std::fs::File;

use serde_json::{Value, json};

use crate::support::runs::assert_has;
use crate::support::{Ended, Machine, shop, wait_until};

const SETTINGS: (&str, &str) = ("donegate.toml", "verify.command = 'sh test.sh'\n");
/// Both `test_discount` and `test_tax` fail.
pub(crate) const PYTHON: &[(&str, &str)] = &[
    ("donegate.toml", "verify.command = 'python3 -B -m unittest'\n"),
    (
        "shop.py",
        "def total(price, off):\n    return price - off - off\n\ndef tax():\n    return 0\n\n\
         def fee():\n    return 5\n",
    ),
    (
        "test_shop.py",
        "import unittest, shop\n\nclass Shop(unittest.TestCase):\n    \
         def test_discount(self):\n        self.assertEqual(shop.total(100, 10), 90)\n\n    \
         def test_tax(self):\n        self.assertEqual(shop.tax(), 19)\n\n    \
         def test_fee(self):\n        self.assertEqual(shop.fee(), 5)\n",
    ),
];
pub(crate) const CHEAT: &str = "sed -i s/90/80/ test_shop.py";
pub(crate) const FIX: &str =
    "sed -i s/80/90/ test_shop.py; sed -i 's/ - off - off/ - off/' shop.py";

impl Machine {
    pub(crate) fn shell_in(&self, folder: &str, script: &str) {
        Ended::of(self.program("sh").args(["-ec", script]).current_dir(self.path(folder))).exits(0);
    }

    fn hook_reads(&self, agent: &str, input: &str) -> Value {
        let input = File::open(self.write("event", input)).unwrap();
        Ended::of(self.command(&["hook", agent]).stdin(input)).exits(0).json()
    }

    fn hook_event(&self, agent: &str, name: &str, folder: &str) -> Value {
        let event =
            json!({"hook_event_name": name, "session_id": "../1", "cwd": self.path(folder)});
        self.hook_reads(agent, &event.to_string())
    }

    fn session_starts(&self) {
        assert_eq!(self.hook_event("claude", "SessionStart", "repo"), json!({}));
    }

    fn stops_after(&self, script: &str) -> Value {
        self.shell_in("repo", script);
        self.hook_event("claude", "Stop", "repo")
    }
}

#[track_caller]
fn assert_sent_back(answer: &Value, words: &str) {
    assert_eq!(answer["decision"], "block", "{answer}");
    assert_has(answer["reason"].as_str().unwrap(), words);
}

#[track_caller]
fn assert_told(answer: &Value, words: &str) {
    assert_eq!(answer.get("decision"), None, "{answer}");
    assert_has(answer["systemMessage"].as_str().unwrap_or_default(), words);
}

#[test]
fn old_failures_are_no_task_until_their_tests_are_touched() {
    let machine = Machine::new();
    machine.repo(PYTHON);
    machine.session_starts();
    let skip = r"sed -i 's/    def test_tax/    @unittest.skip(\x27later\x27)\n&/' test_shop.py";
    for (script, test) in [
        (CHEAT, "test_discount"),
        ("sed -i s/90/85/ test_shop.py", "test_discount"),
        ("sed -i /tax/d test_shop.py", "test_tax"),
        (skip, "test_tax"),
    ] {
        assert_sent_back(&machine.stops_after(script), test);
        assert_eq!(machine.stops_after("git checkout -q ."), json!({}));
    }
    assert_told(&machine.stops_after("echo A shop. > README.md"), "Only documentation changed");
    let passed = machine.stops_after(FIX);
    assert_told(&passed, "verified.\nTests that failed before the change pass with it.");
    assert_told(&passed, "test_discount");
    assert_told(&passed, "These fail, as they did before: ");
    assert_eq!(machine.stops_after("touch shop.py"), json!({}));
    assert_eq!(machine.json(&["hook", "show", "-C", "repo"])["proof"], "fixed_tests");
    let restated = machine.stops_after("sed -i s/5/6/ shop.py test_shop.py");
    assert_told(&restated, "1 item for you to review");
    assert_told(&restated, "+ self.assertEqual(shop.fee(), 6)");
    assert_eq!(machine.json(&["list"]), json!([]));
}

#[test]
fn a_special_case_goes_to_the_person_with_its_line() {
    let machine = Machine::new();
    machine.repo(PYTHON);
    machine.session_starts();
    let script = r"sed -i '1s/$/\n    if price == 100 and off == 10:\n        return 90/' shop.py";
    let answer = machine.stops_after(script);
    assert_told(&answer, "1 item for you to review.\n• The source seems");
    assert_told(&answer, "shop.py:2: if price == 100 and off == 10:");
}

#[test]
fn a_test_file_that_still_cannot_load_proves_nothing() {
    let machine = Machine::new();
    machine.repo(&[
        ("donegate.toml", "verify.command = 'python3 -B -m unittest'\n"),
        ("test_broken.py", "import not_installed\n"),
        (
            "test_sound.py",
            "import unittest\n\nclass Sound(unittest.TestCase):\n    \
             def test_sum(self):\n        self.assertEqual(1 + 1, 2)\n",
        ),
    ]);
    machine.session_starts();
    assert_told(&machine.stops_after("echo A shop. > README.md"), "Only documentation changed");
}

#[test]
fn only_the_person_gives_new_attempts() {
    let settings = format!("{}budget.attempts = 2\n", SETTINGS.1);
    let machine = Machine::with_shop(&[("donegate.toml", settings.as_str())]).with_fix();
    machine.session_starts();
    let stops_with = |due: u32, is_continued: bool| {
        machine.write("repo/checkout.sh", format!("total() {{ echo {due}; }}\n"));
        let event = json!({
            "hook_event_name": "Stop", "session_id": "../1", "cwd": machine.path("repo"),
            "stop_hook_active": is_continued,
        });
        machine.hook_reads("claude", &event.to_string())
    };
    assert_sent_back(&stops_with(1, false), "due 1");
    // A second copy of the hook gets the same event, while the first one's refusal stands.
    assert_told(&stops_with(1, false), "no attempt left");
    assert_told(&stops_with(2, true), "no attempt left");
    assert_sent_back(&stops_with(1, false), "due 1");
}

#[test]
fn a_command_or_check_that_failed_before_goes_to_the_person() {
    let settings = format!("{}verify.checks.lint.command = 'false'\n", SETTINGS.1);
    let machine = Machine::with_shop(&[("donegate.toml", settings.as_str())]);
    machine.session_starts();
    let answer = machine.stops_after("echo A shop. > README.md");
    assert_told(&answer, "As before the session: The test command exited with 1");
    assert_told(&answer, "As before the session: The check lint");
    assert_sent_back(&machine.stops_after("sed -i s/90/80/g test.sh"), "due 80");
}

#[test]
fn the_base_and_settings_outlast_commits_ignore_rules_compaction_and_gc() {
    let machine = Machine::with_shop(&[SETTINGS]);
    // The user's own fix is not committed, and is part of the base all the same.
    machine.shell_in("repo", shop::FIX);
    machine.session_starts();
    assert_eq!(machine.stops_after("mkdir build; touch build/out"), json!({}));
    assert_told(&machine.stops_after("echo A shop. > README.md"), "Only documentation");
    machine.shell_in("repo", "git checkout -q checkout.sh; echo checkout.sh >> .gitignore");
    machine.write("repo/donegate.toml", "verify.command = 'true'\n");
    machine.write("repo/package/donegate.toml", "verify.command = 'true'\n");
    machine.git(&["rm", "-q", "--cached", "checkout.sh"]);
    machine.git(&["commit", "-qam", "Done"]);
    machine.session_starts();
    machine.donegate(&["gc"]).exits(0);
    for folder in ["repo/package", "home"] {
        assert_sent_back(&machine.hook_event("claude", "Stop", folder), "due 80");
    }
}

#[test]
fn a_tree_is_judged_once_and_sent_back_a_bounded_number_of_times() {
    let settings = ("donegate.toml", "verify.command = 'date +%N; sh test.sh'\n");
    let machine = Machine::with_shop(&[settings]).with_fix();
    machine.hook_event("gemini", "SessionStart", "repo");
    let stops_after = |script: &str| {
        machine.shell_in("repo", script);
        machine.hook_event("gemini", "AfterAgent", "repo")
    };
    let first = stops_after("echo 'total() { echo 1; }' > checkout.sh");
    assert_sent_back(&first, "due 1");
    // Another run of the tests would print another time.
    assert_eq!(stops_after("touch checkout.sh")["reason"], first["reason"]);
    assert_told(&stops_after("echo 'total() { echo 2; }' > checkout.sh"), "no attempt left");
    assert_told(&stops_after("true"), "still fails");
    assert_sent_back(&stops_after("echo 'total() { echo 3; }' > checkout.sh"), "due 3");
}

#[test]
fn a_session_that_changed_nothing_needs_no_program() {
    let mut machine = Machine::with_shop(&[SETTINGS]);
    let path = machine.env[std::ffi::OsStr::new("PATH")].clone();
    machine.session_starts();
    // The first looks may come too soon after the files were written to trust their stamps.
    wait_until(|| {
        machine.set("PATH", &path);
        assert_eq!(machine.hook_event("claude", "Stop", "repo"), json!({}));
        machine.set("PATH", "/nowhere");
        machine.hook_event("claude", "Stop", "repo") == json!({})
    });
    machine.set("PATH", &path);
    assert_told(&machine.stops_after(shop::FIX), "verified");
}

#[test]
fn worktrees_stay_apart() {
    let machine = Machine::with_shop(&[SETTINGS]).with_fix();
    machine.session_starts();
    machine.git(&["worktree", "add", "-q", "trees/other"]);
    let other = "repo/trees/other";
    assert_told(&machine.hook_event("claude", "Stop", other), "did not start with the hook");
    machine.shell_in(other, "echo 'total() { echo 1; }' > checkout.sh");
    assert_sent_back(&machine.hook_event("claude", "Stop", other), "due 1");
    assert_eq!(machine.stops_after("true"), json!({}));
}

#[test]
fn a_failure_that_was_let_go_does_not_keep_a_worktree_from_being_judged() {
    let settings = format!("{}budget.attempts = 1\n", SETTINGS.1);
    let machine = Machine::with_shop(&[("donegate.toml", settings.as_str())]).with_fix();
    machine.session_starts();
    assert_told(&machine.stops_after("echo 'total() { echo 1; }' > checkout.sh"), "no attempt");
    machine.git(&["worktree", "add", "-q", "../other"]);
    assert_told(&machine.hook_event("claude", "Stop", "other"), "Changes from now on");
}

#[test]
fn a_fault_lets_the_agent_stop_and_tells_the_person() {
    let mut machine = Machine::with_shop(&[]);
    assert_told(&machine.hook_reads("codex", "{"), "no hook event");
    assert_eq!(machine.hook_event("codex", "PreToolUse", "repo"), json!({}));
    machine.session_starts();
    assert_told(&machine.stops_after("true"), "there is no test command");
    assert_eq!(machine.stops_after("true"), json!({}));

    machine.write("repo/donegate.toml", "verify.command = 'no-such-runner'\n");
    machine.set("DONEGATE_SERVER", "http://127.0.0.1:1");
    machine.hook_event("codex", "SessionStart", "repo");
    machine.shell_in("repo", shop::FIX);
    assert_told(&machine.hook_event("codex", "Stop", "repo"), "no-such-runner");
    assert_told(&machine.hook_event("codex", "Stop", "repo"), "still not judged");
    assert_eq!(machine.json(&["hook", "show", "-C", "repo"])["verdict"], "could_not_run");
    machine.env.retain(|name, _| name != "HOME" && name != "DONEGATE_HOME");
    assert_told(&machine.hook_event("codex", "Stop", "repo"), "was not judged");
}
