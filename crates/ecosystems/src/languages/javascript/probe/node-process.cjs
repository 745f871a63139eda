// A process in which node's runner runs tests: their results, its controls, and how it ends.
"use strict";

const { AsyncResource } = require("node:async_hooks");
const { createRequire } = require("node:module");
const path = require("node:path");
const { fileURLToPath } = require("node:url");
const { isFiltered, wants } = require("./filter.cjs");
const { describe, outcomeOf } = require("./journal.cjs");
const { ASSERT } = require("./tripwires.cjs");

/**
 * @typedef {import("./journal.cjs").Journal} Journal
 * @typedef {InstanceType<typeof import("./tripwires.cjs").Tripwires>} Tripwires
 * @typedef {{name: string, nesting: number, file?: string, skip?: unknown, todo?: unknown,
 *   expectFailure?: unknown, details?: {type?: string, error?: any}}} EventData
 * @typedef {{type: string, data: EventData}} TestEvent
 */

class TestProcess {
  /** @type {string[]} The suites and the test that are being reported, outermost first. */
  #names = [];
  #announced = 0;
  #reported = 0;
  #failed = false;
  /** @type {Set<string>} */
  #notPassed = new Set();
  /** @type {Set<{name: string}>} */
  #threw = new Set();
  /** @type {any} What the last test was given. */
  #context;
  /** @type {string | undefined} */
  #crash;
  /** @type {string | undefined} Who called `process.exit`. */
  #exit;

  /**
   * @param {Journal} write
   * @param {string | undefined} script Absent where one process loads all the files.
   * @param {Tripwires} wires
   */
  constructor(write, script, wires) {
    this.write = write;
    this.script = script;
    this.file = script ?? "";
    this.wires = wires;
    write({ type: "file", file: this.file });
    this.#watchExit();
  }

  /** @returns {(event: TestEvent) => void} */
  listen() {
    this.#watchBodies();
    return ({ type, data }) => {
      if (type === "test:enqueue") this.#announced += 1;
      else if (type === "test:start") this.#names.splice(data.nesting, Infinity, data.name);
      else this.#report(data, type === "test:pass");
    };
  }

  /**
   * @param {EventData} data
   * @param {boolean} passed
   */
  #report(data, passed) {
    const defined = data.file?.startsWith("file:") ? fileURLToPath(data.file) : data.file;
    const file = this.script ?? defined ?? "";
    const names = [...this.#names.slice(0, data.nesting), data.name];
    const error = data.details?.error;
    const message = passed ? "" : describe(error?.cause ?? error);
    const excuse = [data.skip, data.todo].find((it) => it || it === "");
    const outcome = excuse !== undefined ? "skipped" : outcomeOf(passed, data.expectFailure);
    this.#reported += 1;
    this.#failed ||= !passed && outcome !== "skipped";
    if (outcome !== "passed") this.#notPassed.add(data.name);
    if (data.details?.type !== "suite" && path.resolve(data.name) !== file) {
      const why = typeof excuse === "string" ? excuse : message;
      this.write({ type: "test", file, names, outcome, message: why });
    } else if (outcome === "failed" && error?.failureType !== "subtestsFailed") {
      this.write({ type: "error", file, message });
    }
  }

  /** Checks the controls around each test's body, inside its hooks, and notes whether it throws. */
  #watchBodies() {
    /** @type {(...given: any[]) => any} */
    const runInAsyncScope = AsyncResource.prototype.runInAsyncScope;
    const tests = this;
    /** @type {(this: any, body: any, self: any, ...given: any[]) => any} */
    AsyncResource.prototype.runInAsyncScope = function (body, self, ...given) {
      if (this.constructor?.name !== "Test")
        return runInAsyncScope.call(this, body, self, ...given);
      if (isFiltered && tests.script && isUnwanted(tests.script, this, body)) return self.skip();
      const threw = () => void tests.#threw.add(this);
      tests.#context = self;
      tests.wires.check();
      try {
        const result = runInAsyncScope.call(this, body, self, ...given);
        if (result instanceof Promise) result.then(() => tests.wires.check(), threw);
        return result;
      } catch (error) {
        threw();
        throw error;
      } finally {
        tests.wires.check();
      }
    };
  }

  #watchExit() {
    const { exit } = process;
    process.exit = (...status) => {
      this.#exit ??= new Error().stack?.split("\n").slice(2).join("\n") ?? "";
      return exit.apply(process, status);
    };
    // Written at once: node may die of it without an `exit` event.
    process.on("uncaughtExceptionMonitor", (error) => {
      this.#crash = describe(error);
      this.write({ type: "uncaught", file: this.file, message: this.#crash });
    });
    process.on("exit", (status) => this.#end(status));
  }

  /** @param {number} status */
  #end(status) {
    const { file, wires } = this;
    const allReported = this.#reported >= this.#announced;
    const caller = this.#exit?.split("\n")[0];
    const chose = caller === undefined || (file !== "" && caller.includes(`${file}:`));
    const cutShort = !allReported || (!chose && this.#announced === 0);
    let error;
    if (this.#exit !== undefined && cutShort) {
      error = `process.exit(${status}) was called before the tests had run\n${this.#exit}`;
    } else if (status !== 0 && (cutShort || !this.#failed)) {
      error = this.#crash ?? `the process ended with status ${status}`;
    } else if (this.#announced === 0) {
      // A handler may have swallowed what stopped the file from loading.
      error = this.#crash;
    }
    wires.check();
    wires.provoke("assert", require("node:assert"), ASSERT);
    if (this.#context?.assert) wires.provoke("t.assert", this.#context.assert, ASSERT);
    wires.provokeChai(file, (name) => createRequire(file)(name));
    const hidden = [...this.#threw].some(({ name }) => !this.#notPassed.has(name));
    if (hidden && allReported) wires.overturned();
    this.write({ type: "controls", file, broken: [...wires.broken] });
    if (allReported || (error && status !== 0)) this.write({ type: "file_end", file, error });
    else if (error) this.write({ type: "error", file, message: error });
  }
}

/**
 * A body that takes its context, or names a function for tests, may hold a wanted test of its own.
 * @param {string} file
 * @param {{name: string, parent?: any}} test
 * @param {Function} body
 */
function isUnwanted(file, test, body) {
  /** @type {(it: typeof test) => string[]} */
  const names = ({ name, parent }) => (parent ? [...names(parent), name] : []);
  const mayNest = body.length > 0 || /\b(?:test|it|describe|suite)\b/.test(String(body));
  return names(test).length > 0 && !mayNest && !wants(file, names(test));
}

module.exports = { TestProcess };
