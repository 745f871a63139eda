//! Choosing a level of isolation, with the real Podman.

use donegate_testkit::{IMAGE, Podman};
use serde_json::{Value, json};

use crate::support::runs::{assert_has, on_shop};
use crate::support::site::Site;
use crate::support::{Ended, Machine, shell_agent, shop};

fn with_podman() -> (Machine, Podman) {
    let (mut machine, podman) = (Machine::with_shop(&[]), Podman::with_image());
    podman.variables().into_iter().for_each(|(name, value)| machine.set(name, value));
    (machine, podman)
}

fn container() -> Value {
    json!({"isolation": "podman", "image": IMAGE})
}

#[test]
fn a_run_keeps_the_image_that_it_began_with_and_records_it() {
    let (machine, podman) = with_podman();
    let script =
        format!(r#"[ $DONEGATE_ATTEMPT = 1 ] || {{ {}; echo $EDITION >seen; }}"#, shop::FIX);
    let more =
        json!({"sandbox": container(), "agent": shell_agent(&script), "budget": {"attempts": 1}});
    let stopped = machine.run(on_shop(more)).json();
    assert_eq!(stopped["success"], false, "{stopped}");
    podman.build("second");
    let weaker = machine.donegate(&["resume", "last", "--set", "sandbox.runtime=runc"]);
    assert_has(&weaker.exits(2).stderr, "sandbox.isolation");

    let result = machine.json(&["resume", "last", "--set", "budget.attempts=2"]);
    assert_eq!(result["status"], "verified");
    assert_has(&machine.patch(), "+first");
    let isolation = &result["isolation"];
    assert_eq!((&isolation["level"], &isolation["image"]), (&json!("podman"), &json!(IMAGE)));
    assert!(isolation["image_id"].as_str().unwrap().starts_with("sha256:"));
    assert_has(&machine.donegate(&["show", "last"]).stdout, "Isolated by Podman, image localhost/");
    assert_eq!(podman.containers(), 0);
}

#[test]
fn exec_has_its_input_and_its_listed_hosts_under_gvisor() {
    let (machine, _podman) = with_podman();
    let (listed, unlisted) = (Site::serving(machine.path("a")), Site::serving(machine.path("b")));
    let sandbox = json!({"isolation": "podman", "image": IMAGE, "runtime": "runsc"});
    machine.task(json!({"sandbox": sandbox, "policy": {"network": [listed.address()]}}));
    let (listed_at, unlisted_at) = (listed.address(), unlisted.address());
    let script = format!("cat; wget -qO- http://{listed_at}/x; wget -qO- http://{unlisted_at}/x");
    let mut exec = machine.command(&["exec", "--task", "task.toml", "--", "sh", "-c", &script]);
    exec.stdin(std::fs::File::open(machine.write("input", "typed\n")).unwrap());
    assert_has(&Ended::of(&mut exec).exits(1).stdout, "typed\nhello");
    assert_eq!((listed.heads().len(), unlisted.heads().len()), (1, 0));
}

#[test]
fn doctor_proves_the_chosen_level() {
    let (machine, _podman) = with_podman();
    for runtime in ["runc", "runsc"] {
        machine
            .task(json!({"sandbox": {"isolation": "podman", "image": IMAGE, "runtime": runtime}}));
        let report = machine.json(&["doctor", "--task", "task.toml"]);
        assert_eq!(report["isolation"]["runtime"], runtime);
        assert!(report["checks"].as_array().unwrap().len() > 10, "{report}");
    }
}

#[test]
fn a_level_that_cannot_be_had_stops_the_command_and_none_takes_its_place() {
    let (mut machine, _podman) = with_podman();
    let exec = |machine: &Machine, sandbox: Value| {
        machine.task(json!({"sandbox": sandbox}));
        let ended = machine.donegate(&["exec", "--task", "task.toml", "--", "echo", "ran"]);
        assert_eq!(ended.stdout, "");
        ended
    };
    exec(&machine, json!({"isolation": "podman"})).exits(2).says("sandbox.image");
    exec(&machine, json!({"runtime": "runsc"})).exits(2).says("sandbox.isolation");
    exec(&machine, json!({"isolation": "podman", "image": "localhost/absent"}))
        .exits(4)
        .says("localhost/absent");
    machine.set("PATH", machine.path("no-programs"));
    machine.task(json!({"sandbox": container()}));
    let report = machine.donegate(&["doctor", "--task", "task.toml"]).exits(4).stdout;
    assert_has(&report, "podman info");
}

#[test]
fn an_untrusted_file_cannot_choose_the_isolation() {
    let machine = Machine::with_shop(&[]);
    let chosen = "[sandbox]\nisolation = 'podman'\nimage = 'a'\nruntime = 'runsc'\n";
    machine.write("config/donegate/config.toml", chosen);
    for line in
        ["isolation = 'native'", "isolation = 'landlock'", "runtime = 'runc'", "image = 'b'"]
    {
        machine.write("repo/donegate.toml", format!("[sandbox]\n{line}\n"));
        machine.donegate(&["exec", "-C", "repo", "--", "true"]).exits(2).says("donegate trust");
    }
}

#[test]
fn every_test_that_the_security_page_names_exists() {
    let page = include_str!("../../../../docs/security.md");
    let last_cells = page.lines().filter_map(|row| row.strip_suffix(" |")?.rsplit(" | ").next());
    let names: Vec<_> = last_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    assert!(names.len() > 20, "{names:?}");
    let mut search = Machine::new().program("grep");
    search.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    let functions = Ended::of(search.args(["-rhoE", "--include=*.rs", r"fn \w+\("])).stdout;
    for name in names {
        assert!(functions.contains(&format!("fn {name}(")), "there is no test `{name}`");
    }
}
