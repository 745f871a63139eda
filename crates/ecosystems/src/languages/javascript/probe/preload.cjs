// Runs first in every node process under the test command, and waits for a runner to show itself.
"use strict";

const { isMainThread } = require("node:worker_threads");
const { insideTest } = require("./journal.cjs");

if (isMainThread && !insideTest()) {
  require("./node.cjs").watch();
  require("./jest.cjs").watch();
  require("./vitest.cjs").watch();
}
