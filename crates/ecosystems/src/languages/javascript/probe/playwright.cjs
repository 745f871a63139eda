// Playwright's test runner gets one more reporter, and each of its workers keeps the controls.
"use strict";

const { wants } = require("./filter.cjs");
const { beginRun, enterTests, openJournal } = require("./journal.cjs");
const { addOption, onRequire, options, program } = require("./program.cjs");
const { ASSERT, EXPECT, Tripwires } = require("./tripwires.cjs");

const COMMAND = /\/(?:@playwright\/test|playwright)\/cli\.js$/;
const WORKER = /\/playwright(?:\/test)?\/lib\/(?:common\/process|worker\/workerProcessEntry)\.js$/;
const RUNS_NO_TESTS = /^(?:--list|--ui|-h|--help)$/;

/** @type {{run?: ReturnType<typeof beginRun>}} For the reporter, which Playwright makes itself. */
const invocation = {};

function watch() {
  if (WORKER.test(program) && process.send) return guard();
  if (!COMMAND.test(program) || options[0] !== "test") return undefined;
  if (options.some((it) => RUNS_NO_TESTS.test(it))) return undefined;
  invocation.run = beginRun("playwright", true);
  process.env.PW_TEST_REPORTER = require.resolve("./playwright-reporter.cjs");
  addOption("--max-failures=0");
  process.argv = process.argv.filter((it) => it !== "-x");
  return undefined;
}

function guard() {
  const [wires, write] = [new Tripwires(), openJournal("playwright", process.ppid)];
  /** @type {any} What test files import. */
  let library;
  /** @type {{info: any, failed: boolean} | undefined} */
  let running;
  enterTests();
  delete process.env.PW_TEST_REPORTER;
  wires.guardAssert(require);
  onRequire(/playwright\/test$|\/test\.js$/, (exported) => {
    if (library || !exported?.expect || !exported.defineConfig) return;
    library = { expect: exported.expect };
    wires.guard("playwright", exported, ["test", "expect", "describe"]);
  });
  /** @param {any} info The test that begins, or null. */
  const turn = (info) => {
    wires.check();
    if (running?.failed && running.info.status === "passed") wires.overturned();
    running = info ? follow(info, () => wires.check()) : undefined;
  };
  onRequire(/^\.\.?\/(?:common\/)?globals$/, (exported) => {
    if (!exported?.setCurrentTestInfo) return exported;
    const setCurrentTestInfo = (/** @type {unknown} */ info) => {
      turn(info);
      exported.setCurrentTestInfo(info);
    };
    return { ...exported, __esModule: true, setCurrentTestInfo };
  });
  process.on("exit", () => {
    wires.check();
    wires.provoke("assert", require("node:assert"), ASSERT);
    wires.provoke("expect", library?.expect, EXPECT);
    write({ type: "controls", file: "", broken: [...wires.broken] });
  });
}

/**
 * Skips a test that is not wanted, and notes whether it ever fails.
 * @param {any} info
 * @param {() => void} check
 */
function follow(info, check) {
  const { name } = info.project;
  /** @type {{dependencies?: string[], teardown?: string}[]} */
  const projects = info.config.projects;
  const servesOthers = projects.some(
    (it) => it.dependencies?.includes(name) || it.teardown === name,
  );
  const file = info._requireFile ?? info.file;
  if (!servesOthers && !wants(file, info.titlePath.slice(1))) info.expectedStatus = "skipped";
  const running = { info, failed: false };
  let { status } = info;
  Object.defineProperty(info, "status", {
    configurable: true,
    enumerable: true,
    get: () => status,
    set(next) {
      check();
      running.failed ||= next === "failed";
      status = next;
    },
  });
  return running;
}

module.exports = { invocation, watch };
