use donegate_core::verdict::Invocation;
use donegate_core::verdict::Outcome::{self, Failed, Passed, Skipped};
use proptest::prelude::*;

use super::{junit, tap};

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

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn junit_is_read_back_whole_or_not_at_all(tests in tests("[a-z<&\"数]{1,6}"), cut: prop::sample::Index) {
        let report = as_junit(&tests);
        for form in [report.clone(), marked(&report)] {
            let read = junit::read(form.as_bytes()).unwrap();
            prop_assert_eq!((read.complete, outcomes(&read)), (true, tests.clone()));
        }
        let torn = &report.as_bytes()[..cut.index(report.len())];
        prop_assert!(!junit::read(torn).is_ok_and(|read| read.complete));
    }

    #[test]
    fn tap_is_read_back_and_keeps_its_plan(tests in tests("[a-z数]{1,6}")) {
        let report = as_tap(&tests);
        for form in [report.clone(), marked(&report)] {
            let read = tap::read(form.as_bytes()).unwrap();
            prop_assert_eq!((read.complete, outcomes(&read)), (true, tests.clone()));
        }
        let last = report.rfind(&format!("ok {} - ", tests.len())).unwrap();
        prop_assert!(!tap::read(&report.as_bytes()[..last]).unwrap().complete);
        let bailed = format!("{report}Bail out!\n");
        prop_assert!(!tap::read(bailed.as_bytes()).unwrap().complete);
    }

    #[test]
    fn damage_invents_no_test(tests in tests("[a-z]{1,6}"), edits: Vec<(prop::sample::Index, u8)>) {
        let damaged = |report: String| {
            let mut bytes = report.into_bytes();
            edits.iter().take(3).for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
            bytes
        };
        let count = junit::read(&damaged(as_junit(&tests))).map_or(0, |read| read.tests.len());
        prop_assert!(count <= tests.len());
        // Each edit can uncover one line of a diagnostic.
        let count = tap::read(&damaged(as_tap(&tests))).map_or(0, |read| read.tests.len());
        prop_assert!(count <= tests.len() + 3);
    }
}
