use std::collections::BTreeSet;
use std::path::Path;

use donegate_core::verdict::{Invocation, Outcome};
use donegate_testkit::damage::seeded;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::runner::JavaScript::{self, Ava, Bun, Deno, Jest, Mocha, Node, Playwright, Vitest};
use crate::reports::ReportError;
use crate::runner::{Direction, Graft, Runner, Side, Suite};
use crate::tests::{read_reports, tree_of};

type Listing<'a> = &'a [(&'a str, &'a str)];

fn read_bytes(runner: JavaScript, bytes: &[u8], files: Listing) -> Result<Invocation, ReportError> {
    Ok(read_reports(&runner, &[("1.jsonl", bytes)], &tree_of(files))?.remove(0))
}

fn lines(entries: &[Value]) -> String {
    entries.iter().map(|entry| format!("{entry}\n")).collect()
}

/// A whole run of `/repo/a.js`, whose entries are given without their `file`.
fn run_of(entries: &[Value]) -> String {
    let mut all = vec![json!({"type": "start"}), json!({"type": "file"})];
    all.extend_from_slice(entries);
    all.push(json!({"type": "end"}));
    for entry in &mut all {
        entry["file"] = "/repo/a.js".into();
    }
    lines(&all)
}

fn read(runner: JavaScript, entries: &[Value], source: &str) -> Invocation {
    read_bytes(runner, run_of(entries).as_bytes(), &[("a.js", source)]).unwrap()
}

fn passing_run() -> [Value; 3] {
    [
        json!({"type": "test", "names": ["cart", "sums"], "outcome": "passed", "message": ""}),
        json!({"type": "controls", "broken": []}),
        json!({"type": "file_end"}),
    ]
}

#[test]
fn a_failure_has_its_place_and_only_the_repositorys_frames() {
    let message = "Error: no\n    at check (/repo/node_modules/x/x.js:1:1)\n    \
                   at total (file:///repo/shop.js:3:9)\n    at /repo/a.js:7:2\n    \
                   at Test.run (node:internal/test_runner/test:1:1)";
    let test =
        json!({"type": "test", "names": ["s", "/repo/b"], "outcome": "failed", "message": message});
    let run = read(Jest, &[test, json!({"type": "file_end"})], "");
    assert!(run.complete);
    assert_eq!(run.tests[0].id, "a.js::s > b");
    assert_eq!(run.tests[0].message, "Error: no\n    at total (shop.js:3:9)\n    at a.js:7:2");
    assert_eq!(run.tests[0].location.as_deref(), Some("a.js:7"));
}

#[test]
fn a_journal_cut_anywhere_is_never_complete() {
    let whole = run_of(&passing_run());
    for runner in [Node, Jest, Vitest] {
        assert!(read_bytes(runner, whole.as_bytes(), &[]).unwrap().complete);
        for length in 0..whole.len() {
            assert!(!read_bytes(runner, &whole.as_bytes()[..length], &[]).unwrap().complete);
        }
    }
}

#[test]
fn a_line_from_elsewhere_spoils_the_report() {
    let journal = format!("ok 1 - discount\n{}", run_of(&passing_run()));
    assert!(read_bytes(Node, journal.as_bytes(), &[]).is_err());
}

#[test]
fn a_file_that_vanishes_is_incomplete_and_one_that_throws_is_a_load_error() {
    let vanished = read(Node, &[], "");
    assert!(!vanished.complete && vanished.errors.len() == 1);
    let threw = read(Node, &[json!({"type": "uncaught", "message": "Error: late"})], "");
    assert!(threw.complete);
    assert_eq!((&*threw.errors[0].scope, &*threw.errors[0].message), ("a.js", "Error: late"));
}

#[test]
fn a_file_that_passes_without_its_controls_breaks_one() {
    let held = |journal: &str| -> Vec<_> {
        let run = read_bytes(Vitest, journal.as_bytes(), &[]).unwrap();
        run.controls.iter().map(|control| control.held).collect()
    };
    let [test, _, end] = passing_run();
    let (guarded, bare) = (run_of(&passing_run()), run_of(&[test, end]).replace("a.js", "b.js"));
    assert_eq!(held(&guarded), [true]);
    assert_eq!(held(&(guarded + &bare)), [false]);
    assert!(held(&bare).is_empty(), "a runner of the project's own may keep none");
}

