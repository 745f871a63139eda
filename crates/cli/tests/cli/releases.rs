//! What a release pins, and what a run says of it.

use donegate_testkit::Turn;
use serde_json::{Value, json};

use crate::support::runs::{
    assert_has, by_history, endpoint, last_request, merged, on_shop, results_in, then_fix,
};
use crate::support::{Machine, shell_agent, shop};

const SKILL: &str = "---\nname: cents\ndescription: How amounts work.\n---\nRound down, always.\n";

fn run(machine: &Machine, release: &str, more: &[&str]) -> Value {
    let run = ["run", "--task", "suite/0.toml", "--release", release, "--json"];
    machine.donegate(&[&run, more].concat()).json()
}

fn settings_of_last_run(machine: &Machine) -> Value {
    machine.events("run_start")[0]["settings"].clone()
}

#[test]
fn the_id_follows_the_content_and_not_its_spelling() {
    let machine = Machine::with_suite(1);
    let id = machine.scripted_release("true", json!({"budget": {"time": "1m"}}));
    let respelt = "\u{feff}# The same.\r\ngate.suite = '../suite'\r\n[budget]\r\ntime = '60s'\r\n\
                   attempts = 1\r\n[agent]\r\ncommand = ['sh', '-c', 'true']\r\n";
    machine.write("elsewhere/other.toml", respelt);
    let create = ["release", "create", "Fixer", "--config", "elsewhere/other.toml"];
    assert_eq!(machine.json(&create)["id"], id);

    let from = ["release", "create", "fixer", "--from", &id[..6], "--set", "budget.attempts=2"];
    let next = machine.json(&from)["id"].as_str().unwrap().to_owned();
    let differences = machine.json(&["release", "diff", &id, &next]);
    assert_eq!(differences, json!([{"key": "budget.attempts", "old": 1, "new": 2}]));
    assert_eq!(machine.json(&["release", "list"]).as_array().unwrap().len(), 2);
    assert_has(
        &machine.donegate(&["release", "show", &next]).exits(0).stdout,
        "budget.attempts = 2",
    );

    machine.write("repo/build/ignored", "");
    assert_eq!(machine.json(&create)["id"], id);
    machine.write("repo/test.sh", "true");
    assert_ne!(machine.json(&create)["id"], id);
    machine.donegate(&["release", "gate", &id]).exits(2).says("has changed since release");
}

#[test]
fn the_operators_rules_are_there_once_in_every_generation_and_in_a_run() {
    let machine = Machine::with_suite(1);
    let config = |hidden: &[&str]| {
        let rules = json!([
            {"command": "git status", "decision": "allow"},
            {"command": "git push", "decision": "deny", "matches": []},
        ]);
        machine.configure(json!({"policy": {"rules": rules, "hidden": hidden}}));
    };
    config(&["secrets"]);
    let id = machine.scripted_release("true", json!({}));
    config(&["secrets", "later"]);
    assert_eq!(machine.json(&["release", "create", "fixer", "--from", &id])["id"], id);
    run(&machine, &id, &[]);
    let policy = &settings_of_last_run(&machine)["policy"];
    assert_eq!(policy["rules"].as_array().unwrap().len(), 2, "{policy}");
    assert_eq!(policy["hidden"], json!(["secrets", "later"]));
}

#[test]
fn later_edits_to_the_users_file_and_to_a_skill_change_nothing_but_denials() {
    let machine = Machine::with_suite(1);
    let turns = [
        Turn::call("load_skill", json!({"name": "cents"})),
        Turn::sh("/tmp/.donegate-skills/0/cents/round"),
    ];
    let model = by_history(then_fix(turns));
    machine.configure(json!({"models": {"mine": endpoint(&model)}, "budget": {"steps": 50}}));
    machine.write("skills/cents/SKILL.md", SKILL);
    machine.write_program("skills/cents/round", "#!/bin/sh\necho rounded down\n");
    let release =
        json!({"agent": {"model": "mine", "instructions": "Be brief.", "skills": ["skills"]}});
    let id = machine.release(release.clone());

    machine.write("skills/cents/SKILL.md", SKILL.replace("down", "up"));
    let edited = machine.release(release);
    let differences = machine.json(&["release", "diff", &id, &edited]);
    assert_eq!(differences[0]["key"], "skills[0].cents/SKILL.md.content", "{differences}");
    machine.configure(json!({
        "models": {"mine": {"base_url": "http://127.0.0.1:1/v1", "body": {"temperature": 2}}},
        "agent": {"instructions": "Ramble."},
        "budget": {"steps": 1},
        "policy": {"hidden": ["AGENTS.md"], "network": ["example.invalid"]},
    }));
    let result = run(&machine, &id, &[]);
    assert_eq!((&result["status"], &result["release_overrides"]), (&json!("verified"), &json!([])));
    let request = last_request(&model);
    assert_has(&request.conversation(), "Be brief.");
    assert_has(&request.conversation(), "cents: How amounts work.");
    assert_has(&results_in(&request)[0], "Round down, always.");
    assert_has(&results_in(&request)[1], "rounded down");
    assert!(request.body["temperature"].is_null());
    assert!(!request.conversation().contains("whole cents"));
    let settings = settings_of_last_run(&machine);
    assert_eq!(settings["budget"]["steps"], 50);
    assert_eq!(settings["policy"]["network"], json!([]));

    let copy = std::path::Path::new(settings["agent"]["skills"][0].as_str().unwrap());
    machine.write(copy.join("cents/more"), "");
    assert_has(run(&machine, &id, &[])["error"].as_str().unwrap(), "is damaged");
}

