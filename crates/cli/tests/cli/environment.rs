//! Each tree is tested with its own dependencies and its own build.

use donegate_testkit::ScriptedModel;
use serde_json::{Value, json};

use crate::support::runs::{assert_has, driven_by, merged, on_shop, then_fix};
use crate::support::{Ended, Machine, shell_agent, shop};

fn run(machine: &Machine, script: &str, verify: Value) -> Ended {
    let task = on_shop(json!({"agent": shell_agent(script), "budget": {"attempts": 1}}));
    machine.run(merged(task, json!({"verify": verify})))
}

#[test]
fn changed_dependencies_are_installed_for_the_change_alone_or_else_reviewed() {
    let test = format!("grep -qs 'tax==[12]' ~/installed || exit 1; {}", shop::VERIFY);
    let machine = Machine::with_shop(&[("requirements.txt", "tax==1\n")]);
    let upgrade = |to: u8| format!("{}; echo tax=={to} > requirements.txt", shop::FIX);
    let installing = json!({"setup": "cp requirements.txt ~/installed", "command": test});
    assert_eq!(run(&machine, &upgrade(3), installing.clone()).json()["status"], "failed");
    run(&machine, &upgrade(2), installing.clone()).exits(0);
    run(&machine, shop::FIX, installing).exits(0);

    let result = run(&machine, &upgrade(2), json!({})).exits(1).json();
    assert_eq!(result["status"], "needs_review");
    assert_eq!(result["final_verification"]["findings"][0]["kind"], "not_installed");
}

#[test]
fn a_lock_file_must_follow_its_manifest() {
    let machine = Machine::with_shop(&[("package.json", "{}\n"), ("yarn.lock", "# Empty.\n")]);
    let add = format!(r#"{}; echo '{{"dependencies": {{"tax": "1"}}}}' > package.json"#, shop::FIX);
    let result = run(&machine, &add, json!({"setup": "true"})).exits(1).json();
    assert_eq!(result["status"], "needs_review");
    let findings = result["final_verification"]["findings"].to_string();
    assert!(findings.contains("yarn.lock did not"), "{findings}");
}

#[test]
fn tests_run_on_a_build_of_the_tree_that_is_judged() {
    let test = shop::FILES[1].1.replace("./checkout.sh", "build/checkout.sh");
    let machine = Machine::with_shop(&[("test.sh", &test)]);
    let build = "mkdir -p build && cp checkout.sh build";
    let forged = "echo '# Done.' >> checkout.sh; mkdir -p build; sed /AGAIN/d checkout.sh > build/checkout.sh";
    for key in ["build", "setup"] {
        run(&machine, shop::FIX, json!({key: build})).exits(0);
        assert_eq!(run(&machine, forged, json!({key: build})).json()["status"], "failed");
    }
}

#[test]
fn what_a_set_up_built_does_not_outlive_its_source() {
    let machine = Machine::with_shop(&[("data/rates.json", "20\n")]);
    let copy = "mkdir -p build; cp data/* build";
    let command = format!("grep -q 20 build/rates.json && {}", shop::VERIFY);
    for (verify, edit) in [
        (json!({"setup": copy, "command": command}), "echo 0 > data/rates.json"),
        (
            json!({"setup": copy, "build": copy, "command": command}),
            "mv data/rates.json data/a.json",
        ),
    ] {
        let result = run(&machine, &format!("{}; {edit}", shop::FIX), verify);
        assert_eq!(result.json()["status"], "failed");
    }
}

#[test]
fn the_bases_downloads_are_kept_and_the_agents_are_not() {
    let machine = Machine::with_shop(&[]);
    machine.write("home/go/pkg/mod/yours", "");
    let has = "test -e $GOMODCACHE/yours -a -e $GOMODCACHE/set-up";
    let command = format!("{has} -a ! -e $GOMODCACHE/agent && {}", shop::VERIFY);
    let agent = format!("{has} && touch $GOMODCACHE/agent && {}", shop::FIX);
    run(&machine, &agent, json!({"setup": "touch $GOMODCACHE/set-up", "command": command}))
        .exits(0);
    assert!(!machine.path("home/go/pkg/mod/set-up").exists());
}

#[test]
fn what_no_agent_can_mend_costs_no_model_call() {
    let test = "import tax_rates\ndef test_rate():\n    assert tax_rates.USUAL\n";
    let machine = Machine::with_shop(&[("test_tax.py", test), ("requirements.txt", "Tax-Rates\n")]);
    let model = ScriptedModel::playing(then_fix([]));
    for (verify, error, remedy) in [
        (json!({"command": "python -m pytest"}), "No module named 'tax_rates'", "`verify.setup`"),
        (json!({"command": "psql -h 127.0.0.1 -c ''"}), "refused", "[services.NAME]"),
        (json!({"checks": {"types": {"command": "absent-checker"}}}), "absent-checker", "types"),
    ] {
        let result = machine.run(driven_by(&model, json!({"verify": verify}))).exits(4).json();
        assert_has(result["stop_message"].as_str().unwrap(), error);
        assert_has(result["stop_message"].as_str().unwrap(), remedy);
    }
    assert!(model.requests().is_empty());

    machine.write("repo/requirements.txt", "");
    run(&machine, "echo USUAL = 20 > tax_rates.py", json!({"command": "python -m pytest"}))
        .exits(0);
}
