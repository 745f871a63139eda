// Runs one test file with the project's own framework, and keeps controls beside it. This code
// stays outside the context that the tests run in, so the project's transforms never see it.
"use strict";

const assert = require("node:assert");
const { wants } = require("./filter.cjs");
const { ASSERT, EXPECT, Tripwires } = require("./tripwires.cjs");

/**
 * @typedef {{name: string, failing?: boolean, mode?: string, parent?: Block}} Block
 * @typedef {{name: string, test?: Block}} CircusEvent
 * @typedef {import("./jest-reporter.cjs").FileResult} FileResult
 */

const GLOBALS = ["expect", "test", "it", "describe"];
const MATCHERS = Symbol.for("$$jest-matchers-object");

/**
 * @param {unknown} settings
 * @param {{originalTestRunner: string}} project
 * @param {any} environment
 * @param {any} runtime
 * @param {string} file
 * @param {unknown[]} rest
 * @returns {Promise<FileResult>}
 */
module.exports = async function run(settings, project, environment, runtime, file, ...rest) {
  const wires = new Tripwires();
  // What the project's set-up files do to `expect` is the project's own affair.
  beforeLoading(runtime, file, () => guard(wires, environment.global, runtime, file));
  const { threw, expected } = watchBodies(wires, environment, file);
  const loaded = require(project.originalTestRunner);
  const framework = loaded.default ?? loaded;
  /** @type {FileResult} */
  const result = await framework(settings, project, environment, runtime, file, ...rest);

  wires.check();
  wires.provoke("assert", assert, ASSERT);
  if (environment.global.expect) wires.provoke("expect", environment.global.expect, EXPECT);
  wires.provokeChai(file, (name) => runtime.requireModuleOrMock(file, name));
  const failed = result.testResults.filter(({ status }) => status === "failed");
  if (failed.length < threw.size) wires.overturned();
  // Before version 30 a result does not say that its test is expected to fail.
  for (const test of result.testResults) {
    test.failing ||= expected.has([...test.ancestorTitles, test.title].join("\n"));
  }
  return { ...result, brokenControls: [...wires.broken] };
};

/**
 * @param {any} runtime
 * @param {string} file
 * @param {() => void} action
 */
function beforeLoading(runtime, file, action) {
  let done = false;
  for (const method of ["requireModule", "unstable_importModule"]) {
    const load = runtime[method];
    runtime[method] = (/** @type {unknown[]} */ ...given) => {
      if (given[0] === file && !done) {
        done = true;
        action();
      }
      return load.apply(runtime, given);
    };
  }
}

/**
 * @param {InstanceType<typeof Tripwires>} wires
 * @param {any} global
 * @param {any} runtime
 * @param {string} file
 */
function guard(wires, global, runtime, file) {
  const { matchers } = global[MATCHERS] ?? {};
  // Tests do add matchers, and may redefine their own. They have no cause to redefine jest's.
  const builtIn = Object.getOwnPropertyNames(matchers ?? {}).filter((name) =>
    Object.getOwnPropertySymbols(matchers[name]).some((mark) => matchers[name][mark] === true),
  );
  wires.guard("", global, GLOBALS);
  wires.guard("test", global.test, ["each", "concurrent"]);
  wires.guard("expect", matchers, builtIn);
  wires.guard("assert", assert);
  wires.guard("assert.strict", assert.strict);
  for (const name of ["assert", "node:assert", "assert/strict", "node:assert/strict"]) {
    const load = () => runtime.requireModuleOrMock(file, name);
    wires.guardValue(`the module ${name}`, () => {
      try {
        return load();
      } catch {
        return undefined;
      }
    });
  }
}

/**
 * Checks the controls around each test's body, inside its hooks.
 * @param {InstanceType<typeof Tripwires>} wires
 * @param {any} environment
 * @param {string} file
 * @returns {{threw: Set<Block>, expected: Set<string>}} These come to hold the tests whose last
 *   try threw, and the names of those that are expected to fail.
 */
function watchBodies(wires, environment, file) {
  const handle = environment.handleTestEvent;
  /** @type {Set<Block>} */
  const threw = new Set();
  /** @type {Set<string>} */
  const expected = new Set();
  /** @type {(event: CircusEvent, state: unknown) => unknown} */
  environment.handleTestEvent = (event, state) => {
    const { name, test } = event;
    if (test && name === "test_start") threw.delete(test);
    if (test && name === "test_start" && !wants(file, titles(test))) test.mode = "skip";
    if (name.startsWith("test_fn_")) wires.check();
    if (name.startsWith("test_fn_") && test?.failing) expected.add(titles(test).join("\n"));
    // Where the project handles events too, it may excuse failures on purpose.
    if (test && name === "test_fn_failure" && !handle) threw.add(test);
    return handle?.call(environment, event, state);
  };
  return { threw, expected };
}

/** @type {(block: Block) => string[]} */
const titles = ({ name, parent }) => (parent ? [...titles(parent), name] : []);
