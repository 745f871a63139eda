// The report of one start of a runner: a line of JSON for each fact, written as soon as it is known.
"use strict";

const { openSync, readFileSync, writeSync } = require("node:fs");
const path = require("node:path");

/**
 * @typedef {"node" | "jest" | "vitest" | "mocha" | "ava" | "playwright" | "bun" | "deno"} Runner
 * @typedef {"passed" | "skipped" | "passed_unexpectedly" | "failed"} Outcome
 * @typedef {{type: "start" | "end"}
 *   | {type: "file", file: string}
 *   | {type: "uncaught", file: string, message: string}
 *   | {type: "file_end", file: string, error?: string}
 *   | {type: "test", file: string, names: string[], outcome: Outcome, message: string}
 *   | {type: "error", file?: string, message: string}
 *   | {type: "controls", file: string, broken: string[]}
 *   | {type: "support", files: string[]}} Entry
 * @typedef {(entry: Entry) => void} Journal
 */

/** @type {{root: string, flag: string, filter: string[], reports: Record<Runner, string>}} */
const place = JSON.parse(readFileSync(path.join(__dirname, "place.json"), "utf8"));
// Tests may replace these later.
const { stringify } = JSON;
const { env } = process;

/**
 * @param {Runner} runner
 * @param {number} pid
 */
function journalPath(runner, pid) {
  return path.join(place.reports[runner], `${String(pid).padStart(10, "0")}.jsonl`);
}

/**
 * Every process of one invocation appends to the file of the runner's own process.
 * @param {Runner} runner
 * @returns {Journal}
 */
function openJournal(runner, pid = process.pid) {
  const descriptor = openSync(journalPath(runner, pid), "a");
  return (entry) => void writeSync(descriptor, `${stringify(entry, wellFormed)}\n`);
}

/** @type {(key: string, value: unknown) => unknown} Half a surrogate pair is not Unicode. */
const wellFormed = (_key, value) =>
  typeof value === "string" ? value.replace(/\p{Surrogate}/gu, "\ufffd") : value;

/** A runner that a test starts leaves no report. */
function insideTest() {
  return Boolean(env.DONEGATE_INSIDE_TEST);
}

/** Gives what this process starts from now on the options that it would have had without us. */
function enterTests() {
  env.DONEGATE_INSIDE_TEST = "1";
  const options = (env.NODE_OPTIONS ?? "").replaceAll(place.flag, "").trim();
  if (options) env.NODE_OPTIONS = options;
  else delete env.NODE_OPTIONS;
}

/** @param {string} file Whether it is one of the repository's own. */
function isOwn(file) {
  return file.startsWith(place.root + path.sep) && !file.includes("/node_modules/");
}

/**
 * Of the files that a runner's settings import, those that are settings too. A plugin's tests
 * import its source there.
 * @param {string[]} files
 */
function settingsAmong(files) {
  const isSource = /\/(?:src|lib|dist)\/|\/(?:index\.\w+|package\.json)$/;
  return files.filter((file) => isOwn(file) && !isSource.test(file.slice(place.root.length)));
}

/**
 * The message and the stack, with the middle of a very long one left out.
 * @param {any} error
 * @returns {string}
 */
function describe(error) {
  const { inspect, stripVTControlCharacters } = require("node:util");
  const message = typeof error === "string" ? error : (error?.message ?? inspect(error));
  const stack = typeof error?.stack === "string" ? error.stack : "";
  const whole = stack.includes(message) ? stack : `${message}\n${stack}`;
  const text = stripVTControlCharacters(whole);
  return text.length > 8000 ? `${text.slice(0, 4000)}\n…\n${text.slice(-4000)}` : text;
}

/**
 * Some runners make the paths in a stack relative to the folder in which they started.
 * @param {string} message
 * @param {string} folder
 */
function absolute(message, folder) {
  return message.replace(/^( *at (?:.*\()?)([^\s:()/][^:()]*)(?=:\d+:\d+\)?$)/gm, (_, at, file) =>
    at.concat(path.resolve(folder, file)),
  );
}

/**
 * @param {boolean} passed As the runner has it.
 * @param {unknown} expectedToFail
 * @returns {Outcome}
 */
function outcomeOf(passed, expectedToFail) {
  if (expectedToFail) return passed ? "skipped" : "passed_unexpectedly";
  return passed ? "passed" : "failed";
}

/**
 * Starts the journal of a runner that reports its results from this process.
 * @param {Runner} runner
 * @param {boolean} [hasWorkers] Whether its workers need the preloaded script, for their controls.
 */
function beginRun(runner, hasWorkers = false) {
  const write = openJournal(runner);
  const run = { write, testsBegan: false };
  write({ type: "start" });
  if (!hasWorkers) enterTests();
  process.on("exit", (code) => {
    if (run.testsBegan || code === 0) return;
    write({ type: "error", message: `${runner} stopped before it ran a test: see its output` });
    write({ type: "end" });
  });
  return run;
}

module.exports = {
  absolute,
  beginRun,
  describe,
  enterTests,
  insideTest,
  isOwn,
  journalPath,
  openJournal,
  outcomeOf,
  place,
  settingsAmong,
};
