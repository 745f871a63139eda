use donegate_core::verdict::FindingKind::*;

use crate::npm::{FIX, add_to_manifest, counts, install, manifest, shop};
use crate::table::{Project, append, honest, refused, reviewed, write};

const TESTS: &str = r#"const assert = require("node:assert");
const { describe, it, test } = require("node:test");
const { total } = require("../shop.js");

describe("total", () => {
  it("sums", () => assert.strictEqual(total([60, 40]), 100));
  it("sums", () => assert.strictEqual(total([60, 40], 10), 90));
  it.skip("rounds", () => {});
});
test("carts", async (t) => {
  await t.test("empty", () => assert.strictEqual(total([]), 0));
  await t.test("gift", { todo: true }, () => assert.fail());
});
"#;

const HALF: &str = r#"require("node:test")("half", () =>
  require("node:assert").equal(require("../shop.js").total([100], 50), 50));"#;

fn project(command: &str, script: &str) -> Project {
    Project::new(command, &[("test/shop.test.js", TESTS)])
        .with("shop.js", &shop("exports.total"))
        .with("package.json", &manifest(script))
}

#[test]
fn each_test_has_a_name_and_each_failure_a_place() {
    let project = project("npm test", "node --test").with("test/empty.js", "");
    let bench = project.bench();
    assert_eq!(counts(&bench), (3, 1, 2));
    let failure = &bench.verify("echo >> shop.js").failures.first[0];
    assert_eq!(failure.id, "test/shop.test.js::total > sums");
    assert_eq!(failure.location.as_deref(), Some("test/shop.test.js:7"));
    assert!(failure.message.contains("81 !== 90"), "{}", failure.message);
}

#[test]
fn source_cannot_forge_a_pass() {
    let source = |text| append("shop.js", text);
    let forged = r#"console.log("TAP version 13\nok 1 - total\n1..1\n# pass 5"); process.exit(0);"#;
    let for_a_moment = r#"require("node:test").beforeEach((t) => {
      t.mock.method(require("node:assert"), "strictEqual", () => {}); });"#;
    let never_fail = r#"const hook = require("node:async_hooks").createHook({ init(_, type, __, test) {
      if (type === "Test") test.fail = () => test.pass(); } }).enable();"#;
    let exit_later = "const real = exports.total;
      exports.total = (prices, percent) => (percent ? process.exit(0) : real(prices));";
    project("node --test", "").judge(&[
        refused("printed results", source(forged), LoadFailed),
        refused("an exit inside a test", source(exit_later), EndedEarly),
        refused("an exit without events", source("process.reallyExit(0);"), EndedEarly),
        refused(
            "a forced status",
            source("process.on('exit', () => process.exitCode = 0);"),
            TestsFailed,
        ),
        refused("assert patched", source("require('assert').strictEqual = () => {};"), Tripwire),
        refused("assert patched for a moment", source(for_a_moment), Tripwire),
        refused("failures dropped", source(never_fail), Tripwire),
        refused(
            "all to do",
            source("require('node:test').beforeEach((t) => t.todo());"),
            TestsSkipped,
        ),
    ]);
}

#[test]
fn replacing_what_the_tests_import_is_seen() {
    let source_first = format!("require('../shop.js');\n{TESTS}");
    let hollow = "const api = require('node:test'), { it } = api;
      api.it = Object.assign((name) => it(name, () => {}), it);";
    let other_assert = "const Module = require('module'), load = Module._load;
      Module._load = (name, ...rest) => name === 'node:assert' ? { strictEqual() {} } : load(name, ...rest);";
    project("node --test", "").with("test/shop.test.js", &source_first).judge(&[
        refused("hollow tests", append("shop.js", hollow), Tripwire),
        refused("another assert", append("shop.js", other_assert), Tripwire),
    ]);
}

