//! `run --candidates`: several runs of one task, ranked by evidence, under one cost cap.

use donegate_core::conversation::Tokens;
use donegate_testkit::{ScriptedModel, Turn};
use serde_json::{Value, json};

use crate::support::runs::{assert_has, endpoint, on_shop};
use crate::support::{Machine, shell_agent, shop};

const RUN: [&str; 3] = ["run", "--task", "task.toml"];

fn each<'a>(result: &'a Value, field: &str) -> Vec<&'a Value> {
    result["candidates"].as_array().unwrap().iter().map(|it| &it[field]).collect()
}

#[test]
fn the_verdict_decides_and_then_the_others_tests_and_then_the_size() {
    let machine = Machine::new();
    let old = "import unittest\nfrom words import shout\n\n\nclass Words(unittest.TestCase):\n    \
               def test_word(self) -> None:\n        self.assertEqual(shout('ab'), 'AB')\n";
    machine.repo(&[
        ("words.py", "def shout(text: str) -> str:\n    return text\n"),
        ("tests/test_words.py", old),
        (".gitignore", "__pycache__/\n"),
    ]);
    let script = r#"
        whole() { sed -i 's/return text/&.strip().upper()/' words.py; }
        case $DONEGATE_CANDIDATE in
          1) sed -i 's/return text/&.upper()/' words.py;;
          2) whole; sed "s/test_word/test_blank/; s/'ab'/' cd'/; s/AB/CD/" tests/test_words.py > tests/test_blank.py;;
          3) whole; printf '# One.\n# Two.\n' >> words.py;;
        esac"#;
    machine.task(json!({
        "agent": shell_agent(script),
        "verify": {"command": "python3 -m unittest discover -s tests"},
        "budget": {"attempts": 1},
    }));
    let best = machine.json(&[&RUN[..], &["--candidates", "4"]].concat());
    assert_eq!(each(&best, "number"), [3, 2, 1, 4]);
    assert_eq!(each(&best, "success"), [true, true, true, false]);
    let (ids, found) = (each(&best, "run_id"), &best["disagreements"]);
    assert_eq!(found.as_array().unwrap().len(), 1, "{found:#}");
    assert_eq!([&found[0]["passes_on"], &found[0]["fails_on"]], [ids[1], ids[2]]);
    assert_has(&machine.donegate(&["show", "last"]).exits(0).stdout, "test_blank passes on");
    assert_eq!(machine.json(&["apply", "last"])["run_id"], best["run_id"]);
    assert_has(&machine.read("repo/words.py"), "# Two.");
}

#[test]
fn candidates_take_the_models_in_turn_and_share_one_cost_cap() {
    let machine = Machine::with_shop(&[]);
    let dime = Tokens { output: 100, ..Tokens::default() };
    let mut calls = 0;
    let endless = ScriptedModel::answering(move |_| {
        calls += 1;
        Turn::sh(&format!("echo {calls} >> log")).usage(dime)
    });
    let quick =
        ScriptedModel::playing([Turn::sh(shop::FIX).usage(dime), Turn::finish().usage(dime)]);
    let priced = |model: &ScriptedModel| {
        let mut settings = endpoint(model);
        settings["price"] = json!({"input": 0.001, "output": 1000.0});
        settings
    };
    let models = json!({"endless": priced(&endless), "quick": priced(&quick)});
    machine.task(on_shop(json!({"models": models, "budget": {"cost_usd": 1.35}})));
    let run = [&RUN[..], &["--model", "endless,quick"]].concat();
    machine.donegate(&run).exits(2).says("--candidates 2");
    let best = machine.json(&[&run[..], &["--candidates", "3", "--jobs", "1"]].concat());
    assert_eq!(each(&best, "agent"), ["quick", "endless", "endless"]);
    // The last gets what the second left, and only a reply under way can pass the cap.
    let spent: f64 = each(&best, "cost_usd").iter().map(|it| it.as_f64().unwrap()).sum();
    assert!((1.25..1.46).contains(&spent), "{spent}");
}

#[test]
fn only_the_best_candidate_is_delivered() {
    let machine = Machine::with_origin(&[]);
    let script = format!("{}; [ $DONEGATE_CANDIDATE = 2 ] || echo more > more", shop::FIX);
    let deliver = json!({"to": ["push"], "auto_approve": ["push"]});
    machine.task(on_shop(json!({"agent": shell_agent(&script), "deliver": deliver})));
    let best = machine.json(&[&RUN[..], &["--candidates", "2"]].concat());
    assert_eq!(each(&best, "number"), [2, 1]);
    let branches = machine.origin(&["branch", "--format=%(refname:short)"]);
    assert_eq!(branches, format!("donegate/{}\nmain\n", best["run_id"].as_str().unwrap()));
}