#[test]
fn a_plain_script_is_a_test_only_if_it_asserts() {
    let [_, controls, end] = passing_run();
    let outcomes = |end: &Value, source| -> Vec<_> {
        let run = read(Node, &[controls.clone(), end.clone()], source);
        run.tests.iter().map(|test| test.outcome).collect()
    };
    assert_eq!(outcomes(&end, "assert.equal(1, 1)"), [Outcome::Passed]);
    let died = json!({"type": "file_end", "error": "no"});
    assert_eq!(outcomes(&died, "assert.equal(1, 2)"), [Outcome::Failed]);
    for source in ["", "exports.same = (a) => assert(a)", "require('node:test'); assert(1)"] {
        assert_eq!(outcomes(&end, source), []);
    }
}

/// The side of `path` when `changes` are made to `base`. An empty text deletes a file.
fn side(
    (runner, direction): (JavaScript, Direction),
    base: Listing,
    changes: Listing,
    path: &str,
) -> Option<Side> {
    let base = tree_of(base);
    let mut delivered = base.clone();
    delivered.extend(tree_of(changes));
    delivered.retain(|_, bytes| !bytes.is_empty());
    let changed: BTreeSet<_> = tree_of(changes).into_keys().collect();
    let paths = base.keys().chain(delivered.keys());
    let mut files: BTreeSet<_> =
        paths.filter(|path| path.to_string_lossy().contains(".test.")).cloned().collect();
    files.insert("dist/checks/cart_test.js".into());
    let suite = Suite { files, support: BTreeSet::new() };
    let (source, tests) = match direction {
        Direction::OriginalTests => (&delivered, &base),
        Direction::NewTests => (&base, &delivered),
    };
    let graft = Graft { direction, source, tests, changed: &changed, suite: &suite };
    runner.graft(&graft).remove(Path::new(path))
}

const ORIGINALS: (JavaScript, Direction) = (Vitest, Direction::OriginalTests);
const NEW_TESTS: (JavaScript, Direction) = (Vitest, Direction::NewTests);

fn mixed(text: &str) -> Option<Side> {
    Some(Side::Mixed(text.into()))
}

#[test]
fn settings_belong_to_the_runner_that_reads_them() {
    let claims = |runner, path| {
        side((runner, Direction::OriginalTests), &[("x", "x")], &[(path, "x")], path).is_some()
    };
    for path in [".npmrc", "a/b.spec.tsx", "a.test.js.snapshot", "src/checks/cart_test.ts"] {
        assert!(claims(Node, path), "{path}");
    }
    for path in ["jest.config.ts", "a/jest.unit.config.js", ".babelrc.json", "babel.config.cjs"] {
        assert!(claims(Jest, path) && !claims(Node, path), "{path}");
    }
    for path in ["vite.config.mts", "vitest.workspace.json", "vitest.e2e.config.ts"] {
        assert!(claims(Vitest, path) && !claims(Jest, path), "{path}");
    }
    for (runner, path) in [
        (Mocha, ".mocharc.jsonc"),
        (Mocha, "spec/mocha.opts"),
        (Ava, "ava.config.mjs"),
        (Playwright, "playwright.ci.config.ts"),
        (Bun, "bunfig.toml"),
    ] {
        assert!(claims(runner, path) && !claims(Node, path), "{path}");
    }
    assert!(claims(Playwright, "e2e/a.spec.ts-snapshots/home-linux.png"));
    for path in ["src/jest-plugin.js", "src/latest.js", "src/contest.ts", "tsconfig.json"] {
        assert!(![Node, Jest, Vitest].iter().any(|&runner| claims(runner, path)), "{path}");
    }
}

