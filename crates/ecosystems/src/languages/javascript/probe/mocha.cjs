// Mocha, however it is started. With `--parallel`, each worker reports the files that it runs.
"use strict";

const path = require("node:path");
const { describe, enterTests, insideTest, openJournal, settingsAmong } = require("./journal.cjs");
const { around, onRequire, ownFiles, preloadedFiles, program, valuesOf } = require("./program.cjs");

/**
 * @typedef {import("./journal.cjs").Journal} Journal
 * @typedef {InstanceType<typeof import("./mocha-run.cjs").MochaRun>} MochaRun
 */

const NAMES_SETTINGS = /^(?:-[rRu]|--(?:require|file|config|opts|reporter|ui))(?:=|$)/;
const isWorker = Boolean(process.send) && /\/lib\/nodejs\/worker\.c?js$/.test(program);

/** @type {Journal | undefined} */
let journal;
const write = () => (journal ??= openJournal("mocha", isWorker ? process.ppid : process.pid));
/** @type {MochaRun | undefined} A Mocha that starts meanwhile belongs to one of its tests. */
let current;
let hasBegun = false;

function watch() {
  const seen = new WeakSet();
  onRequire(/[./]\/(?:lib\/)?mocha(?:\.c?js)?$|\/lib\/mocha\.c?js$|\/run-helpers\b/, (exported) => {
    const isMocha = exported?.Runner && exported.prototype?.loadFiles;
    if (!(isMocha || exported?.handleRequires) || seen.has(exported) || insideTest()) return;
    seen.add(exported);
    if (isMocha) observe(exported);
    else if (!isWorker) observeStart(exported);
  });
}

/**
 * The command line may stop in a set-up file, or for want of test files, before it has a Mocha.
 * @param {object} helpers
 */
function observeStart(helpers) {
  around(helpers, "handleRequires", (_, load, ...given) => {
    if (journal) return load(...given);
    write()({ type: "start" });
    let isSetUp = false;
    process.on("exit", () => {
      if (isSetUp || hasBegun) write()({ type: "end" });
    });
    const failed = (/** @type {unknown} */ error) => {
      isSetUp = true;
      write()({ type: "error", message: describe(error) });
      throw error;
    };
    const loaded = (/** @type {unknown} */ plugins) => ((isSetUp = true), plugins);
    try {
      const result = load(...given);
      return result?.then ? result.then(loaded, failed) : loaded(result);
    } catch (error) {
      return failed(error);
    }
  });
}

/** @param {any} Mocha */
function observe(Mocha) {
  const { MochaRun } = require("./mocha-run.cjs");
  const { Tripwires } = require("./tripwires.cjs");
  const wires = new Tripwires();
  /** @param {any} mocha */
  const runOf = (mocha) => {
    if (!current) {
      hasBegun = true;
      write()({ type: "start" });
      write()({ type: "support", files: supportFiles(mocha.options) });
      current = new MochaRun(mocha, write(), wires);
    }
    return current.mocha === mocha ? current : undefined;
  };

  // Mocha would stop at the first file that throws, so each is loaded alone.
  around(Mocha.prototype, "loadFiles", (mocha, load, done) => {
    const [run, files] = [runOf(mocha), mocha.files];
    if (!run) return load(done);
    for (const file of files) {
      const loaded = run.loading(path.resolve(file));
      try {
        load();
        loaded();
      } catch (error) {
        loaded(describe(error));
      }
    }
    mocha.files = files;
    return done?.();
  });
  around(Mocha.prototype, "loadFilesAsync", async (mocha, load, ...given) => {
    const [run, files] = [runOf(mocha), mocha.files];
    if (!run || files.length === 0) return load(...given);
    for (const file of files) {
      const loaded = run.loading(path.resolve(file));
      await load(...given).then(
        () => loaded(),
        (/** @type {unknown} */ error) => loaded(describe(error)),
      );
    }
    mocha.files = files;
    return undefined;
  });
  around(Mocha.prototype, "run", (mocha, start, /** @type {Function | undefined} */ done) => {
    const run = runOf(mocha);
    if (!run) return start(done);
    const runner = start((/** @type {unknown} */ result) => {
      current = undefined;
      run.write({ type: "end" });
      return done?.(result);
    });
    // What a worker has reported comes here as plain data. The rest is the death of a worker.
    if (runner.isParallelMode?.()) {
      runner.on("fail", (/** @type {unknown} */ what, /** @type {unknown} */ error) => {
        if (what instanceof Mocha.Runnable) run.write({ type: "error", message: describe(error) });
      });
    }
    return runner;
  });
  around(Mocha.Runner.prototype, "run", (runner, start, ...given) => {
    if (current?.mocha.suite === runner.suite) current?.observe(runner);
    return start(...given);
  });

  for (const kind of ["Runner", "Runnable", "Test", "Hook", "Suite"]) {
    wires.guard(`mocha's ${kind}`, Mocha[kind].prototype);
  }
  wires.guardAssert(require);
  if (isWorker) enterTests();
}

/** @param {Record<string, unknown>} settings Before version 6, only the arguments have them. */
function supportFiles({ require: required, file, reporter, ui }) {
  const named = [required, file, reporter, ui, valuesOf(process.argv, NAMES_SETTINGS)];
  // A project may have mocha load its own source first, as a polyfill does.
  const isSetUp = (/** @type {string} */ it) =>
    settingsAmong([it]).length > 0 ||
    /test|spec|set-?up|help|hook|mocha/i.test(path.relative(".", it));
  return [...new Set([...ownFiles(named), ...preloadedFiles()])].filter(isSetUp);
}

module.exports = { watch };