#[test]
fn a_command_agent_gets_the_instructions_and_can_read_the_skills() {
    let machine = Machine::with_suite(1);
    machine.write("skills/cents/SKILL.md", SKILL);
    machine.write("skills/.old/SKILL.md", SKILL.replace("cents", "pennies"));
    std::os::unix::fs::symlink("nowhere", machine.path("skills/cents/.#SKILL.md")).unwrap();
    let script =
        r#"cat "$DONEGATE_PROMPT_FILE" $(grep -o '/tmp/.*SKILL.md' "$DONEGATE_PROMPT_FILE")"#;
    let more = json!({"agent": {"instructions": "Be brief.", "skills": ["skills"]}});
    run(&machine, &machine.scripted_release(script, more), &[]);
    let printed = machine.events("claim")[0]["summary"].to_string();
    assert_has(&printed, "Be brief.");
    assert_has(&printed, "Round down, always.");
    assert!(!printed.contains("pennies"), "{printed}");
}

#[test]
fn a_folder_of_skills_whose_links_multiply_is_refused() {
    for (levels, dot_files) in [(30, 0), (8, 50)] {
        let machine = Machine::with_shop(&[]);
        machine.write("skills/cents/SKILL.md", SKILL);
        for level in 0..levels {
            let folder = machine.path(format!("skills/{level}"));
            std::fs::create_dir(&folder).unwrap();
            for name in ["a", "b"].into_iter().filter(|_| level > 0) {
                std::os::unix::fs::symlink(format!("../{}", level - 1), folder.join(name)).unwrap();
            }
        }
        for number in 0..dot_files {
            machine.write(format!("skills/0/.{number}"), "");
        }
        let agent = merged(shell_agent(shop::FIX), json!({"skills": [machine.path("skills")]}));
        machine.run(on_shop(json!({"agent": agent}))).exits(2).says("10,000 entries");
    }
}

#[test]
fn a_run_is_marked_for_exactly_what_it_overrides() {
    let machine = Machine::with_suite(1);
    let denials = "[policy]\nread_only = ['test.sh']\n[agent]\ninstructions = 'Mine.'\n";
    machine.write("repo/donegate.toml", denials);
    let id = machine.scripted_release("true", json!({}));
    let overrides = |more: &[&str]| run(&machine, &id, more)["release_overrides"].clone();
    assert_eq!(overrides(&["--set", "budget.attempts=1", "--verify", "false"]), json!([]));
    let settings = settings_of_last_run(&machine);
    assert_eq!(settings["policy"]["read_only"].as_array().unwrap().last().unwrap(), "test.sh");
    assert_eq!(settings["agent"]["instructions"], "");
    assert_eq!(machine.events("run_start")[0]["release"], id);

    let resumed = machine.donegate(&["resume", "last", "--set", "budget.attempts=2", "--json"]);
    assert_eq!(resumed.json()["release_overrides"], json!(["budget.attempts"]));
    assert_eq!(overrides(&["--set", "budget.steps=7"]), json!(["budget.steps"]));
    machine.suite_task("0", json!({"budget": {"steps": 7}, "agent": shell_agent(shop::FIX)}));
    assert_eq!(overrides(&[]), json!(["agent.command"]));
    assert_has(&machine.donegate(&["show", "last"]).stdout, "counts toward no gate or canary");

    machine.suite_task("0", json!({"release": {"id": id}}));
    machine.donegate(&["run", "--task", "suite/0.toml"]).exits(2).says("is not a setting");
}

/// Runs SQL on control's tables. `digest` gives the id of a body.
fn sql(machine: &Machine, statement: &str) {
    let script = "import hashlib, sqlite3, sys\n\
                  db = sqlite3.connect('state/control.db')\n\
                  db.create_function('digest', 1, lambda it: hashlib.sha256(it.encode()).hexdigest()[:12])\n\
                  db.executescript(sys.argv[1])";
    assert!(machine.program("python3").args(["-c", script, statement]).status().unwrap().success());
}

#[test]
fn another_harness_a_damaged_record_and_a_newer_format_are_named() {
    let machine = Machine::with_suite(1);
    let id = machine.scripted_release(shop::FIX, json!({}));
    sql(&machine, r#"UPDATE releases SET body = replace(body, '"harness":"', '"harness":"old-')"#);
    machine.donegate(&["release", "show", &id]).exits(4).says("is damaged");

    sql(&machine, "UPDATE releases SET id = digest(body)");
    let id = machine.json(&["release", "list"])[0]["id"].as_str().unwrap().to_owned();
    let run = ["run", "--task", "suite/0.toml", "--release", &id, "--json"];
    let result = machine.donegate(&run).exits(0).says("made by another donegate, old-").json();
    assert_has(result["release_harness"].as_str().unwrap(), "old-");

    sql(&machine, "UPDATE formats SET version = 2");
    machine.donegate(&["release", "list"]).exits(4).says("Upgrade donegate");
    assert_eq!(machine.json(&["show", "last"])["release"], id);
}

#[test]
fn a_wrong_name_or_id_starts_nothing() {
    let machine = Machine::with_suite(1);
    machine.scripted_release("true", json!({}));
    for (wanted, words) in
        [("fixer", "serves no release yet"), ("", "no release"), ("%", "no release")]
    {
        machine
            .donegate(&["run", "--task", "suite/0.toml", "--release", wanted])
            .exits(2)
            .says(words);
    }
    for name in ["a/b", "0123456789ab", ""] {
        let create = ["release", "create", name, "--config", "release.toml"];
        machine.donegate(&create).exits(2).says("cannot name a release");
    }
    assert_eq!(machine.json(&["list"]), json!([]));
}
