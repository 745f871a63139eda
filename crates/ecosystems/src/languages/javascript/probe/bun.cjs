// The options of `bun test`, and what its JUnit report means.
"use strict";

const { existsSync, readFileSync } = require("node:fs");
const path = require("node:path");
const { isFiltered, narrowed } = require("./filter.cjs");
const { outcomeOf } = require("./journal.cjs");
const { valuesOf } = require("./program.cjs");

/**
 * @param {string[]} given
 * @param {import("./runtime.mjs").Start} start
 * @param {import("./journal.cjs").Journal} write
 * @returns {import("./runtime.mjs").Plan}
 */
function plan(given, start, write) {
  const folder = path.resolve(start.folder, valuesOf(given, /^--cwd(?:=|$)/)[0] ?? "");
  const inFolder = (/** @type {string} */ file) => path.resolve(folder, file);
  const [own] = valuesOf(given, /^--reporter-outfile(?:=|$)/);
  const report = own ? inFolder(own) : start.report;
  const named = valuesOf(given, /^(?:-[rc]|--(?:preload|require|import|config))(?:=|$)/);
  const files = [...named, ...preloadsOf(inFolder("bunfig.toml"))].map(inFolder);
  write({ type: "support", files: files.filter(existsSync) });

  const at = given.indexOf("test") + 1;
  const kept = given.slice(at).flatMap((word, index, all) => {
    const [before, after] = [all[index - 1], all[index + 1]];
    if (/^--bail(?:=|$)/.test(word) || (before === "--bail" && /^\d+$/.test(word))) return [];
    if (word === "--reporter=dots" || (before === "--reporter" && word === "dots"))
      return ["--dots"];
    return word === "--reporter" && after === "dots" ? [] : [word];
  });
  const added = ["--reporter=junit", `--reporter-outfile=${report}`];
  added.push(`--preload=${require.resolve("./bun-controls.cjs")}`);
  if (isFiltered && folder === start.folder) {
    const { files, pattern } = narrowed(start.testFiles(), kept);
    kept.push(...files.map((file) => `./${path.relative(folder, file)}`));
    const isFree = !kept.some((word) => /^(?:-t|--test-name-pattern|--grep)/.test(word));
    if (pattern && isFree) added.push(`--test-name-pattern=${pattern}`);
    if (start.help.includes("--pass-with-no-tests")) added.push("--pass-with-no-tests");
  }
  return {
    given: [...given.slice(0, at), ...added, ...kept],
    report,
    read(tests, printed) {
      const entries = tests.map((it) => entryOf(it, inFolder(it.attributes.file ?? it.suites[0])));
      addPrinted(entries, printed, inFolder);
      return entries;
    },
  };
}

/**
 * Older versions report neither why a test failed nor a file that did not load, and only print it.
 * No printed text makes a test pass.
 * @param {import("./journal.cjs").Entry[]} entries
 * @param {string} printed
 * @param {(file: string) => string} inFolder
 */
function addPrinted(entries, printed, inFolder) {
  const [, ...parts] = printed.split(/^(\S.*\.[cm]?[jt]sx?):\n/m);
  for (let at = 0; at < parts.length; at += 2) {
    const [file, text] = [inFolder(parts[at]), parts[at + 1]];
    const own = entries.filter((it) => "file" in it && it.file === file);
    const [, error] = /^# Unhandled error between tests\n-+\n([^]*?)\n-{9,}$/m.exec(text) ?? [];
    if (error && own.length === 0 && existsSync(file)) {
      entries.push({ type: "error", file, message: error });
    }
    for (const test of own) {
      if (test.type !== "test" || test.outcome !== "failed" || test.message.includes("\n"))
        continue;
      const end = text.indexOf(`(fail) ${test.names.join(" > ")}`);
      const before = text.slice(0, Math.max(end, 0)).split(/^\((?:pass|fail|skip|todo)\) .*\n/m);
      test.message = before.at(-1)?.trim() || test.message;
    }
  }
}

/** @param {string} file */
function preloadsOf(file) {
  if (!existsSync(file)) return [];
  try {
    const { preload = [], test } = require(file);
    return [preload, test?.preload ?? []].flat();
  } catch {
    // Bun will say what is wrong with it.
    return [];
  }
}

/**
 * @param {import("./runtime.mjs").Case} test
 * @param {string} file
 * @returns {import("./journal.cjs").Entry}
 */
function entryOf({ suites, attributes: { name, line }, failure, skipped }, file) {
  // Bun makes up a test for a file that does not load, and for a hook that fails.
  if (failure && !line && /^\(.*\)$/.test(name)) return { type: "error", file, message: failure };
  // Its report does not tell an expected failure from a pass.
  const marked = /\b(?:test|it)(?:\.\w+)*\.failing\b/.test(linesOf(file)[Number(line) - 1] ?? "");
  const outcome = skipped ? "skipped" : outcomeOf(!failure, marked);
  return { type: "test", file, names: [...suites.slice(1), name], outcome, message: failure ?? "" };
}

/** @type {Map<string, string[]>} */
const known = new Map();

/** @param {string} file */
function linesOf(file) {
  const lines = known.get(file) ?? (existsSync(file) ? readFileSync(file, "utf8").split("\n") : []);
  known.set(file, lines);
  return lines;
}

module.exports = { plan };
