// Vitest's command line gets one more reporter, which arranges the rest.
"use strict";

const { realpathSync, existsSync } = require("node:fs");
const { beginRun } = require("./journal.cjs");

const RUNS_NO_TESTS = /^(?:list|bench|init|complete|doctor)$/;
const ONLY_PRINTS = /^(?:-h|--help|-v|--version|--clear-?cache|--list-?tags|--merge-?reports)\b/i;

/** @type {{run?: ReturnType<typeof beginRun>, namesReporter?: boolean, program?: string}} */
const invocation = {};

function watch() {
  const [, script, ...given] = process.argv;
  if (!script || !existsSync(script)) return;
  const program = realpathSync(script);
  if (!/\/vitest\/(?:vitest\.mjs|dist\/cli\.js)$/.test(program)) return;
  const options = given.includes("--") ? given.slice(0, given.indexOf("--")) : given;
  if (RUNS_NO_TESTS.test(options[0] ?? "") || options.some((it) => ONLY_PRINTS.test(it))) return;
  invocation.run = beginRun("vitest");
  invocation.program = program;
  invocation.namesReporter = options.some((option) => /^--reporter(?:=|$)/.test(option));
  // Vite may refuse a file outside the project, but leaves a data URL to node.
  const reporter = `export { default } from "file://${__dirname}/vitest-reporter.mjs"`;
  const url = `data:text/javascript;base64,${Buffer.from(reporter).toString("base64")}`;
  process.argv.splice(2 + options.length, 0, `--reporter=${url}`);
}

module.exports = { invocation, watch };
