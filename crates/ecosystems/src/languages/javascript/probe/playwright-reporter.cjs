// Writes Playwright's results to the journal, beside the project's own reporters.
"use strict";

const { describe, outcomeOf } = require("./journal.cjs");
const { invocation } = require("./playwright.cjs");

/**
 * @typedef {ReturnType<typeof import("./journal.cjs").beginRun>} Run
 * @typedef {{title: string, parent?: Suite, location?: {file: string},
 *   allTests: () => Test[]}} Suite
 * @typedef {Suite & {titlePath: () => string[], expectedStatus: string,
 *   results: {status: string, errors: unknown[]}[]}} Test
 */

module.exports = class Reporter {
  run = /** @type {Run} */ (invocation.run);
  /** @type {Suite | undefined} */
  #root;

  printsToStdio() {
    return false;
  }

  /**
   * @param {Record<string, any>} config
   * @param {Suite} root
   */
  onBegin({ configFile, globalSetup, globalTeardown, reporter }, root) {
    this.#root = root;
    const reporters = (reporter ?? []).map((/** @type {string[]} */ [name]) => name);
    const files = [configFile, globalSetup, globalTeardown, reporters].flat();
    this.run.write({ type: "support", files: files.filter((it) => typeof it === "string") });
  }

  /** @param {{message?: string}} error It names no file, since one that does not load stops all. */
  onError(error) {
    if (/^(?:Error: )?No tests found/.test(error.message ?? "")) return;
    this.run.write({ type: "error", message: describe(error) });
  }

  /** @param {{status: string}} result */
  onEnd({ status }) {
    const { write } = this.run;
    this.run.testsBegan = true;
    for (const test of this.#root?.allTests() ?? []) {
      const last = test.results.at(-1);
      const [, project, , ...names] = test.titlePath();
      if (project) names.push(`${names.pop()}[${project}]`);
      const expected = last?.status === test.expectedStatus;
      const ran = last && last.status !== "skipped";
      const outcome = ran ? outcomeOf(expected, test.expectedStatus === "failed") : "skipped";
      const message = (last?.errors ?? []).map(describe).join("\n");
      write({ type: "test", file: fileOf(test), names, outcome, message });
    }
    if (status === "passed" || status === "failed") write({ type: "end" });
  }
};

/** @type {(suite: Suite) => string} A file's suite lies in a project's, and that in the root. */
const fileOf = ({ parent, location }) =>
  parent?.parent?.parent ? fileOf(parent) : (location?.file ?? "");
