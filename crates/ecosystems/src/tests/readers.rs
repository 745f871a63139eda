use std::collections::BTreeMap;
use std::path::Path;

use bstr::ByteSlice;
use donegate_core::text::readable;
use donegate_core::verdict::{Invocation, Outcome};
use donegate_testkit::damage::{damage, seeded};
use proptest::prelude::*;

use crate::reports::{ReportError, ReportLimits, junit, tap};
use crate::{Reports, runners};

/// A whole run in which one test passes and one fails.
#[derive(Clone, Debug)]
struct Sample {
    reader: &'static str,
    /// The first holds the results.
    files: &'static [(&'static str, &'static str)],
    /// What the results must say once for each pass.
    pass: &'static str,
}

const JUNIT: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites><testsuite name="shop" tests="2"><!-- é -->
<testcase classname="cart" name="a&amp;b" file="t.py" line="3"/>
<testcase name="b"><failure message="81 &lt; 90">at &#0;<![CDATA[<b>]]></failure></testcase>
</testsuite></testsuites>
"#;
const TAP: &str = "TAP version 14\n# Subtest: cart\n    not ok 1 - b \\# é\n      ---\n      \
    got: 81\n      ...\n    1..1\nok 1 - cart\n1..1\n";
const PYTHON: &str = r#"{"event": "start", "runner": "pytest"}
{"event": "support", "file": "conftest.py"}
{"event": "began", "id": "t.py::é", "file": "t.py"}
{"event": "test", "id": "t.py::é", "file": "t.py", "outcome": "passed", "message": ""}
{"event": "test", "id": "t.py::b", "outcome": "failed", "message": "81", "location": "t.py:3"}
{"event": "control", "name": "assert", "held": true}
{"event": "end", "complete": true}
"#;
const JOURNAL: &str = r#"{"type":"start"}
{"type":"file","file":"/repo/a.js"}
{"type":"test","file":"/repo/a.js","names":["cart","é"],"outcome":"passed","message":""}
{"type":"test","file":"/repo/a.js","names":["b"],"outcome":"failed","message":"81\n at /repo/a.js:7:2"}
{"type":"controls","file":"/repo/a.js","broken":[]}
{"type":"file_end","file":"/repo/a.js"}
{"type":"end"}
"#;
const GO: &str = r#"{"Action":"run","Package":"shop","Test":"TestA"}
{"Action":"pass","Package":"shop","Test":"TestA","Elapsed":0.01}
{"Action":"run","Package":"shop","Test":"TestB"}
{"Action":"output","Package":"shop","Test":"TestB","Output":"    a_test.go:7: é\n"}
{"Action":"fail","Package":"shop","Test":"TestB"}
{"Action":"output","Package":"shop","Output":"FAIL\n"}
{"Action":"fail","Package":"shop"}
"#;
const BINARY: &str = "kind binary\nfolder /repo\nsources src/lib.rs\nharness libtest\nstatus 101\n";
const PRINTED: &str = "running 2 tests\ntest src/lib.rs - a (line 1) ... ok\n\
    test src/lib.rs - é (line 9) ... FAILED\n\nfailures:\n\n---- src/lib.rs - é (line 9) stdout ----\n\
    thread 'main' panicked at src/lib.rs:4:9:\n\ntest result: FAILED. 1 passed; 1 failed\n";

const SAMPLES: &[Sample] = &[
    Sample { reader: "junit", files: &[("", JUNIT)], pass: "testcase" },
    Sample { reader: "tap", files: &[("", TAP)], pass: "ok" },
    Sample { reader: "python", files: &[("1.jsonl", PYTHON)], pass: "passed" },
    Sample { reader: "jest", files: &[("1.jsonl", JOURNAL)], pass: "passed" },
    Sample { reader: "node", files: &[("1.jsonl", JOURNAL)], pass: "passed" },
    Sample {
        reader: "go",
        files: &[("1.events", GO), ("1.folder", "/repo\n"), ("1.status", "1\n")],
        pass: "pass",
    },
    Sample {
        reader: "cargo",
        files: &[
            ("1-1.log", "ok a\nfailed tests::b\n"),
            ("1-1.list", "test a\ntest tests::b\n"),
            ("1-1.about", BINARY),
            ("1.status", "101\n"),
        ],
        pass: "ok",
    },
    Sample {
        reader: "cargo",
        files: &[("1-1.output", PRINTED), ("1-1.about", BINARY)],
        pass: "ok",
    },
    Sample {
        reader: "cargo",
        files: &[("1-1.output", PRINTED), ("1-1.about", "kind doc\nfolder /repo\nstatus 101\n")],
        pass: "ok",
    },
];

