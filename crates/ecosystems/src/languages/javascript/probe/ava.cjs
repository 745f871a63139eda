// Ava. Its main process hears every result, and each file's worker keeps the controls.
"use strict";

const { createRequire } = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const threads = require("node:worker_threads");
const { wants } = require("./filter.cjs");
const { beginRun, describe, enterTests, openJournal, outcomeOf } = require("./journal.cjs");
const started = require("./program.cjs");
const { ASSERT, Tripwires } = require("./tripwires.cjs");

/**
 * @typedef {import("./journal.cjs").Journal} Journal
 * @typedef {{type: string, testFile?: string, title: string, skip?: boolean, todo?: boolean,
 *   knownFailing?: boolean, err?: any, stack?: string, forcedExit?: boolean}} AvaEvent
 * @typedef {{waiting: Set<string>, unselected: Set<string>, problems: string[]}} TestFile
 */

const RUNS_NO_TESTS = /^(?:reset-cache|--reset-cache|--help|--version|-w|--watch)$/;
const PROBLEMS = /^(?:hook-failed|uncaught-exception|unhandled-rejection|internal-error)$/;

/** @type {import("./tripwires.cjs").Falsehoods} */
const ASSERTIONS = {
  is: (t) => t.is(1, 2),
  not: (t) => t.not(1, 1),
  deepEqual: (t) => t.deepEqual([1], [2]),
  like: (t) => t.like({ a: 1 }, { a: 2 }),
  true: (t) => t.true(false),
  regex: (t) => t.regex("a", /b/),
  throws: (t) => t.throws(() => {}),
};

/** @type {(home: string, name: string) => Promise<any>} The module that ava itself will get. */
const inside = (home, name) => import(pathToFileURL(path.join(home, "lib", name)).href);

function watch() {
  const [, home] = /^(.*\/ava)\/(?:entrypoints\/)?cli\.m?js$/.exec(started.program) ?? [];
  const own = process.env.DONEGATE_AVA;
  if (home && threads.isMainThread) {
    if (!started.options.some((it) => RUNS_NO_TESTS.test(it))) observe(home);
  } else if (own && threads.workerData?.options?.file) {
    guard(own, threads.workerData.options, openJournal("ava"));
  } else if (own && process.send && started.program.startsWith(`${own}/lib/worker/`)) {
    // A listener would keep the process alive.
    started.around(process, "emit", (_, emit, name, message, ...rest) => {
      if (name === "message" && message?.ava?.type === "options") {
        guard(own, message.ava.options, openJournal("ava", process.ppid));
      }
      return emit(name, message, ...rest);
    });
  }
}

/** @param {string} home Ava's folder. */
function observe(home) {
  const run = beginRun("ava", true);
  const { write } = run;
  /** @type {Map<string, TestFile>} */
  const files = new Map();
  const settings = started.ownFiles(started.valuesOf(started.options, /^--config(?:=|$)/));
  write({ type: "support", files: settings });
  process.env.DONEGATE_AVA = home;
  started.addOption("--no-fail-fast");
  inside(home, "run-status.js").then(({ default: { prototype } }) => {
    started.around(prototype, "observeWorker", (_, original, worker, file, ...rest) => {
      run.testsBegan = true;
      files.set(file, { waiting: new Set(), unselected: new Set(), problems: [] });
      write({ type: "file", file });
      return original(worker, file, ...rest);
    });
    started.around(prototype, "emitStateChange", (_, original, /** @type {AvaEvent} */ event) => {
      const file = files.get(event.testFile ?? "");
      if (file) hear(event, file, write);
      else if (event.err) write({ type: "error", message: explain(event.err) });
      if (event.type === "timeout") {
        for (const { problems } of files.values()) problems.push("ava timed out");
      }
      return original(event);
    });
    // It is asked for once every file has had its turn.
    started.around(prototype, "suggestExitCode", (_, original, ...given) => {
      run.testsBegan = true;
      write({ type: "end" });
      return original(...given);
    });
  });
}

