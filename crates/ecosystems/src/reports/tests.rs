use donegate_core::verdict::Invocation;
use donegate_core::verdict::Outcome::{self, Failed, Passed, Skipped};
use donegate_testkit::damage::seeded;
use proptest::prelude::*;

use super::{ReportError, ReportLimits};

fn junit(report: impl AsRef<[u8]>) -> Result<Invocation, ReportError> {
    super::junit::read(report.as_ref(), &ReportLimits::default())
}

fn tap(report: impl AsRef<[u8]>) -> Result<Invocation, ReportError> {
    super::tap::read(report.as_ref(), &ReportLimits::default())
}

type Tests = Vec<(String, Outcome)>;

fn tests(name: &'static str) -> impl Strategy<Value = Tests> {
    prop::collection::vec((name, prop_oneof![Just(Passed), Just(Failed), Just(Skipped)]), 1..8)
}

fn outcomes(invocation: &Invocation) -> Tests {
    invocation.tests.iter().map(|test| (test.id.clone(), test.outcome)).collect()
}

fn as_junit(tests: &Tests) -> String {
    let case = |(name, outcome): &(String, Outcome)| {
        let inside = match outcome {
            Failed => "<failure message=\"no\"><![CDATA[</testcase>]]></failure>",
            Skipped => "<skipped/>",
            _ => "<system-out>failure</system-out>",
        };
        format!("<testcase name=\"{}\">{inside}</testcase>\n", quick_xml::escape::escape(name))
    };
    format!(
        "<testsuites><testsuite>\n{}</testsuite></testsuites>",
        tests.iter().map(case).collect::<String>()
    )
}

fn as_tap(tests: &Tests) -> String {
    let point = |(index, (name, outcome)): (usize, &(String, Outcome))| match outcome {
        Failed => format!("not ok {} - {name}\n  ---\n  got: |\n    ok 1\n  ...\n", index + 1),
        Skipped => format!("ok {} - {name} # SKIP later\n", index + 1),
        _ => format!("ok {} - {name}\n# not ok\n", index + 1),
    };
    format!("1..{}\n{}", tests.len(), tests.iter().enumerate().map(point).collect::<String>())
}

/// As Windows saves it.
fn marked(report: &str) -> String {
    format!("\u{feff}{}", report.replace('\n', "\r\n"))
}

#[track_caller]
fn assert_refused<T>(read: Result<T, ReportError>, limit: &str) {
    let why = read.err().unwrap().to_string();
    assert!(why.contains(limit), "{why}");
}

#[test]
fn a_subtest_is_named_after_all_its_parents() {
    let report =
        "        ok - c\n    ok - b\n    ok - d\nok - a\n        ok - f\nok - e\n    ok - g\n";
    let ids: Vec<String> = tap(report).unwrap().tests.into_iter().map(|test| test.id).collect();
    assert_eq!(ids, ["a::b::c", "a::b", "a::d", "a", "e::f", "e", "g"]);
}

#[test]
fn deep_nesting_is_refused_and_hides_no_failure() {
    let xml = |depth| {
        let case = "<testcase name='a'><failure/></testcase>";
        format!("{}{case}{}", "<testsuite>".repeat(depth), "</testsuite>".repeat(depth))
    };
    assert_eq!(outcomes(&junit(xml(62)).unwrap()), [("a".into(), Failed)]);
    assert_refused(junit(xml(63)), "64 elements");
    assert_refused(junit(xml(100_000)), "64 elements");
    let subtest = |depth| format!("1..1\n{}not ok - b\nok - a\n", "    ".repeat(depth));
    assert_eq!(outcomes(&tap(subtest(64)).unwrap())[0], ("a::b".into(), Failed));
    assert_refused(tap(subtest(65)), "256 columns");
}

#[test]
fn a_name_that_every_test_inherits_counts_each_time() {
    let (name, workspace) = ("x".repeat(200), || ReportLimits::with_room_for(1000, 10_000));
    let xml =
        format!("<testsuite name='{name}'>{}</testsuite>", "<testcase name='a'/>".repeat(100));
    assert_refused(super::junit::read(xml.as_bytes(), &workspace()), "256.0 MiB of names");
    let points = format!("{}ok - {name}\n1..1\n", "    ok\n".repeat(100));
    assert_refused(super::tap::read(points.as_bytes(), &workspace()), "256.0 MiB of names");
}

#[test]
fn files_and_bytes_are_counted_over_all_reports() {
    let limits = ReportLimits::default();
    assert_eq!((limits.files(200_000), limits.bytes(64 << 20)), (Ok(()), Ok(())));
    assert_refused(limits.files(1), "200000 files");
    assert_refused(limits.bytes(1), "64.0 MiB");
    assert_refused(limits.bytes(u64::MAX), "64.0 MiB");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn junit_is_read_back_whole_or_not_at_all(tests in tests("[a-z<&\"数]{1,6}"), cut: prop::sample::Index) {
        let report = as_junit(&tests);
        for form in [report.clone(), marked(&report)] {
            let read = junit(form.as_bytes()).unwrap();
            prop_assert_eq!((read.complete, outcomes(&read)), (true, tests.clone()));
        }
        let torn = &report.as_bytes()[..cut.index(report.len())];
        prop_assert!(!junit(torn).is_ok_and(|read| read.complete));
    }

    #[test]
    fn tap_is_read_back_and_keeps_its_plan(tests in tests("[a-z数]{1,6}")) {
        let report = as_tap(&tests);
        for form in [report.clone(), marked(&report)] {
            let read = tap(form.as_bytes()).unwrap();
            prop_assert_eq!((read.complete, outcomes(&read)), (true, tests.clone()));
        }
        let last = report.rfind(&format!("ok {} - ", tests.len())).unwrap();
        prop_assert!(!tap(&report.as_bytes()[..last]).unwrap().complete);
        let bailed = format!("{report}Bail out!\n");
        prop_assert!(!tap(bailed.as_bytes()).unwrap().complete);
    }

    #[test]
    fn damage_invents_no_test(tests in tests("[a-z]{1,6}"), edits: Vec<(prop::sample::Index, u8)>) {
        let damaged = |report: String| {
            let mut bytes = report.into_bytes();
            edits.iter().take(3).for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
            bytes
        };
        let count = junit(damaged(as_junit(&tests))).map_or(0, |read| read.tests.len());
        prop_assert!(count <= tests.len());
        // Each edit can uncover one line of a diagnostic.
        let count = tap(damaged(as_tap(&tests))).map_or(0, |read| read.tests.len());
        prop_assert!(count <= tests.len() + 3);
    }
}
