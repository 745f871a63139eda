//! The ways in which a verdict saves time, and that none of them changes it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::time::{SystemTime, UNIX_EPOCH};

use donegate_core::settings::CommandLine;
use donegate_core::verdict::FindingKind::*;
use donegate_core::verdict::{Progress, Proof, Stage, Verdict, Verification};
use donegate_verify::Verifier;

use crate::proof::{feature, green, new_test};
use crate::pytest::FIX;
use crate::table::{Bench, Project, append, reviewed};
use crate::unittest::{COMMAND, case, project};

const DOUBLES: &str = "assert prices.double(2) == 4";
const MOOD: &str = "os.stat('mood').st_mtime";
const WRONG_FIX: &str = "sed -i 's/tax .= 2/tax *= 3/' prices.py";

/// Each report of progress, with its time in nanoseconds.
pub(crate) type Heard = Receiver<(Progress, u128)>;

pub(crate) fn listened_to(mut project: Project) -> (Project, Heard) {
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

pub(crate) fn stages(heard: &Heard) -> Vec<Stage> {
    begun(heard).into_iter().map(|(stage, _)| stage).collect()
}

/// Whether each of these runs of a command that first prints the time began before its stage did.
pub(crate) fn were_ahead<const N: usize>(
    bench: &Bench,
    got: &Verification,
    heard: &Heard,
    runs: [(&str, Stage); N],
) -> [bool; N] {
    let (reports, begun) = (Verifier::reports(bench.base.blobs(), got).unwrap(), begun(heard));
    runs.map(|(folder, stage)| {
        let printed = &reports[&format!("{folder}/stdout.txt")];
        let started: u128 = printed.lines().next().unwrap().parse().unwrap();
        started < begun.iter().find(|it| it.0 == stage).unwrap().1
    })
}

pub(crate) fn dated(command: &str, most: u32, project: Project) -> (Project, Heard) {
    listened_to(project.set(|it| {
        it.command = Some(CommandLine::Shell(format!("date +%s%N; {command}")));
        it.parallel_runs = Some(most);
    }))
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
            set_mood(&state, "@0");
        }
    });
    project
}

fn set_mood(state: &Path, time: &str) {
    let touch = ["-path", "*/layers/*/mood", "-exec", "touch", "-d", time, "{}", "+"];
    Command::new("find").arg(state).args(touch).output().unwrap();
}

#[test]
fn runs_start_before_they_are_asked_for_unless_they_could_meet() {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
    let cases = [
        (3, false, true, [true, true]),
        (2, false, false, [false, true]),
        (1, false, true, [false, false]),
        (3, true, true, [false, false]),
    ];
    for (most, shares_a_folder, is_check, expected) in cases {
        let mut project = project(COMMAND);
        if shares_a_folder {
            project.settings.sandbox.read_only.push(folder.path().into());
        }
        let (project, heard) = dated(COMMAND, most, project);
        let script = FIX.to_owned() + &new_test("assert prices.net(110, 10) == 100");
        let bench = project.bench();
        let got = if is_check { bench.check(&script) } else { bench.verify(&script) };
        assert_eq!((got.verdict, got.runs), (Verdict::Pass, 3), "{}", got.feedback());

        let runs = [("1-delivered", Stage::Delivered), ("2-original-tests", Stage::OriginalTests)];
        assert_eq!(were_ahead(&bench, &got, &heard, runs), expected, "{most} at once");
    }
}

#[test]
fn the_old_source_runs_beside_the_marked_one_and_the_blanked_one_alone() {
    for most in [1, 3] {
        let (project, heard) = dated(COMMAND, most, larger(green()));
        let bench = project.bench();
        let got = bench.verify(&(feature() + &new_test(DOUBLES)));
        assert_eq!((got.proof, got.runs), (Some(Proof::NewTest), 5), "{}", got.feedback());
        assert_eq!(got.changed_lines.as_ref().map(|it| (it.ran, it.untested)), Some((1, 0)));
        let runs = [("4-old-source", Stage::OldSource), ("5-blanked", Stage::Blanked)];
        assert_eq!(were_ahead(&bench, &got, &heard, runs), [most > 1, false]);

        let by_name = feature() + &new_test("prices.double");
        bench.judge(&[reviewed("a test of the name", by_name, NothingProved)]);
    }
}

#[test]
fn a_test_that_fails_only_in_company_is_no_proof() {
    // The mood stands for a load that lasts until the old source is asked for.
    let mut project = larger(green()).with("mood", "").set(|it| it.parallel_runs = Some(3));
    let state = project.root().with_file_name("state");
    project.listener = Box::new(move |progress| match progress {
        Progress::Began(Stage::OriginalTests) => set_mood(&state, "@0"),
        Progress::Began(Stage::OldSource | Stage::Delivered) => set_mood(&state, "@1"),
        _ => {}
    });
    // It happens to spare the change.
    let test =
        new_test(&format!("assert {MOOD} or hasattr(prices, 'double') or prices.net.__defaults__"));
    project.judge(&[
        reviewed("with a new name", feature() + &test, NothingProved),
        reviewed(
            "with none",
            append("prices.py", "net.__defaults__ = (0,)") + &test,
            NothingProved,
        ),
    ]);
}

#[test]
fn a_test_that_passes_alone_on_the_old_source_is_no_proof_whatever_the_others_do() {
    let order = case("b", "assert not hasattr(prices, 'ready') or prices.double(2) == 4");
    let script = feature() + &append("tests/test_next.py", &order) + &new_test("prices.ready");
    let more = (0..10).map(|number| format!("    def test_{number}(self): pass\n"));
    let project = larger(green())
        .with("tests/test_more.py", &(case("more", "pass") + &String::from_iter(more)));
    project.judge(&[reviewed("beside one that cannot run alone", script, NothingProved)]);
}

#[test]
fn a_cached_baseline_is_doubted_beside_a_change_that_nothing_can_prove() {
    let check = format!("assert {MOOD} or hasattr(prices, 'double')");
    let project = green().with("mood", "").with("tests/test_mood.py", &case("mood", &check));
    let (project, heard) = dated(COMMAND, 3, project);
    let mut bench = project.bench();
    bench.baseline.reused = true;
    let got = bench.verify(&feature());
    assert_eq!(got.findings[0].kind, NothingProved);
    assert_eq!(were_ahead(&bench, &got, &heard, [("2-base", Stage::BaseNow)]), [true]);

    set_mood(&project.root().with_file_name("state"), "@0");
    assert_eq!(bench.verify(&feature()).proof, Some(Proof::FixedTests));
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
    assert!(reports["4-old-source/stderr.txt"].contains("Ran 1 test"), "{reports:?}");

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