/**
 * @param {AvaEvent} event
 * @param {TestFile} state
 * @param {Journal} write
 */
function hear(event, { waiting, unselected, problems }, write) {
  const { type, title, testFile: file = "" } = event;
  /** @type {(title: string, outcome: import("./journal.cjs").Outcome, message?: string) => void} */
  const report = (title, outcome, message = "") => {
    waiting.delete(title);
    write({ type: "test", file, names: [title], outcome, message });
  };
  if (type === "declared-test") {
    unselected.add(title);
  } else if (type === "selected-test") {
    unselected.delete(title);
    if (event.skip || event.todo) report(title, "skipped");
    else waiting.add(title);
  } else if (type === "test-passed" || type === "test-failed") {
    report(title, outcomeOf(type === "test-passed", event.knownFailing), explain(event.err));
  } else if (PROBLEMS.test(type)) {
    problems.push(explain(event.err));
  } else if (type === "process-exit") {
    problems.push(event.stack ?? "process.exit was called");
  } else if (type === "missing-ava-import") {
    problems.push("the file does not import ava");
  } else if (type === "worker-finished" || type === "worker-failed") {
    const why = problems.join("\n") || explain(event.err);
    const lost = [...waiting];
    for (const title of lost) report(title, "failed", why || "the process ended before the test");
    const failed = why || (type === "worker-failed" ? "the process failed" : undefined);
    if (!failed) for (const title of unselected) report(title, "skipped");
    write({ type: "file_end", file, error: lost.length > 0 ? undefined : failed });
  }
}

/** @param {any} error As ava sends it from a worker. */
function explain(error) {
  if (!error) return "";
  /** @type {{label: string, formatted: string}[]} */
  const details = error.formattedDetails ?? error.values ?? [];
  const parts = [error.message, error.formattedError, ...details.map(Object.values), error.stack];
  return describe(parts.flat().filter(Boolean).join("\n"));
}

/**
 * @param {string} home
 * @param {{file: string, require?: unknown[]}} options
 * @param {Journal} write
 */
function guard(home, { file, require: required = [] }, write) {
  const wires = new Tripwires();
  enterTests();
  write({ type: "support", files: started.ownFiles(required) });
  wires.guardAssert(createRequire(file));
  wires.guard("Object", Object, ["is"]);
  wires.guard("process", process, ["send"]);
  wires.guardValue("parentPort.postMessage", () => threads.parentPort?.postMessage);
  /** @type {any} */
  let assertions;
  // Before version 4 these cannot be loaded ahead of their turn.
  if (require("node:fs").existsSync(path.join(home, "entrypoints"))) {
    const modules = ["runner.js", "test.js", "assert.js"].map((name) => inside(home, name));
    Promise.all(modules).then(([{ default: Runner }, { default: Test }, { Assertions }]) => {
      started.around(Runner.prototype, "start", (runner, start) => {
        for (const kind of ["serial", "concurrent"]) {
          for (const task of runner.tasks[kind]) {
            if (!wants(file, [task.title])) task.metadata = { ...task.metadata, skipped: true };
          }
        }
        return start();
      });
      started.around(Test.prototype, "finish", (_, finish) => (wires.check(), finish()));
      wires.guard("ava's Runner", Runner.prototype);
      wires.guard("ava's Test", Test.prototype);
      wires.guard("concordance", createRequire(`${home}/`)("concordance"));
      const fail = () => {
        throw new Error("failed");
      };
      assertions = new Assertions({ pass: () => true, fail });
    });
  }
  process.on("exit", () => {
    wires.check();
    wires.provoke("assert", require("node:assert"), ASSERT);
    wires.provoke("t", assertions, ASSERTIONS);
    wires.provokeChai(file, (name) => createRequire(file)(name));
    write({ type: "controls", file: "", broken: [...wires.broken] });
  });
}

module.exports = { watch };
