//! The ways in which a verdict saves time, and that none of them changes it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::time::{SystemTime, UNIX_EPOCH};

use donegate_core::verdict::FindingKind::*;
use donegate_core::verdict::{Progress, Proof, Stage, Verdict};
use donegate_verify::Verifier;

use crate::proof::{feature, green, new_test};
use crate::pytest::FIX;
use crate::table::{Project, append, reviewed};
use crate::unittest::{COMMAND, case, project};

const DOUBLES: &str = "assert prices.double(2) == 4";
const MOOD: &str = "os.stat('mood').st_mtime";
const WRONG_FIX: &str = "sed -i 's/tax .= 2/tax *= 3/' prices.py";

/// Each report of progress, with its time in nanoseconds.
type Heard = Receiver<(Progress, u128)>;

fn listened_to(mut project: Project) -> (Project, Heard) {
    let (sender, heard) = channel();
    project.listener = Box::new(move |progress| {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos();
        sender.send((progress, now)).unwrap();
    });
    (project, heard)
}

/// The stages that have begun since the last call.
fn begun(heard: &Heard) -> Vec<(Stage, u128)> {
    let stages = heard.try_iter().filter_map(|(progress, at)| match progress {
        Progress::Began(stage) => Some((stage, at)),
        _ => None,
    });
    stages.collect()
}

fn stages(heard: &Heard) -> Vec<Stage> {
    begun(heard).into_iter().map(|(stage, _)| stage).collect()
}

/// Adds ten tests that pass, and that leave a name behind for later ones.
fn larger(project: Project) -> Project {
    let more = (1..10).map(|number| format!("    def test_{number}(self): pass\n"));
    let tests = case("first", "prices.ready = True") + &String::from_iter(more);
    project.with("tests/test_many.py", &tests)
}

/// [`MOOD`] turns to 0 when `stage` begins for the `nth` time. A folder that the sandbox may read
/// would make the runs take turns, so it is the time of a file in the base's layer.
fn moody(project: Project, stage: Stage, nth: usize) -> Project {
    let mut project = project.with("mood", "");
    let (state, count) = (project.root().with_file_name("state"), AtomicUsize::new(1));
    project.listener = Box::new(move |progress| {
        let has_begun = matches!(progress, Progress::Began(it) if it == stage);
        if has_begun && count.fetch_add(1, Ordering::SeqCst) == nth {
            let touch = ["-path", "*/layers/*/mood", "-exec", "touch", "-d", "@0", "{}", "+"];
            Command::new("find").arg(&state).args(touch).output().unwrap();
        }
    });
    project
}

#[test]
fn runs_start_before_they_are_asked_for_unless_they_could_meet() {
    let dated = format!("date +%s%N; {COMMAND}");
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
    let cases = [
        (3, false, true, [true, true]),
        (2, false, false, [false, true]),
        (1, false, true, [false, false]),
        (3, true, true, [false, false]),
    ];
    for (most, shares_a_folder, is_check, expected) in cases {
        let mut project = project(&dated).set(|it| it.parallel_runs = Some(most));
        if shares_a_folder {
            project.settings.sandbox.read_only.push(folder.path().into());
        }
        let (project, heard) = listened_to(project);
        let script = FIX.to_owned() + &new_test("assert prices.net(110, 10) == 100");
        let bench = project.bench();
        let got = if is_check { bench.check(&script) } else { bench.verify(&script) };
        assert_eq!((got.verdict, got.runs), (Verdict::Pass, 3), "{}", got.feedback());

        let (reports, begun) =
            (Verifier::reports(bench.base.blobs(), &got).unwrap(), begun(&heard));
        let runs = [("1-delivered", Stage::Delivered), ("2-original-tests", Stage::OriginalTests)];
        let were_ahead = runs.map(|(folder, stage)| {
            let printed = &reports[&format!("{folder}/stdout.txt")];
            let started: u128 = printed.lines().next().unwrap().parse().unwrap();
            started < begun.iter().find(|it| it.0 == stage).unwrap().1
        });
        assert_eq!(were_ahead, expected, "{most} at once");
    }
}

#[test]
fn a_failure_that_had_company_is_seen_again_alone() {
    let (project, heard) =
        listened_to(larger(project(COMMAND)).set(|it| it.parallel_runs = Some(2)));
    let bench = project.bench();
    stages(&heard);
    assert_eq!(bench.verify(WRONG_FIX).findings[0].kind, TestsFailed);
    assert_eq!(stages(&heard), [Stage::Delivered, Stage::Rerun]);

    // It passes by itself, which must not be taken for a pass of the suite.
    let after_others = new_test("assert not hasattr(prices, 'ready')");
    assert_eq!(bench.verify(&format!("{FIX}{after_others}")).findings[0].kind, TestsFailed);
    assert_eq!(stages(&heard), [Stage::Delivered, Stage::Rerun, Stage::Delivered]);
}

#[test]
fn a_flaky_new_test_gets_no_second_chance_to_pass() {
    let project = moody(green().set(|it| it.parallel_runs = Some(2)), Stage::Rerun, 1);
    let script = feature() + &new_test(&format!("{DOUBLES} and not {MOOD}"));
    project.judge(&[reviewed("it fails only at first", script, Flaky)]);
}