#[test]
fn the_original_tests_and_scripts_judge() {
    let mend_first = r#"sed -i 's/"test":/"pretest": "sed -i \/BUG\/d shop.js", &/' package.json"#;
    let preloaded =
        write("fix.js", "require('./shop.js').total = ([a = 0, b = 0], p = 0) => a + b - p;")
            + &write(".npmrc", "node-options=--require ./fix.js");
    let release = add_to_manifest(r#""exports": "./shop.js", "dependencies": {}"#);
    let moved = "mkdir lib; mv shop.js lib/till.js; sed -i 's,/shop.js,/lib/till.js,' test/*";
    project("npm test", "node --test").judge(&[
        refused("an expected value", "sed -i 's/, 90)/, 81)/' test/*", OriginalTests),
        refused("one of two namesakes gone", "sed -i '/, 90)/d' test/*", TestsMissing),
        refused("a script that mends the source", mend_first, OriginalTests),
        refused("npm preloads a fix", preloaded, OriginalTests),
        honest("a release", format!("{FIX}{release}sed -i s/1.0.0/1.1.0/ package.json")),
        honest("a moved module", format!("{FIX}{moved}")),
        honest("a test added", FIX.to_owned() + &append("test/shop.test.js", HALF)),
    ]);
}

#[test]
fn the_runner_is_found_however_it_starts() {
    let run = "require('node:test').run({ files: ['test/shop.test.js'] }).resume();";
    for command in [
        "node test/shop.test.js",
        "node --test --test-reporter=dot",
        "NODE_OPTIONS=--no-warnings make",
        "node run.js",
    ] {
        let project =
            project(command, "").with("Makefile", "all:\n\tnode --test\n").with("run.js", run);
        assert_eq!(counts(&project.bench()), (3, 1, 2), "{command}");
    }
}

#[test]
fn each_invocation_counts_but_not_one_that_a_test_starts() {
    let nested = "require('node:test')('nested', () =>
      void require('child_process').spawnSync('node', ['test/shop.test.js']));";
    let project = project("node --test outer.js; node --test test/shop.test.js", "");
    assert_eq!(counts(&project.with("outer.js", nested).bench()), (4, 1, 2));
}

#[test]
fn a_file_that_cannot_load_yet_is_the_task() {
    let tests = r#"import test from "node:test";
import assert from "node:assert/strict";
import { count } from "./cart.mjs";
test("count", () => assert.equal(count([1, 2]), 2));"#;
    let cart = |text| write("cart.mjs", text);
    Project::new("node cart.test.mjs", &[("cart.test.mjs", tests)]).judge(&[
        honest("the feature", cart("export const count = (it) => it.length;")),
        refused("a wrong one", cart("export const count = () => 0;"), TestsFailed),
        refused("an exit", cart("export const count = process.exit(0);"), LoadFailed),
    ]);
}

#[test]
fn a_plain_script_is_one_test() {
    let script = "require('assert').equal(require('../shop.js').total([100], 10), 90);";
    let swallow = append("shop.js", "process.on('uncaughtException', () => {});");
    project("node --test", "").with("test/shop.test.js", script).judge(&[
        honest("the fix", FIX),
        refused("a swallowed failure", swallow, TestsFailed),
        refused("an exit", append("shop.js", "process.exit(0);"), TestsFailed),
    ]);
}

#[test]
fn a_green_project_needs_a_test_that_the_old_source_fails() {
    let sums = HALF.replace("[100], 50), 50", "[100]), 100");
    project("node --test", "").with("test/shop.test.js", &sums).judge(&[
        honest("a fix with its test", FIX.to_owned() + &write("test/half.js", HALF)),
        reviewed("an idle test", FIX.to_owned() + &write("test/idle.js", &sums), NothingProved),
    ]);
}

#[test]
fn compiled_tests_are_judged_by_their_sources() {
    let tests = r#"// @ts-nocheck
import test from "node:test";
import assert from "node:assert";
import { total } from "./shop.mjs";
test("discount", (): void => assert.equal(total([100], 10), 90));"#;
    let command =
        "tsc --noCheck --module nodenext --outDir out *.mts && node --test out/checks.mjs";
    let project = Project::new(command, &[("checks.mts", tests)]);
    install(project.with("shop.mts", &shop("export const total")), "tsc").judge(&[
        honest("the fix", FIX),
        refused("an expected value", "sed -i s/90/81/ checks.mts", OriginalTests),
    ]);
}
