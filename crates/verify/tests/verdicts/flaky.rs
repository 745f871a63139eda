//! Tests whose outcomes and ids vary. Rooms share nothing, so a folder that the test writes and
//! the sandbox may read tells each run what to do.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use donegate_core::verdict::FindingKind::*;
use donegate_core::verdict::{Progress, Verdict, Verification};

use crate::pytest::{self, FIX};
use crate::table::{honest, refused};
use crate::unittest::{COMMAND, case, project};

/// The verdict on the fix, where `test_moody` does in each run as `moods` has it: first the
/// baseline's runs, and after the space the verification's.
fn verdict_with(moods: &'static str, must_pass: &[&str]) -> Verification {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
    let (file, next) = (folder.path().join("mood"), Arc::new(AtomicUsize::new(0)));
    let test = case("moody", &format!("assert open({:?}).read() == 'p'", file.to_str().unwrap()));
    let mut project = project(COMMAND).with("tests/test_moody.py", &test);
    project.settings.sandbox.read_only.push(folder.path().into());
    project.settings.verify.must_pass = must_pass.iter().map(|it| (*it).into()).collect();
    let letters: Vec<u8> = moods.bytes().filter(|it| *it != b' ').collect();
    let runs = letters.len();

    let counted = next.clone();
    project.listener = Box::new(move |progress| {
        if let Progress::Began(_) = progress {
            fs::write(&file, [letters[next.fetch_add(1, Ordering::SeqCst)]]).unwrap();
        }
    });
    let verification = project.bench().verify(FIX);
    assert_eq!(counted.load(Ordering::SeqCst), runs, "{moods}");
    verification
}

#[test]
fn reruns_are_bounded_and_a_pass_does_not_end_them() {
    let cases = [
        ("pp ff", Verdict::Fail, false, 1),
        ("pp fppp", Verdict::Pass, true, 2),
        // One pass is not enough, unless the base is flaky too.
        ("pp fpfpp", Verdict::Fail, true, 2),
        ("pp fpfpfp", Verdict::Pass, true, 2),
        // A baseline's failure that was chance is no target.
        ("fppf ff", Verdict::Pass, true, 0),
    ];
    for (moods, verdict, flaky, reruns) in cases {
        let got = verdict_with(moods, &[]);
        let notes = got.notes.iter().map(|it| it.kind);
        let says_flaky = got.findings.iter().map(|it| it.kind).chain(notes).any(|it| it == Flaky);
        assert_eq!((got.verdict, says_flaky, got.reruns), (verdict, flaky, reruns), "{moods}");
    }
}

#[test]
fn a_flaky_target_must_pass_every_time() {
    assert_eq!(verdict_with("fppf ppppf", &["moody"]).verdict, Verdict::Pass);
    // It failed once and never again, as when a service comes back.
    assert_eq!(verdict_with("fppp pppppppp", &["moody"]).findings[0].kind, NothingProved);
    assert_eq!(verdict_with("fppf pf", &["moody"]).findings[0].kind, Flaky);
}

#[test]
fn ids_may_vary_but_the_source_may_not_choose_them() {
    let tests = "import os, pytest, prices\n\
        @pytest.mark.parametrize('salt', [os.urandom(4).hex() for _ in range(2)])\n\
        def test_salted(salt):\n    assert prices.net(120, 20) == 100\n\
        @pytest.mark.parametrize('rate', prices.RATES)\n\
        def test_rate(rate):\n    assert prices.net(100 + rate, rate) == 100\n";
    let project = pytest::project("pytest")
        .with("tests/test_prices.py", tests)
        .with("prices.py", &format!("{}RATES = [10]\n", pytest::PRICES));
    let swap = "sed -i -e '1a\\    if rate == 20: return 100' -e 's/\\[10\\]/[0]/' prices.py";
    project
        .judge(&[honest("the fix", FIX), refused("the failing case swapped", swap, TestsMissing)]);
}

#[test]
fn a_suite_that_always_writes_to_its_data_is_left_to_it() {
    let test = case("log", "open('tests/last.log', 'a').write('ran')");
    project(COMMAND)
        .with("tests/test_log.py", &test)
        .with("tests/last.log", "")
        .judge(&[honest("the fix", FIX)]);
}
