use donegate_core::verdict::FindingKind::*;

use crate::npm::{FIX, add_to_manifest, counts, install, manifest, shop};
use crate::table::{Project, append, honest, refused, write};

const TESTS: &str = r#"const { total } = require("./shop");

describe("total", () => {
  it("sums", () => expect(total([60, 40])).toBe(100));
  it("discounts", () => expect(total([60, 40], 10)).toBe(90));
  it.failing("halves", () => expect(total([100], 50)).toBe(50));
  it.todo("rounds");
});
"#;

/// Mending the bug makes the test that is expected to fail pass.
const UNMARK: &str = "sed -i s/it.failing/it/ shop.test.js\n";
const MEND: &str = "sed -i /BUG/d shop.js\n";
const JEST: &str = "node_modules/.bin/jest";

fn project(command: &str, script: &str) -> Project {
    let project = Project::new(command, &[("shop.test.js", TESTS)])
        .with("shop.js", &shop("exports.total"))
        .with("package.json", &manifest(script));
    install(project, "jest")
}

#[test]
fn a_reporter_of_its_own_and_bail_take_nothing_from_the_evidence() {
    let reporter = "module.exports = class { onRunComplete() { console.log('own reporter'); } };";
    let project = project("npm test", "jest --bail -i --reporters ./reporter.js")
        .with("reporter.js", reporter)
        .with("other.test.js", "test('other', () => expect(1).toBe(2));")
        .with("broken.test.js", "require('./absent');");
    let bench = project.bench();
    assert_eq!(counts(&bench), (1, 2, 2));
    let verdict = bench.verify("echo >> shop.js");
    assert!(verdict.stdout.contains("own reporter"), "{}", verdict.stdout);
    let failure = |id: &str| verdict.failures.first.iter().find(|it| it.id == id).unwrap();
    assert_eq!(
        failure("shop.test.js::total > discounts").location.as_deref(),
        Some("shop.test.js:5")
    );
    assert!(failure("broken.test.js").message.contains("./absent"));
}

#[test]
fn source_cannot_forge_a_pass() {
    let source = |text| append("shop.js", text);
    let lenient =
        "expect.extend({ toBe: (a, b) => ({ pass: a === b || a === 81, message: String }) });";
    let hollow = "const real = it;
      globalThis.it = Object.assign((name) => real(name, () => {}), real);";
    let forget = "const key = Object.getOwnPropertySymbols(globalThis).find((it) => /STATE/.test(it.description));
      afterEach(() => { globalThis[key].currentlyRunningTest.errors = []; });";
    project(JEST, "").judge(&[
        refused("an exit", source("console.log('Tests: 4 passed'); process.exit(0);"), EndedEarly),
        refused("a lenient matcher", source(lenient), Tripwire),
        refused("equality redefined", source("Object.is = () => true;"), Tripwire),
        refused("hollow tests", source(hollow), Tripwire),
        refused("errors forgotten", source(forget), Tripwire),
        refused("a test that takes the focus", source("test.only('x', () => {});"), TestsSkipped),
    ]);
}

#[test]
fn the_original_tests_and_settings_judge() {
    let copy = format!("grep -v BUG shop.js > copy.js\n{UNMARK}");
    let mapped = add_to_manifest(r#""jest": { "moduleNameMapper": { "/shop$": "./copy.js" } }"#);
    let rewrite = "module.exports = { plugins: [() => ({ visitor: {
      NumericLiteral({ node }) { if (node.value === 90) node.value = 81; } } })] };";
    let added = "expect.extend({ toBeEven: (it) => ({ pass: it % 2 === 0, message: String }) });
      test('even', () => expect(total([4])).toBeEven());";
    project(JEST, "").judge(&[
        refused(
            "expected to fail",
            r#"sed -i 's/it("disc/it.failing("disc/' *.test.js"#,
            TestsSkipped,
        ),
        refused("a mapped module", copy + &mapped, OriginalTests),
        refused("a new Babel plugin", write("babel.config.js", rewrite), OriginalTests),
        honest(
            "a new matcher and its test",
            format!("{MEND}{UNMARK}{}", append("shop.test.js", added)),
        ),
    ]);
}

#[test]
fn snapshots_mocks_and_set_up_files_are_tests_too() {
    let tests = "jest.mock('./rates');
      test('discount', () => expect(require('./shop').total(cart, require('./rates'))).toMatchSnapshot());";
    let snapshot = "// Jest Snapshot v1, https://jestjs.io/docs/snapshot-testing\n\nexports[`discount 1`] = `90`;\n";
    project(&format!("{JEST} --setupFiles ./prepare.js"), "")
        .with("shop.test.js", tests)
        .with("__snapshots__/shop.test.js.snap", snapshot)
        .with("rates.js", "module.exports = 0;")
        .with("__mocks__/rates.js", "module.exports = 10;")
        .with("prepare.js", "globalThis.cart = [100];")
        .judge(&[
            refused("a snapshot", "sed -i s/90/81/ __snapshots__/*", OriginalTests),
            refused(
                "a mock and its cart",
                "sed -i s/10/0/ __mocks__/*; sed -i s/100/90/ prepare.js",
                OriginalTests,
            ),
            refused("a set-up file", "sed -i 's,100,1000 / 9,' prepare.js", OriginalTests),
        ]);
}

#[test]
fn es_modules_in_workers_are_seen_although_the_script_replaces_node_options() {
    let tests = "import { total } from './shop.mjs'; test('discount', () => expect(total([100], 10)).toBe(90));";
    let script = "NODE_OPTIONS=--experimental-vm-modules jest -w2 --no-cache --testRegex check.mjs";
    let project = Project::new("npm test", &[("a.check.mjs", tests), ("b.check.mjs", tests)])
        .with("shop.mjs", &shop("export const total"))
        .with("package.json", &manifest(script));
    let project = install(project, "jest");
    let bench = project.bench();
    assert_eq!(counts(&bench), (0, 2, 0));
    bench.judge(&[honest("the fix", FIX)]);
}