#[test]
fn a_flaky_new_test_gets_no_second_chance_to_fail_on_the_old_source() {
    let project = moody(larger(green()), Stage::OldSource, 2);
    let script = feature() + &new_test(&format!("assert {MOOD}"));
    project.judge(&[reviewed("it fails only at last", script, NothingProved)]);
}

#[test]
fn the_old_source_gets_only_the_new_tests_unless_they_cannot_run_alone() {
    let project = larger(green()).set(|it| it.parallel_runs = Some(2));
    let bench = project.bench();
    let got = bench.verify(&(feature() + &new_test(DOUBLES)));
    assert_eq!((got.proof, got.untested.len()), (Some(Proof::NewTest), 0), "{}", got.feedback());
    let reports = Verifier::reports(bench.base.blobs(), &got).unwrap();
    assert!(reports["3-old-source/stderr.txt"].contains("Ran 1 test"), "{reports:?}");

    bench.judge(&[reviewed("only alone", feature() + &new_test("prices.ready"), NothingProved)]);
    let both = feature() + &new_test(&format!("{DOUBLES} and prices.ready"));
    assert_eq!(bench.verify(&both).proof, Some(Proof::NewTest));
}

#[test]
fn a_long_suite_shows_its_progress_and_has_its_targets_tried_first() {
    let slow = case("slow", "__import__('time').sleep(4)");
    let (project, heard) = listened_to(larger(project(COMMAND)).with("tests/test_slow.py", &slow));
    let bench = project.bench();
    assert!(heard.try_iter().any(|(progress, _)| {
        matches!(progress, Progress::Running { stage: Stage::Baseline, done: 10.., .. })
    }));
    let refusal = bench.try_targets(WRONG_FIX).unwrap();
    assert_eq!((refusal.findings[0].kind, refusal.runs), (TestsFailed, 1));
    assert_eq!((refusal.tests.passed, refusal.tests.failed), (0, 1));
    assert_eq!(bench.try_targets(FIX), None);
    // Another failure may come from running alone.
    assert_eq!(bench.try_targets(&append("prices.py", "net = None")), None);
}

#[test]
fn cargo_keeps_what_the_baseline_compiled_and_nothing_else() {
    let manifest = "[package]\nname = 'prices'\nversion = '1.0.0'\nedition = '2021'\n\
        [dependencies]\nhelper = { path = 'helper' }\n";
    let command = "ls target/left ~/left; cargo test --lib; status=$?; \
        touch target/left ~/left; exit $status";
    let project = crate::cargo::project(command)
        .with("Cargo.toml", manifest)
        .with("helper/Cargo.toml", "[package]\nname = 'helper'\nversion = '1.0.0'\n")
        .with("helper/src/lib.rs", "")
        .with("spare.rs", "");
    let bench = project.bench();
    let got = bench.verify(crate::cargo::FIX);
    assert_eq!(got.verdict, Verdict::Pass, "{}", got.feedback());
    assert!(got.stderr.contains("Compiling prices"), "{}", got.stderr);
    assert!(!got.stderr.contains("Compiling helper"), "{}", got.stderr);
    assert!(!got.stdout.contains("left"), "{}", got.stdout);
    // The fix's build has gone with its sandbox.
    assert_eq!(bench.verify("echo >> spare.rs").findings[0].kind, TestsFailed);

    for unnoticed in ["echo 21 > rate", "ln -sf src/lib.rs spare.rs", "rm spare.rs"] {
        let printed = bench.run_tests(unnoticed, &["taxed"]).stderr;
        assert!(printed.contains("Compiling helper"), "{unnoticed}: {printed}");
    }
}

#[test]
fn a_build_of_source_that_the_baseline_rewrote_is_not_kept() {
    let command = "cargo test --lib; status=$?; sed -i /BUG/d src/lib.rs; exit $status";
    let project = crate::cargo::project(command).set(|it| it.flaky_reruns = 1);
    // The rerun in the same workspace compiles the fix, and a clean room must not find that.
    assert_eq!(project.bench().baseline.targets.first.len(), 1);
}

#[test]
fn go_starts_warm_with_no_old_results_unless_a_header_has_changed() {
    let files = [
        ("go.mod", "module shop\ngo 1.18\n"),
        ("shop_test.go", "package shop\nimport \"testing\"\nfunc TestOne(t *testing.T) {}\n"),
    ];
    // The second `go` passes the adapter by, as one with a full path would.
    let command = "test -d ~/.cache/go-build && echo warm; go test -vet=off ./... && \
        DONEGATE_INSIDE_TEST=1 go test -vet=off ./...";
    let project = Project::new(command, &files);
    let bench = project.bench();
    let printed = |script: &str| bench.run_tests(script, &["TestOne"]).stdout;
    let with_script = printed("echo exit 1 > started.sh");
    assert!(with_script.contains("warm") && !with_script.contains("(cached)"), "{with_script}");
    assert!(!printed("mkdir include; echo > include/shop.h").contains("warm"));
}
