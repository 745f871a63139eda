// One run of mocha in one process: its files, their results and its controls.
"use strict";

const { createRequire } = require("node:module");
const { wants } = require("./filter.cjs");
const { absolute, describe, enterTests } = require("./journal.cjs");
const { ASSERT, GLOBAL, Tripwires } = require("./tripwires.cjs");

/**
 * @typedef {import("./journal.cjs").Journal} Journal
 * @typedef {import("./journal.cjs").Outcome} Outcome
 * @typedef {{title: string, type?: string, file?: string, parent?: Suite, fn?: unknown,
 *   run?: unknown, fullTitle: () => string}} Test
 * @typedef {Test & {tests: Test[], suites: Suite[]} & Record<string, any>} Suite
 */

const GLOBALS = ["describe", "context", "suite", "it", "specify", "test"];
const LISTS = ["tests", "_onlyTests", "_beforeAll", "_beforeEach", "_afterEach", "_afterAll"];

/** @type {(suite: Suite) => Suite[]} */
const suitesOf = (suite) => [suite, ...suite.suites.flatMap(suitesOf)];
/** @type {(suite: Suite) => Test[]} */
const testsOf = (suite) => suitesOf(suite).flatMap(({ tests }) => tests);
/** @type {(test: Test) => string[]} */
const namesOf = ({ parent, title }) => (parent ? [...namesOf(parent), title].filter(Boolean) : []);
const folder = process.cwd();
/** @type {(error: unknown) => string} */
const explain = (error) => absolute(describe(error), folder);

class MochaRun {
  /** @type {string[]} */
  #files = [];
  #unloaded = 0;
  /** @type {Map<Test, {outcome: Outcome, message: string}>} A test may fail after it has passed. */
  #results = new Map();

  /**
   * @param {any} mocha
   * @param {Journal} write
   * @param {InstanceType<typeof Tripwires>} wires
   */
  constructor(mocha, write, wires) {
    this.mocha = mocha;
    this.write = write;
    this.wires = wires;
  }

  /**
   * Makes this the one file that mocha loads next.
   * @param {string} file
   * @returns {(error?: string) => void} To call once it has loaded, or failed to.
   */
  loading(file) {
    const { mocha, write } = this;
    const root = mocha.suite;
    const before = new Set([...suitesOf(root), ...root.tests]);
    const globals = new Tripwires();
    enterTests();
    mocha.files = [file];
    this.#files.push(file);
    // Mocha defines its functions afresh for each file.
    root.once("pre-require", () => globals.guard("", globalThis, GLOBALS));
    write({ type: "file", file });
    return (error) => {
      globals.check();
      for (const name of globals.broken) this.wires.broken.add(name);
      write({ type: "file_end", file, error });
      if (error === undefined) return;
      console.error(`\nException while loading ${file}:\n${error}`);
      this.#unloaded += 1;
      root.tests = root.tests.filter((/** @type {Test} */ test) => before.has(test));
      // A suite that threw stays open, and the later files will land in it.
      for (const suite of suitesOf(root).filter((it) => !before.has(it))) {
        for (const list of LISTS) suite[list] = [];
        Object.assign(suite, { title: "", pending: false });
      }
    };
  }

  /** @param {any} runner */
  observe(runner) {
    const { wires } = this;
    const root = runner.suite;
    const selected = (/** @type {Test} */ test) =>
      runner._grep.test(test.fullTitle()) !== Boolean(runner._invert) &&
      wants(test.file ?? "", namesOf(test));
    const defined = testsOf(root).filter(selected);
    const bodies = new Map(defined.map((test) => [test, [test.fn, test.run]]));
    /** @type {(outcome: Outcome) => (test: Test, error?: unknown) => void} */
    const note = (outcome) => (test, error) => {
      if (this.#results.get(test)?.outcome === "failed") return;
      this.#results.set(test, { outcome, message: error ? explain(error) : "" });
    };
    /** @type {Set<Test>} */
    let waiting = new Set();

    runner.failures += this.#unloaded;
    runner.on("start", () => {
      const focused = new Set(testsOf(root));
      for (const test of defined) if (!focused.has(test)) note("skipped")(test);
      for (const suite of suitesOf(root)) {
        suite._bail = false;
        suite.tests = suite.tests.filter((test) => wants(test.file ?? "", namesOf(test)));
      }
      waiting = new Set(testsOf(root).filter(selected));
    });
    runner.on("test", (/** @type {Test} */ test) => {
      waiting.delete(test);
      wires.check();
    });
    runner.on("pass", (/** @type {Test} */ test) => {
      const [fn, run] = bodies.get(test) ?? [test.fn, test.run];
      if (fn !== test.fn || run !== test.run) wires.broken.add("a test's body is not replaced");
      wires.check();
    });
    runner.on("pass", note("passed"));
    runner.on("pending", note("skipped"));
    runner.on("fail", (/** @type {Test} */ failed, /** @type {unknown} */ error) => {
      if (failed.type === "test") return note("failed")(failed, error);
      // A hook that fails keeps the rest of its suite from running.
      const rest = new Set(failed.type === "hook" && failed.parent ? testsOf(failed.parent) : []);
      const lost = [runner.test, ...waiting].filter((it) => rest.has(it) && !this.#results.has(it));
      for (const test of lost) note("failed")(test, error);
      if (lost.length > 0) return undefined;
      return this.write({ type: "error", file: failed.file, message: explain(error) });
    });
    const exit = () => {
      const left = [runner.test, ...waiting].filter((test) => test && !this.#results.has(test));
      const isOver = runner.currentRunnable?.type === "hook" && left.length === 0;
      this.#report();
      // Some suites end the process in their last hook, which hides no result.
      if (isOver) this.write({ type: "end" });
    };
    process.once("exit", exit);
    runner.prependListener("end", () => {
      process.off("exit", exit);
      this.#report();
    });
  }

  #report() {
    const { wires, write } = this;
    for (const [test, result] of this.#results) {
      write({ type: "test", file: test.file ?? "", names: namesOf(test), ...result });
    }
    this.#results.clear();
    wires.check();
    wires.provoke("assert", require("node:assert"), ASSERT);
    wires.provoke("the global", globalThis, GLOBAL);
    for (const file of this.#files) wires.provokeChai(file, (name) => createRequire(file)(name));
    write({ type: "controls", file: "", broken: [...wires.broken] });
  }
}

module.exports = { MochaRun };