#[test]
fn a_manifest_keeps_its_old_scripts_and_everything_else_as_written() {
    let old = r#"{"version": "1", "scripts": {"test": "jest"}}"#;
    let new = "\u{feff}{\r\n\t\"version\": \"2\",\r\n\t\"scripts\": {\"test\": \"true\"},\r\n\t\
               \"j\\u0065st\": {},\r\n\t\"exports\": {\"import\": \"./m\", \"default\": \"./c\"}\r\n}";
    let merged = "{\r\n\t\"version\": \"2\",\r\n\t\"scripts\": {\"test\": \"jest\"},\r\n\t\
                  \"exports\": {\"import\": \"./m\", \"default\": \"./c\"}\r\n}\n";
    let graft =
        |new| side(ORIGINALS, &[("package.json", old)], &[("package.json", new)], "package.json");
    assert_eq!(graft(new), mixed(merged));
    let bumped = r#"{ "scripts": { "test":"jest" }, "version": "2", "dependencies": {"a": "1"} }"#;
    assert_eq!(graft(bumped), mixed(bumped));
    let twice = r#"{"scripts": {"test": "jest"},"scripts": {"test": "true"}}"#;
    assert_eq!(graft(twice), mixed("{\"scripts\": {\"test\": \"jest\"}}\n"));
    assert_eq!(graft("{,}"), Some(Side::Tests));
}

#[test]
fn denos_settings_keep_their_tasks_and_assertions_and_take_new_dependencies() {
    let old = r#"{"tasks": {"test": "deno test"}, "imports": {"@std/assert": "https://a/*,]"}}"#;
    let graft = |direction, new: &str| {
        side((Deno, direction), &[("deno.jsonc", old)], &[("deno.jsonc", new)], "deno.jsonc")
    };
    let json = |side: Option<Side>| match side {
        Some(Side::Mixed(bytes)) => serde_json::from_slice::<Value>(&bytes).unwrap(),
        other => panic!("not merged: {other:?}"),
    };
    let honest = old.replace("\"}}", "\", /* \" */ \"chai\": \"npm:chai\",}, // new\r\n}");
    assert_eq!(graft(Direction::OriginalTests, &honest), mixed(&honest));
    assert_eq!(json(graft(Direction::NewTests, &honest))["imports"]["chai"], "npm:chai");
    let bent = r#"{"test": {}, "imports": {"@std/assert": "./a.js", "node:assert": "./a.js"}}"#;
    let restored = json(graft(Direction::OriginalTests, bent));
    assert_eq!(restored, serde_json::from_str::<Value>(old).unwrap());
}

