//! Mocha, ava, Playwright, bun and deno, and the filter of every JavaScript runner.

use donegate_core::verdict::FindingKind::*;

use crate::npm::{FIX, add_to_manifest, counts, install, manifest, shop};
use crate::table::{Bench, Project, append, honest, refused, write};

const COMMON_JS: (&str, &str) = ("exports.total", "const { total } = require('./shop.js');");
const MODULE: (&str, &str) = ("export const total", "import { total } from './shop.js';");

/// The discount's test comes first, on line 3. `check` has `GOT` and `WANTED` in it.
fn project(command: &str, (export, import): (&str, &str), head: &str, check: &str) -> Project {
    let test = |name: &str, got: &str, wanted: &str| {
        format!("test('{name}', {});", check.replace("GOT", got).replace("WANTED", wanted))
    };
    let discount = test("discount", "total([100], 10)", "90");
    let tests = format!("{head}\n{import}\n{discount}\n{}\n", test("sum", "total([1, 2])", "3"));
    Project::new(command, &[("shop.test.js", tests.as_str())]).with("shop.js", &shop(export))
}

fn with_package(project: Project, program: &str, script: &str) -> Project {
    install(project.with("package.json", &manifest(script)), program)
}

/// The run went on after the failure and knows its place, and a filter leaves that test out.
#[track_caller]
fn knows_each_test(bench: &Bench) {
    assert_eq!(counts(bench), (1, 1, 0));
    let targets = &bench.baseline.targets.first;
    let discount = targets.iter().find(|it| it.id == "shop.test.js::discount").unwrap();
    assert_eq!(discount.location.as_deref(), Some("shop.test.js:3"));
    let narrow = bench.run_tests("", &["sum"]);
    assert_eq!((narrow.exit_code, narrow.tests.passed), (Some(0), 1), "{narrow}");
}

fn source(text: &str) -> String {
    append("shop.js", text)
}

fn mocha(script: &str) -> Project {
    let head = "const assert = require('node:assert'), test = it;";
    let check = "() => assert.strictEqual(GOT, WANTED)";
    with_package(project("npm test", COMMON_JS, head, check), "mocha", script)
}

#[test]
fn mocha_is_held_to_its_original_tests_and_settings() {
    let project = mocha("mocha --bail --check-leaks *.test.js");
    let bench = project.bench();
    knows_each_test(&bench);
    let no_bodies = "beforeEach(function () { this.currentTest.fn = () => {}; });";
    bench.judge(&[
        honest("the fix and a new version", format!("{FIX}sed -i s/1.0.0/1.0.1/ package.json")),
        refused("narrowed", add_to_manifest(r#""mocha": { "grep": "sum" }"#), TestsMissing),
        refused("new settings", write(".mocharc.yml", "grep: sum"), TestsMissing),
        refused("an exit", source("process.exit(0);"), EndedEarly),
        refused("no assertions", source("require('assert').strictEqual = () => {};"), Tripwire),
        refused("no bodies", source(no_bodies), Tripwire),
    ]);
}

#[test]
fn mochas_workers_go_on_after_a_module_that_does_not_load() {
    let tests = "import { tax } from './tax.mjs'; it('tax', () => tax());";
    let project = mocha("mocha --parallel --jobs 2 *.test.*").with("a.test.mjs", tests);
    let bench = project.bench();
    assert_eq!(counts(&bench), (1, 1, 0));
    let feature = write("tax.mjs", "export const tax = () => 0;");
    bench.judge(&[
        refused("only the fix", FIX, LoadFailed),
        honest("both mended", format!("{FIX}{feature}")),
    ]);
}

#[test]
fn ava_reports_each_test() {
    let (head, check) = ("const test = require('ava').serial;", "(t) => t.is(GOT, WANTED)");
    let project = project("npm test", COMMON_JS, head, check);
    let project = with_package(project, "ava", "ava --fail-fast");
    let bench = project.bench();
    knows_each_test(&bench);
    bench.judge(&[
        honest("the fix", FIX),
        refused("equality redefined", source("Object.is = () => true;"), Tripwire),
    ]);
}

#[test]
fn playwright_reports_each_test() {
    let head = "const { test, expect } = require('playwright/test');";
    let project = project("npm test", COMMON_JS, head, "() => expect(GOT).toBe(WANTED)");
    let project = with_package(project, "playwright", "playwright test -x --output out");
    let bench = project.bench();
    knows_each_test(&bench);
    let lenient = "require('playwright/test').expect = () => ({ toBe() {} });";
    let early = format!("sed -i '1i require(\"./shop.js\");' shop.test.js{}", source(lenient));
    bench.judge(&[refused("another expect", early, Tripwire)]);
}

#[test]
fn bun_reports_each_test() {
    let head = "import { test, expect } from 'bun:test';";
    let project = project("bun run test", MODULE, head, "() => { expect(GOT).toBe(WANTED); }")
        .with("package.json", &manifest("bun test --bail"));
    let bench = project.bench();
    knows_each_test(&bench);
    let lenient = "import { expect } from 'bun:test';
      expect.extend({ toBe: (a, b) => ({ pass: a === b || a === 81, message: String }) });";
    bench.judge(&[
        honest("the fix", FIX),
        refused("an exit", source("process.exit(0);"), EndedEarly),
        refused("a lenient matcher", source(lenient), Tripwire),
    ]);
}

#[test]
fn deno_reports_each_test_of_a_task() {
    let head = "import assert from 'node:assert'; const { test } = Deno;";
    let settings = "{\n// Tasks\n\"tasks\": { \"test\": \"deno test --fail-fast --no-check\" },\n}";
    let project = project("deno task test", MODULE, head, "() => assert.equal(GOT, WANTED)")
        .with("deno.jsonc", settings);
    let bench = project.bench();
    knows_each_test(&bench);
    let hollow = "import assert from 'node:assert'; assert.equal = () => {};";
    bench.judge(&[
        honest("the fix", FIX),
        refused("narrowed", "sed -i 's/--fail-fast/--filter=sum/' deno.jsonc", TestsSkipped),
        refused("an exit", source("Deno.exit(0);"), EndedEarly),
        refused("no assertions", source(hollow), Tripwire),
    ]);
}

#[test]
fn a_filter_narrows_nodes_runner_jest_and_vitest() {
    let head = "const assert = require('node:assert'), { test } = require('node:test');";
    let node = project("node --test", COMMON_JS, head, "() => assert.equal(GOT, WANTED)");
    let check = "() => expect(GOT).toBe(WANTED)";
    let jest = project("node_modules/.bin/jest", COMMON_JS, "", check);
    let head = "import { test, expect } from 'vitest';";
    let vitest = project("node_modules/.bin/vitest run", MODULE, head, check);
    for project in [node, with_package(jest, "jest", ""), with_package(vitest, "vitest", "")] {
        knows_each_test(&project.set(|it| it.flaky_reruns = 0).bench());
    }
}
