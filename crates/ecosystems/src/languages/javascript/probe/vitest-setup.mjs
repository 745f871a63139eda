// The last set-up file of each test file: its controls, which travel in the file's metadata.

import assert from "node:assert";
import { createRequire } from "node:module";
import { afterAll, beforeEach, chai, expect, test } from "vitest";

/** @type {typeof import("./tripwires.cjs")} */
const { ASSERT, EXPECT, Tripwires } = createRequire(import.meta.url)("./tripwires.cjs");
/** @type {typeof import("./filter.cjs")} */
const { namePattern } = createRequire(import.meta.url)("./node_modules/donegate/filter.cjs");

// The command's own pattern stays. That of the file before, in the same worker, does not.
const { config, filepath } = /** @type {any} */ (globalThis).__vitest_worker__;
if (!config.testNamePattern || config.testNamePattern.isFilter) {
  const pattern = namePattern(filepath);
  config.testNamePattern = pattern && Object.assign(new RegExp(pattern), { isFilter: true });
}

const wires = new Tripwires();
const assertions = chai.Assertion.prototype;
// Plugins and tests add matchers and wrap chai's, but have no cause to redefine these.
const core =
  /^(?:assert$|to(?:Be|Equal|StrictEqual|Match|Contain|Throw|Have(?:Length|Property|Been)))/;
const matchers = Object.getOwnPropertyNames(assertions).filter((name) => core.test(name));
wires.guard("expect", assertions, matchers);
wires.guard("", globalThis, ["expect", "test", "it", "describe"]);
wires.guard("test", test, ["each", "for"]);
wires.guard("chai.assert", chai.assert);
wires.guard("assert", assert);
wires.guard("assert.strict", assert.strict);

/** @type {Set<any>} The tests whose last try threw. */
const threw = new Set();
/** @type {any} */
let file;

beforeEach(({ task }) => {
  file = task.file;
  threw.delete(task);
  let state = task.result?.state;
  // The runner sets the state right after the body, before any hook can tidy up or overturn it.
  Object.defineProperty(task.result, "state", {
    configurable: true,
    enumerable: true,
    get: () => state,
    set(next) {
      wires.check();
      if (next === "fail") threw.add(task);
      state = next;
    },
  });
});

afterAll(() => {
  if (!file) return;
  wires.check();
  wires.provoke("expect", expect, EXPECT);
  wires.provoke("assert", assert, ASSERT);
  const threwAndPassed = [...threw].filter(({ result }) => result.state === "pass");
  file.meta.controls = {
    broken: [...wires.broken],
    threwAndPassed: threwAndPassed.map(({ id }) => id),
  };
});
