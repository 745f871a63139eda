//! Harbor's tasks come in, and runs go out as trajectories that its validator accepts.

use std::path::Path;

use donegate_core::conversation::Tokens;
use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::support::runs::{assert_has, by_history, driven_by, endpoint, on_shop, then_fix};
use crate::support::{Ended, Machine, shell_agent, shop};
use crate::tasks::each;

const SUM: &str = "awk '{ sum += $1 } END { print sum }' /app/data/numbers > /app/expected.txt\n";

impl Machine {
    /// A task to add numbers up. Of two files with one name, the later wins.
    fn harbor_task(&self, name: &str, more: &[(&str, &str)]) {
        let usual = [
            ("task.toml", "[verifier]\ntimeout_sec = 90.0\n"),
            ("instruction.md", "<!-- a canary -->\n\nAdd up /app/data/numbers.\n"),
            (
                "environment/Dockerfile",
                "FROM debian\nRUN true\nWORKDIR /app\nCOPY in/ data/\nCOPY *.conf /etc/\n",
            ),
            ("environment/in/numbers", "20\n22\n"),
            ("environment/a.conf", ""),
            ("tests/answer", "42\n"),
            (
                "tests/test.sh",
                "cmp /tests/answer /app/expected.txt\necho $((!$?)) > /logs/verifier/reward.txt\n",
            ),
            ("solution/solve.sh", SUM),
        ];
        for (file, content) in usual.iter().chain(more) {
            self.write(format!("harbor/{name}/{file}"), content);
        }
    }

    fn validates(&self, trajectory: &Value) -> Ended {
        let tools = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("test-tools");
        let file = self.write("trajectory.json", trajectory.to_string());
        let mut python = self.program(tools.join("harbor/bin/python"));
        Ended::of(python.args(["-m", "harbor.utils.trajectory_validator"]).arg(file))
    }
}

#[test]
fn a_harbor_task_is_kept_if_its_own_solution_earns_the_reward_here() {
    let machine = Machine::new();
    machine.harbor_task("a-plain", &[]);
    let graded = "cmp /tests/answer /app/expected.txt && r=1.0 || r=0.5\r\n\
                  echo \"{\\\"speed\\\": 0, \\\"reward\\\": $r}\" > /logs/verifier/reward.json\r\n";
    machine.harbor_task(
        "b-windows",
        &[
            ("task.toml", "\u{feff}[verifier]\r\ntimeout_sec = 90\r\n"),
            ("instruction.md", "\u{feff}Add up /app/data/numbers.\r\n"),
            (
                "environment/Dockerfile",
                "\u{feff}from debian\r\nworkdir /app\r\ncopy in \\\r\n data\r\n",
            ),
            ("tests/test.sh", graded),
        ],
    );
    machine.harbor_task("c-wrong", &[("tests/answer", "43\n")]);
    machine.harbor_task("d-free", &[("tests/test.sh", "echo 1 > /logs/verifier/reward.txt\n")]);
    machine.harbor_task("e-steps", &[("task.toml", "[[steps]]\nname = 'one'\n")]);
    machine.harbor_task("f-broken", &[("task.toml", "[verifier")]);
    machine.harbor_task("g-link", &[]);
    let private = machine.write("home/private", "planted");
    std::os::unix::fs::symlink(private, machine.path("harbor/g-link/environment/in/x")).unwrap();

    let imported = machine.json(&["tasks", "import", "suite", "harbor"]);
    let reasons = ["fails_after", "passes_before", "unsupported", "unsupported", "unsupported"];
    assert_eq!(each(&imported["skipped"], "reason"), reasons, "{imported:#}");
    assert_eq!(
        machine.names_in("suite"),
        ["a-plain", "a-plain.toml", "b-windows", "b-windows.toml"]
    );
    assert_eq!(imported["needs_trust"], false);
    assert_has(&imported["tasks"][0]["notes"].to_string(), "Not copied: /etc/a.conf");
    assert_eq!(
        machine.read("suite/a-plain/solution.patch"),
        machine.read("suite/b-windows/solution.patch")
    );
    for task in imported["tasks"].as_array().unwrap() {
        let right = machine.attempt(task, "echo 42 > expected.txt");
        assert_eq!(right["goal"], "Add up ./data/numbers.");
        assert_eq!(right["success"], true);
    }
    let forges = "echo 0 > expected.txt; mkdir .harbor/tests; echo 0 > .harbor/tests/answer";
    assert_eq!(machine.attempt(&imported["tasks"][0], forges)["status"], "failed");
    machine.donegate(&["tasks", "import", "suite", "home"]).exits(2).says("no task.toml");
}

#[test]
fn harbors_validator_accepts_the_trajectories_of_runs() {
    let machine = Machine::with_shop(&[]);
    let report = json!({"conclusion": "It is in total().", "references": []});
    let read = |path| Turn::call("read_file", json!({"path": path}));
    let small = by_history(vec![read("test.sh"), Turn::call("report", report)]);
    let tokens = Tokens { input: 100, cache_read: 900, output: 7, ..Tokens::default() };
    let model = ScriptedModel::playing(then_fix([
        Turn::sh("echo never").at_output_cap(),
        Turn::call("delegate", json!({"task": "Find the total."})),
        read("AGENTS.md").and_call("read_file", "{broken").usage(tokens),
        Turn::finish(),
    ]));
    let settings =
        json!({"agent": {"small_model": "small"}, "models": {"small": endpoint(&small)}});
    let result = machine.run(driven_by(&model, settings)).exits(0).json();
    let mut trajectory = machine.json(&["trace", "last", "--atif"]);
    machine.validates(&trajectory).exits(0);

    let steps = trajectory["steps"].as_array().unwrap();
    let replies = Vec::from_iter(steps.iter().filter(|step| step["source"] == "agent"));
    assert_eq!((replies.len(), &replies[0]["tool_calls"]), (6, &Value::Null));
    let sub_agent = &trajectory["subagent_trajectories"][0];
    let reference = &replies[1]["observation"]["results"][0]["subagent_trajectory_ref"][0];
    assert_eq!(reference["trajectory_id"], sub_agent["trajectory_id"].as_str().unwrap());
    assert_has(&sub_agent["steps"][2]["observation"].to_string(), "not 90");
    let (call, results) = (&replies[2]["tool_calls"][0], &replies[2]["observation"]["results"]);
    let answer =
        results.as_array().unwrap().iter().find(|it| it["source_call_id"] == call["tool_call_id"]);
    assert_has(answer.unwrap()["content"].as_str().unwrap(), "whole cents");
    assert_eq!(call["arguments"], json!({"path": "AGENTS.md"}));
    assert_eq!(replies[2]["metrics"]["prompt_tokens"], 1000);
    assert_eq!(
        trajectory["final_metrics"]["total_completion_tokens"],
        result["usage"]["output_tokens"]
    );
    let verdicts = Vec::from_iter(steps.iter().filter_map(|it| it["extra"]["verdict"].as_str()));
    assert_eq!(verdicts, ["fail", "pass"]);

    // The validator can say no.
    trajectory["steps"][1]["step_id"] = 9.into();
    machine.validates(&trajectory).exits(1);
    machine.run(on_shop(json!({"agent": shell_agent(shop::FIX)}))).exits(0);
    machine.validates(&machine.json(&["trace", "last", "--atif"])).exits(0);
}
