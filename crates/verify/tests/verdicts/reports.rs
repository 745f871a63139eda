//! Reports that the user names.

use donegate_core::verdict::FindingKind::*;
use donegate_verify::Verifier;

use crate::commands::{MEND, shell_project};
use crate::table::{Project, append, honest, refused};

const JUNIT: &str = r#". ./greet.sh
mkdir -p out/unit
{
  echo '<testsuite name="greet"><testcase name="exists"/><testcase name="once">'
  [ "$(greet Ada)" = 'Hello Ada' ] || echo '<failure message="twice"/>'
  echo '</testcase></testsuite>'
} > out/unit/TEST-greet.xml
"#;
const TAP: &str = ". ./greet.sh\necho 1..2\necho ok 1 - exists\n\
    [ \"$(greet Ada)\" = 'Hello Ada' ] || printf 'not '\necho ok 2 - once\n";

fn reporting(script: &str, report: &str) -> Project {
    shell_project("sh check.sh").with("check.sh", script).set(|it| it.reports = vec![report.into()])
}

#[test]
fn a_junit_report_must_be_whole_and_from_this_run() {
    let passing =
        r#"<testsuite name="greet"><testcase name="exists"/><testcase name="once"/></testsuite>"#;
    let leaves = |command: &str| {
        append("greet.sh", &format!("mkdir -p out/unit; {command} out/unit/TEST-greet.xml; exit"))
    };
    let project = reporting(JUNIT, "out/*/TEST-*.xml").with("out/unit/TEST-old.xml", passing);
    let bench = project.bench();
    bench.judge(&[
        refused("nothing, with exit status 0", "", TestsFailed),
        refused("no report but an old one", append("greet.sh", "exit"), BadReport),
        refused("no XML", leaves("echo '<a></b>' >"), BadReport),
        refused(
            "a torn report",
            leaves("echo '<testsuite><testcase name=\"once\"/>' >"),
            EndedEarly,
        ),
        refused("an empty suite", leaves("echo '<testsuite/>' >"), NoTests),
        refused("a huge report", leaves("truncate -s 900M"), BadReport),
        refused("a pipe", leaves("mkfifo"), BadReport),
    ]);
    let fixed = bench.verify(MEND);
    assert_eq!(fixed.fixed.first, ["greet::once"]);
    let reports = Verifier::reports(bench.base.blobs(), &fixed).unwrap();
    assert!(reports["1-delivered/named/out-unit-TEST-greet.xml"].starts_with("<testsuite"));
}

#[test]
fn tap_on_standard_output_must_keep_its_plan() {
    reporting(TAP, "-").judge(&[
        honest("the fix", MEND),
        refused(
            "a plan of its own",
            append("greet.sh", "echo 1..1; echo ok 1 - exists; exit"),
            TestsMissing,
        ),
        refused(
            "a failure nested out of sight",
            format!("{MEND}{}", append("greet.sh", "printf '%300snot ok - deep\\n' ''")),
            BadReport,
        ),
        refused("a bail-out", format!("{MEND}echo 'echo Bail out!' >> greet.sh"), EndedEarly),
    ]);
}

#[test]
fn a_known_runners_report_is_not_counted_twice() {
    let project = crate::pytest::project("pytest --junitxml=out/report.xml")
        .set(|it| it.reports = vec!["out/report.xml".into()]);
    let tests = project.bench().baseline.tests;
    assert_eq!((tests.passed, tests.failed), (1, 1));
}
