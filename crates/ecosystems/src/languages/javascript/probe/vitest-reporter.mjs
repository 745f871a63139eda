// Writes vitest's results to the journal, beside the project's own reporters.

import { createRequire } from "node:module";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, outcomeOf, settingsAmong } from "./journal.cjs";
import { Tripwires } from "./tripwires.cjs";
import { invocation } from "./vitest.cjs";

/**
 * @typedef {{type: string, name: string, mode: string, fails?: boolean, id: string,
 *   tasks?: Task[], result?: {state: string, errors?: unknown[], note?: string}}} Task
 * @typedef {Task & {filepath: string, pool?: string,
 *   meta: {controls?: Controls, typecheck?: boolean}}} File
 * @typedef {{broken: string[], threwAndPassed: string[]}} Controls
 */

const { run, namesReporter, program } = /** @type {Required<typeof invocation>} */ (invocation);
const { write } = run;
const CONTROLS = fileURLToPath(new URL("../../vitest-setup.mjs", import.meta.url));

export default class Reporter {
  /** @type {any} */
  #vitest;
  #ended = false;

  /** @param {any} vitest */
  async onInit(vitest) {
    this.#vitest = vitest;
    if (!namesReporter) await restoreReporters(vitest);
  }

  // Projects are known by now in every version, and no worker has its settings yet.
  onPathsCollected() {
    this.onTestRunStart();
  }

  onTestRunStart() {
    if (run.testsBegan) return;
    run.testsBegan = true;
    for (const project of [this.#vitest, ...this.#vitest.projects]) {
      const { setupFiles, globalSetup, snapshotSerializers, runner } = project.config;
      const { configFile, configFileDependencies, server } = (project.vite ?? project.server)
        .config;
      const named = [setupFiles, globalSetup, snapshotSerializers, runner, configFile].flat();
      const files = [...named.filter(Boolean), ...settingsAmong(configFileDependencies ?? [])];
      write({ type: "support", files });
      project.config.bail = 0;
      if (!project.config.browser?.enabled && !setupFiles.includes(CONTROLS)) {
        project.config.setupFiles = [...setupFiles, CONTROLS];
        server.fs.allow.push(dirname(CONTROLS));
      }
    }
  }

  // The name of this hook until vitest 3.
  onFinished() {
    this.onTestRunEnd();
  }

  onTestRunEnd() {
    if (this.#ended) return;
    this.#ended = true;
    const { state } = this.#vitest;
    for (const file of state.getFiles()) report(file);
    for (const error of state.getUnhandledErrors()) {
      write({ type: "error", file: error?.VITEST_TEST_PATH, message: describe(error) });
    }
    write({ type: "end" });
  }
}

/**
 * A reporter on the command line displaces those of the settings, whose files a later step may need.
 * @param {any} vitest
 */
async function restoreReporters(vitest) {
  const wanted = [(await settingsAsWritten(vitest))?.reporters ?? []].flat();
  const entry = (/** @type {string} */ name) =>
    program.replace(/(dist\/)?[^/]+$/, `dist/${name}.js`);
  /** @type {(specifier: string) => Promise<any>} */
  const load = (specifier) =>
    vitest.runner.import?.(specifier) ?? vitest.runner.executeId(specifier);
  const builtIn =
    (await import(entry("node"))).ReportersMap ?? (await import(entry("reporters"))).ReportersMap;
  for (const reference of wanted.length ? wanted : ["default"]) {
    let reporter = reference;
    const [name, options] = [reference].flat();
    if (typeof name === "string") {
      const module = name === "html" ? "@vitest/ui/reporter" : name;
      const Kind = builtIn[name] ?? (await load(module)).default;
      reporter = new Kind(options ?? {});
    }
    vitest.reporters.push(reporter);
    await reporter.onInit?.(vitest);
  }
}

/** @param {any} vitest */
async function settingsAsWritten(vitest) {
  const { test, configFile, mode } = (vitest.vite ?? vitest.server).config;
  if (test !== vitest.config) return test;
  // From version 5 on, only the resolved settings are kept.
  if (!configFile) return undefined;
  const { loadConfigFromFile } = await import(createRequire(program).resolve("vite"));
  return (await loadConfigFromFile({ command: "serve", mode }, configFile))?.config.test;
}

/** @param {File} task */
function report(task) {
  const file = task.filepath;
  const { controls } = task.meta;
  const wires = new Tripwires();
  let finished = true;
  /** @type {(task: Task, names: string[], excused: boolean) => void} */
  const visit = ({ id, tasks, result, mode, fails }, names, excused) => {
    const state = result?.state;
    const message = (result?.errors ?? []).map(describe).join("\n");
    if (tasks) {
      if (message && state === "fail") write({ type: "error", file, message });
      for (const child of tasks) visit(child, [...names, child.name], excused || message !== "");
    } else if (state === "pass" || state === "fail") {
      const outcome = outcomeOf(state === "pass", fails);
      if (outcome === "passed" && controls?.threwAndPassed.includes(id)) wires.overturned();
      write({ type: "test", file, names, outcome, message: state === "fail" ? message : "" });
    } else if (excused || [mode, state].some((it) => it === "skip" || it === "todo")) {
      write({ type: "test", file, names, outcome: "skipped", message: result?.note ?? "" });
    } else {
      finished = false;
    }
  };
  write({ type: "file", file });
  visit(task, [], false);
  if (controls || task.pool === "browser" || task.meta.typecheck) {
    write({ type: "controls", file, broken: [...(controls?.broken ?? []), ...wires.broken] });
  }
  if (finished) write({ type: "file_end", file });
}
