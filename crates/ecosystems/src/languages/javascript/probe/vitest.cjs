// Vitest's command line gets one more reporter, which arranges the rest.
"use strict";

const { beginRun } = require("./journal.cjs");
const { addOption, options, program } = require("./program.cjs");

const RUNS_NO_TESTS = /^(?:list|bench|init|complete|doctor)$/;
const ONLY_PRINTS = /^(?:-h|--help|-v|--version|--clear-?cache|--list-?tags|--merge-?reports)\b/i;

/** @type {{run?: ReturnType<typeof beginRun>, namesReporter?: boolean, program?: string}} */
const invocation = {};

function watch() {
  if (!/\/vitest\/(?:vitest\.mjs|dist\/cli\.js)$/.test(program)) return;
  if (RUNS_NO_TESTS.test(options[0] ?? "") || options.some((it) => ONLY_PRINTS.test(it))) return;
  invocation.run = beginRun("vitest");
  invocation.program = program;
  invocation.namesReporter = options.some((option) => /^--reporter(?:=|$)/.test(option));
  // Vite may refuse a file outside the project, but leaves a data URL to node.
  const reporter = `export { default } from "file://${__dirname}/vitest-reporter.mjs"`;
  const url = `data:text/javascript;base64,${Buffer.from(reporter).toString("base64")}`;
  addOption(`--reporter=${url}`);
}

module.exports = { invocation, watch };
