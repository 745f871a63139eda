// Node's own runner. Under `--test` each file has a process, which reports for itself: what it
// prints is never read, so printed results count for nothing.
"use strict";

const { readFileSync } = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");
const { Readable } = require("node:stream");
const { wantsFile } = require("./filter.cjs");
const { enterTests, insideTest, openJournal } = require("./journal.cjs");
const { TestProcess } = require("./node-process.cjs");
const { ownFiles, preloadedFiles } = require("./program.cjs");
const { Tripwires } = require("./tripwires.cjs");

/**
 * @typedef {import("./journal.cjs").Journal} Journal
 * @typedef {import("./node-process.cjs").EventData} EventData
 * @typedef {import("./node-process.cjs").TestEvent} TestEvent
 */

const EVENTS = ["test:enqueue", "test:start", "test:pass", "test:fail"];

function watch() {
  const isChild = Boolean(process.env.NODE_TEST_CONTEXT);
  const isParent = !isChild && process.execArgv.includes("--test");
  const script = isParent ? undefined : ownScript();
  if (isChild && script && !wantsFile(script)) process.exit(0);
  const wires = guardAssertions(script ?? path.resolve("index.js"));
  /** @type {Journal | undefined} */
  let journal;
  /** @type {InstanceType<typeof TestProcess> | undefined} */
  let tests;
  const write = () => (journal ??= isChild ? openJournal("node", process.ppid) : beginInvocation());
  const testProcess = () =>
    (tests ??= new TestProcess(write(), isParent ? undefined : ownScript(), wires));

  if (isParent) write();
  // Known before it loads, so that dying on the way to its first test leaves a trace.
  if (script && (isChild || /["']node:test["']/.test(readFileSync(script, "utf8")))) testProcess();
  if (isChild) enterTests();

  overhear((first) => {
    const runsFiles = !isChild && namesFile(first.data);
    if (runsFiles || (insideTest() && !tests)) return undefined;
    enterTests();
    return testProcess().listen();
  });
}

/** @returns {Journal} */
function beginInvocation() {
  const write = openJournal("node");
  write({ type: "start" });
  write({ type: "support", files: preloadedFiles() });
  // Whether the files came to their end is for each of them to say.
  process.on("exit", () => write({ type: "end" }));
  return write;
}

/** The script that this process runs, if it is a file of the repository. */
function ownScript() {
  return ownFiles([process.argv[1]])[0];
}

/** @param {EventData} data Whether the event is about a whole file, and not a test in it. */
function namesFile({ name, file }) {
  return path.resolve(name) === file;
}

/**
 * Listens to the first stream of test events in this process. A reporter would be the public way,
 * but node refuses one more beside the command's own, and would drop its default for it.
 * @param {(first: TestEvent) => ((event: TestEvent) => void) | undefined} choose
 */
function overhear(choose) {
  const { push } = Readable.prototype;
  let heard = false;
  Readable.prototype.push = function overheard(event, encoding) {
    if (!heard && this.constructor?.name === "TestsStream" && EVENTS.includes(event?.type)) {
      heard = true;
      if (Readable.prototype.push === overheard) Readable.prototype.push = push;
      const listener = choose(event);
      if (listener) {
        for (const type of EVENTS) this.on(type, (data) => listener({ type, data }));
        listener(event);
      }
    }
    return push.call(this, event, encoding);
  };
}

/** @param {string} script Whose `require` must lead to the real modules. */
function guardAssertions(script) {
  const wires = new Tripwires();
  const load = createRequire(script);
  wires.guardAssert(load);
  wires.guard("test", load("node:test"), ["test", "it", "describe", "suite", "only"]);
  wires.guardValue("the module node:test", () => load("node:test"));
  return wires;
}

module.exports = { watch };
