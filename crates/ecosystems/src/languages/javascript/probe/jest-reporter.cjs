// Writes jest's results to the journal, beside the project's own reporters.
"use strict";

const { invocation } = require("./jest.cjs");
const { describe, outcomeOf } = require("./journal.cjs");

/**
 * @typedef {ReturnType<typeof import("./journal.cjs").beginRun>} Run
 * @typedef {{ancestorTitles: string[], title: string, status: string, failing?: boolean,
 *   failureMessages: string[]}} TestResult
 * @typedef {{testFilePath: string, testResults: TestResult[], testExecError?: unknown,
 *   failureMessage?: string, brokenControls?: string[]}} FileResult
 */

module.exports = class Reporter {
  run = /** @type {Run} */ (invocation.run);

  onRunStart() {
    this.run.testsBegan = true;
  }

  /** @param {{path: string}} file */
  onTestFileStart({ path }) {
    this.run.write({ type: "file", file: path });
  }

  /**
   * @param {{path: string}} file
   * @param {FileResult} result
   */
  onTestFileResult({ path: file }, result) {
    const { write } = this.run;
    for (const test of result.testResults) {
      const names = [...test.ancestorTitles, test.title];
      const message = describe(test.failureMessages.join("\n"));
      const ran = test.status === "passed" || test.status === "failed";
      const outcome = ran ? outcomeOf(test.status === "passed", test.failing) : "skipped";
      write({ type: "test", file, names, outcome, message });
    }
    if (result.brokenControls) write({ type: "controls", file, broken: result.brokenControls });
    const error = result.testExecError && describe(result.failureMessage ?? result.testExecError);
    write({ type: "file_end", file, error: error ? String(error) : undefined });
  }

  /**
   * @param {unknown} _projects
   * @param {{wasInterrupted: boolean}} result
   */
  onRunComplete(_projects, { wasInterrupted }) {
    if (!wasInterrupted) this.run.write({ type: "end" });
  }
};
