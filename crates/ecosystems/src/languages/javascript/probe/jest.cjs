// Jest, however it is started: its settings pass through here once it has read them.
"use strict";

const { isFiltered } = require("./filter.cjs");
const { beginRun, insideTest, settingsAmong } = require("./journal.cjs");
const { onRequire } = require("./program.cjs");

/**
 * @typedef {{testRunner: string, setupFiles: string[], setupFilesAfterEnv: string[]}
 *   & Record<string, any>} Project
 * @typedef {{globalConfig: Record<string, any>, configs: Project[]}} Settings
 * @typedef {(argv: Record<string, any>, ...rest: unknown[]) => Promise<Settings>} ReadConfigs
 */

const RUNS_NO_TESTS = ["listTests", "showConfig", "clearCache", "collectTests"];

/** @type {{run?: ReturnType<typeof beginRun>}} For the reporter, which jest makes itself. */
const invocation = {};

function watch() {
  onRequire(/^jest-config$/, (exported, parent) => {
    if (!parent.includes("/@jest/core/")) return exported;
    return Object.create(exported, { readConfigs: { value: observed(exported.readConfigs) } });
  });
}

/**
 * @param {ReadConfigs} readConfigs
 * @returns {ReadConfigs}
 */
function observed(readConfigs) {
  return async (argv, ...rest) => {
    if (insideTest() || RUNS_NO_TESTS.some((option) => argv[option])) {
      return readConfigs(argv, ...rest);
    }
    const run = (invocation.run = beginRun("jest"));
    const loadedBefore = new Set(Object.keys(require.cache));
    const settings = await readConfigs(argv, ...rest);
    const imported = Object.keys(require.cache).filter((file) => !loadedBefore.has(file));
    run.write({ type: "support", files: supportFiles(settings, argv.config) });
    run.write({ type: "support", files: settingsAmong(imported) });
    const { globalConfig, configs } = settings;
    const reporters = [
      ...(globalConfig.reporters ?? [["default", {}]]),
      [require.resolve("./jest-reporter.cjs"), {}],
    ];
    const filter =
      globalConfig.filter ?? (isFiltered ? require.resolve("./jest-filter.cjs") : undefined);
    return {
      ...settings,
      globalConfig: Object.freeze({ ...globalConfig, bail: 0, filter, reporters }),
      configs: configs.map((project) => ({
        ...project,
        testRunner: require.resolve("./jest-runner.cjs"),
        originalTestRunner: project.testRunner,
      })),
    };
  };
}

/**
 * @param {Settings} settings
 * @param {unknown} named The `--config` option.
 * @returns {string[]}
 */
function supportFiles({ globalConfig, configs }, named) {
  const files = [globalConfig, ...configs].flatMap((config) => [
    config.setupFiles,
    config.setupFilesAfterEnv,
    config.globalSetup,
    config.globalTeardown,
    config.testEnvironment,
    config.testRunner,
    config.testSequencer,
    config.testResultsProcessor,
    config.snapshotResolver,
    config.snapshotSerializers,
    config.resolver,
    config.runner,
    config.filter,
    config.reporters?.map((/** @type {string[]} */ [file]) => file),
    config.transform?.map((/** @type {string[]} */ [, file]) => file),
  ]);
  if (typeof named === "string") files.push(require("node:path").resolve(named));
  return files.flat().filter((file) => typeof file === "string");
}

module.exports = { invocation, watch };