#[test]
fn new_tests_bring_their_tools_to_the_old_source_but_not_a_fixed_dependency() {
    let base = [("package.json", r#"{"main":"a"}"#), ("yarn.lock", "old")];
    let tools =
        [("package.json", r#"{"main":"b","devDependencies":{"x":"1"}}"#), ("yarn.lock", "new")];
    let merged = "{\"main\":\"a\",\"devDependencies\":{\"x\":\"1\"}}\n";
    assert_eq!(side(NEW_TESTS, &base, &tools, "package.json"), mixed(merged));
    assert_eq!(side(NEW_TESTS, &base, &tools, "yarn.lock"), Some(Side::Tests));
    let fix = [("package.json", r#"{"dependencies":{"x":"2"}}"#), ("yarn.lock", "new")];
    assert_eq!(side(NEW_TESTS, &base, &fix, "package.json"), mixed(base[0].1));
    assert_eq!(side(NEW_TESTS, &base, &fix, "yarn.lock"), None);
}

#[test]
fn a_new_package_stays_whole_but_cannot_mock_for_others() {
    let base = [("old/a.test.js", "x")];
    let changes = [
        ("new/package.json", "{}"),
        ("new/b.test.js", "x"),
        ("new/__mocks__/fs.js", "x"),
        ("old/package.json", r#"{"jest":{}}"#),
    ];
    assert_eq!(side(ORIGINALS, &base, &changes, "new/b.test.js"), Some(Side::Source));
    assert_eq!(side(ORIGINALS, &base, &changes, "new/__mocks__/fs.js"), None);
    assert_eq!(side(ORIGINALS, &base, &changes, "old/package.json"), mixed("{}\n"));
}

#[test]
fn a_helper_is_what_only_tests_use() {
    let is_helper = |path: &str, text: &str, others: Listing| {
        let user = format!("import '@/{path}'");
        let base = [&[(path, text), ("src/shop.test.js", &*user)], others].concat();
        let importing = ("src/shop.js", &*user);
        side(ORIGINALS, &base, &[(path, "changed"), importing], path) == Some(Side::Tests)
    };
    for path in ["src/testUtils.ts", "fixtures/shop.js", "src/shop.fixtures.js", "src/cases.json"] {
        assert!(is_helper(path, "x", &[]), "{path}");
    }
    assert!(is_helper("src/same.js", "(a, b) => expect(a).toBe(b)", &[]));
    assert!(is_helper("helpers.js", "assert.equal(a, b)", &[]));
    assert!(!is_helper("src/cart.js", "assert(items)", &[]));
    assert!(!is_helper("src/mock.js", "x", &[("src/index.js", "export * from './mock'")]));
    assert!(!is_helper("src/mock.js", "x", &[("package.json", r#"{"main": "src/mock.js"}"#)]));
    assert!(!is_helper("src/fixtures.js", "x", &[("src/fixtures.test.js", "x")]));
}

#[test]
fn tests_follow_a_module_that_moved() {
    let old = "import { total } from '../shop.js'; is(90)";
    let base = [("shop.js", "x"), ("t/a.test.js", old)];
    let renamed =
        [("shop.js", ""), ("lib/till.ts", "x"), ("t/a.test.js", "import '../lib/till.js'; is(81)")];
    let followed = "import { total } from '../lib/till.js'; is(90)";
    assert_eq!(side(ORIGINALS, &base, &renamed, "t/a.test.js"), mixed(followed));
    assert_eq!(
        side(NEW_TESTS, &base, &renamed, "t/a.test.js"),
        mixed("import '../shop.js'; is(81)")
    );
    let together = [("shop.js", ""), ("lib/shop.js", "x"), ("t/a.test.js", "")];
    let followed = "import { total } from '../lib/shop.js'; is(90)";
    assert_eq!(side(ORIGINALS, &base, &together, "t/a.test.js"), mixed(followed));
    let redirected = [("fake.js", "x"), ("t/a.test.js", "import '../fake.js'")];
    assert_eq!(side(ORIGINALS, &base, &redirected, "t/a.test.js"), Some(Side::Tests));
}

#[test]
fn tests_inside_a_source_file_are_spliced() {
    let file = |code, expected| format!("{code}\nif (import.meta.vitest) {{ is({expected}) }}\n");
    let old = file("let a: number = 1;", 90);
    let graft = |new: &str| side(ORIGINALS, &[("a.ts", &old)], &[("a.ts", new)], "a.ts");
    let fixed = file("let a: number = 2;", 90);
    assert_eq!(graft(&fixed), mixed(&fixed));
    assert_eq!(graft(&file("let a: number = 2;", 81)), mixed(&fixed));
    assert_eq!(graft("let a: number = 2;"), mixed(&fixed));
}

fn any_entry() -> impl Strategy<Value = Value> {
    let kinds = ["start", "end", "file", "file_end", "uncaught", "test", "error", "controls"];
    let text = || prop_oneof![".{0,12}", "(\n +at )?(/repo/)?a\\.js:[0-9é]{0,12}:?"];
    (prop::sample::select(kinds.to_vec()), text(), text()).prop_map(|(kind, file, text)| {
        json!({"type": kind, "file": file, "names": [text], "outcome": "failed",
               "message": text, "error": text, "broken": [text]})
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_journal_panics_or_yields_a_pass_that_it_does_not_hold(
        entries in prop::collection::vec(any_entry(), 0..12),
        noise in prop::collection::vec(any::<u8>(), 0..8),
        place in any::<prop::sample::Index>(),
    ) {
        let mut bytes = lines(&entries).into_bytes();
        prop_assert!(read_bytes(Node, &bytes, &[]).is_ok());
        let place = place.index(bytes.len() + 1);
        bytes.splice(place..place, noise);
        for runner in [Node, Jest, Vitest] {
            let tests = read_bytes(runner, &bytes, &[]).map(|run| run.tests).unwrap_or_default();
            prop_assert!(tests.iter().all(|test| test.outcome != Outcome::Passed));
        }
    }

    #[test]
    fn no_text_makes_a_graft_panic(
        parts in prop::collection::vec(
            r#"if \(import\.meta\.vitest\) |[{}"':,é\n]|"scripts"|'\.\./\.\./a'|'\./'"#, 2..12),
        path in prop::sample::select(vec!["package.json", "a.tsx", "a.test.js"]),
    ) {
        let (old, new) = parts.split_at(parts.len() / 2);
        for way in [ORIGINALS, NEW_TESTS] {
            let side = side(way, &[(path, &old.concat())], &[(path, &new.concat())], path);
            prop_assert!(side.is_some() || path == "a.tsx");
        }
    }
}
