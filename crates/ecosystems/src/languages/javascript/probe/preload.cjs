// Runs first in every node process under the test command, and waits for a runner to show itself.
"use strict";

const { isMainThread } = require("node:worker_threads");
const { insideTest } = require("./journal.cjs");

if (!insideTest() && !process.versions.bun && !process.versions.deno) {
  if (isMainThread) {
    require("./node.cjs").watch();
    require("./jest.cjs").watch();
    require("./vitest.cjs").watch();
    require("./mocha.cjs").watch();
    require("./playwright.cjs").watch();
  }
  require("./ava.cjs").watch();
}
