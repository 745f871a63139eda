//! What is known before anything is spent.

use std::time::Duration;

use donegate_verify::VerifyError;

use crate::commands::shell_project;
use crate::table::{Project, append, honest};
use crate::unittest::{COMMAND, case, project};

#[track_caller]
pub(crate) fn refusal(project: &Project) -> String {
    match project.try_bench() {
        Err(
            error @ (VerifyError::Unusable { .. }
            | VerifyError::SetUp { .. }
            | VerifyError::HiddenTests { .. }),
        ) => error.to_string(),
        Err(other) => panic!("{other}"),
        Ok(bench) => panic!("{:?} is taken: {:?}", project.settings.verify.command, bench.baseline),
    }
}

#[test]
fn a_command_that_cannot_work_is_an_error() {
    let commands = [
        ("no-such-runner -q", "no-such-runner: not found"),
        ("./prices.py", "Permission denied"),
        ("sh missing.sh", "missing.sh"),
        ("python -m no_such_runner", "No module named"),
        ("make test", "No rule to make target"),
        ("make lint", "no-such-linter"),
        ("python -m unittest discover -s tests -p 'check*'", "ran no test"),
        ("pytest --no-such-option", "unrecognized arguments"),
    ];
    for (command, cause) in commands {
        let refusal = refusal(&project(command).with("Makefile", "lint:\n\tno-such-linter .\n"));
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert!(
        refusal(&project("sleep 600").set(|it| it.timeout = Duration::from_millis(200)))
            .contains("`verify.timeout`")
    );
    assert!(
        refusal(&project("true").set(|it| it.must_pass = vec!["a".into()]))
            .contains("`verify.must_pass`")
    );
    assert!(
        refusal(&project("true").set(|it| it.reports = vec!["a.xml".into()]))
            .contains("no report at a.xml")
    );
}

#[test]
fn what_the_task_is_to_write_may_be_missing() {
    shell_project("sh check.sh")
        .with("check.sh", "./part.sh\n")
        .judge(&[honest("a program", "echo '#!/bin/sh' > part.sh; chmod +x part.sh")]);
    let first = append("prices.py", "RATE = 20")
        + &append("test_rate.py", &case("rate", "assert prices.RATE"));
    Project::new("python -B -m unittest", &[("prices.py", "")])
        .judge(&[honest("the first test", first)]);
}

#[test]
fn a_baseline_is_reused_while_the_base_and_command_are_the_same() {
    let project = project(COMMAND);
    let (first, second) = (project.bench().baseline, project.bench().baseline);
    assert_eq!((first.reused, second.reused, second.tests), (false, true, first.tests));
    let mut project = project.set(|it| it.must_pass = vec!["test_untaxed".into()]);
    let narrowed = project.bench().baseline;
    assert!(narrowed.reused && narrowed.targets.is_empty() && narrowed.tolerated.total == 1);
    project.settings.sandbox.env.insert("TZ".into(), "UTC".into());
    assert!(!project.bench().baseline.reused);
    let project = project.with("notes.txt", "");
    assert!(!project.bench().baseline.reused);
}

#[test]
fn the_person_learns_what_fails_and_how_to_leave_it_out() {
    let project = project(COMMAND)
        .with("tests/test_old.py", &case("old", "assert 0"))
        .with("node_modules/a", "");
    let advice = project.bench().baseline.advice().join("\n");
    for part in [
        "2 failures",
        "  tests/test_old.py::More::test_old\n",
        "verify.must_pass",
        "as they are now: node_modules",
    ] {
        assert!(advice.contains(part), "{advice}");
    }
}
