use crate::support::{Ended, Machine};

#[test]
fn every_property_is_proven_and_nothing_is_left_behind() {
    let machine = Machine::new();
    let report = machine.donegate(&["doctor", "--json"]).exits(0).json();
    let checks = report["checks"].as_array().unwrap();
    assert!(checks.iter().all(|check| check["holds"] == true), "{report}");
    for name in ["files", "network", "privileges", "time_limit", "memory_limit", "disk_limit"] {
        assert!(checks.iter().any(|check| check["name"] == name), "{name}");
    }
    assert_eq!(std::fs::read_dir(machine.path("state")).unwrap().count(), 0);
}

#[test]
fn a_machine_with_user_namespaces_turned_off_is_told_how_to_turn_them_on() {
    let machine = Machine::new();
    // The setting belongs to the user namespace that this makes, and ends with it.
    let script = r#"echo 0 >/proc/sys/user/max_user_namespaces && exec "$0" doctor"#;
    let mut doctor = machine.program("unshare");
    doctor.args(["--user", "--map-root-user", "sh", "-c", script, env!("CARGO_BIN_EXE_donegate")]);
    let report = Ended::of(&mut doctor).exits(4).stdout;
    assert!(report.starts_with("FAILED A sandbox starts: could not "), "{report}");
    assert!(report.contains("user.max_user_namespaces=15000"), "{report}");
}

#[test]
fn a_trial_that_cannot_be_made_is_not_called_proven() {
    let mut machine = Machine::new();
    machine.set("PATH", machine.path("no-programs"));
    let report = machine.donegate(&["doctor"]).exits(4).stdout;
    assert!(report.contains("ok     A sandbox starts"), "{report}");
    assert!(report.contains("FAILED The limit on memory holds"), "{report}");
}