type Contents = BTreeMap<String, Vec<u8>>;

impl Sample {
    fn contents(&self) -> Contents {
        self.files.iter().map(|&(name, text)| (name.into(), text.into())).collect()
    }

    fn read(
        &self,
        files: &Contents,
        limits: &ReportLimits,
    ) -> Result<Vec<Invocation>, ReportError> {
        let tree = super::tree_of(&[
            ("go.mod", "module shop\n"),
            ("a_test.go", "func TestA(t *T) {}\nfunc TestB(t *T) {}"),
            ("src/lib.rs", "mod tests {}"),
        ]);
        match runners().find(|runner| runner.name() == self.reader) {
            Some(it) => it.read(&Reports { files, root: Path::new("/repo"), tree: &tree, limits }),
            None if self.reader == "junit" => Ok(vec![junit::read(&files[""], limits)?]),
            None => Ok(vec![tap::read(&files[""], limits)?]),
        }
    }
}

fn count(found: &[Invocation], outcome: Outcome) -> usize {
    found.iter().flat_map(|it| &it.tests).filter(|test| test.outcome == outcome).count()
}

#[test]
fn every_reader_takes_the_last_test_that_fits_and_refuses_the_next() {
    for sample in SAMPLES {
        let read = |tests, text| {
            sample.read(&sample.contents(), &ReportLimits::with_room_for(tests, text))
        };
        let found = read(2, 1000).unwrap();
        let counts = (count(&found, Outcome::Passed), count(&found, Outcome::Failed));
        assert_eq!((counts, found[0].complete), ((1, 1), true), "{sample:?}");
        assert!(read(1, 1000).unwrap_err().0.contains("limit of 500000 tests"), "{sample:?}");
        assert!(read(2, 1).unwrap_err().0.contains("of names and messages"), "{sample:?}");
    }
}

#[test]
fn build_output_counts_for_each_go_package_that_it_explains() {
    let go = SAMPLES.iter().find(|sample| sample.reader == "go").unwrap();
    let events: String = (0..100).map(|n| format!("FAIL\tshop/{n} [build failed]\n")).collect();
    let mut files = go.contents();
    files.extend([("1.events".into(), events.into()), ("1.errors".into(), vec![b'x'; 1000])]);
    let why = go.read(&files, &ReportLimits::with_room_for(1000, 10_000)).unwrap_err();
    assert!(why.0.contains("of names and messages"), "{why}");
}

#[test]
fn json_of_any_depth_is_refused_or_changes_nothing() {
    let deep = format!("{{\"x\":{}{},", "[".repeat(100_000), "]".repeat(100_000));
    for sample in SAMPLES.iter().filter(|sample| sample.files[0].1.starts_with('{')) {
        let (mut files, (name, text)) = (sample.contents(), sample.files[0]);
        let plain = sample.read(&files, &ReportLimits::default());
        files.insert(name.into(), text.replacen('{', &deep, 1).into());
        let nested = sample.read(&files, &ReportLimits::default());
        assert!(nested.is_err() || nested == plain, "{sample:?}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_damage_makes_a_pass_that_the_report_does_not_state(
        damage in damage(),
        which: prop::sample::Index,
    ) {
        for sample in SAMPLES {
            let (mut files, &(name, text)) = (sample.contents(), which.get(sample.files));
            files.insert(name.into(), damage.of(text));
            let Ok(found) = sample.read(&files, &ReportLimits::default()) else { continue };
            let results = &files[sample.files[0].0];
            let stated = |text: &[u8]| text.to_ascii_lowercase().find_iter(sample.pass).count();
            let stated = stated(results).max(stated(readable(results).as_bytes()));
            prop_assert!(count(&found, Outcome::Passed) <= stated, "{sample:?}: {found:?}");
        }
    }
}
