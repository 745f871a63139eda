// Runs `bun test` or `deno test` with a JUnit report and controls, and writes the journal from it.
// The runtime itself runs this, since a project that uses one may have no node.

import { spawn, spawnSync } from "node:child_process";
import { readFileSync, readdirSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { constants } from "node:os";
import path from "node:path";
import process from "node:process";
import { fileURLToPath } from "node:url";
import { stripVTControlCharacters } from "node:util";

const require = createRequire(import.meta.url);
/** @type {typeof import("./journal.cjs")} */
const { absolute, describe, journalPath, openJournal } = require("./journal.cjs");

/**
 * @typedef {{suites: string[], attributes: Record<string, string>, failure?: string,
 *   skipped: boolean}} Case
 * @typedef {{folder: string, shim: string, help: string, journal: string, report: string,
 *   testFiles: () => string[]}} Start
 * @typedef {{given: string[], report: string,
 *   read: (tests: Case[], printed: string) => import("./journal.cjs").Entry[]}} Plan
 */

const MOST_PRINTED = 1 << 20;
const TEST_FILE = /(?:[/._](?:test|spec)|\/__tests__\/.*)\.[cm]?[jt]sx?$/;
const ENTITIES = /** @type {Record<string, string>} */ ({
  lt: "<",
  gt: ">",
  amp: "&",
  quot: '"',
  apos: "'",
});

const [name, shim, real, folder, ...given] = process.argv.slice(2);
const runner = name === "bun" ? "bun" : "deno";
const subcommand = given.find(
  (word, at) => !/^-/.test(word) && !/^(?:--cwd|-c|--config)$/.test(given[at - 1]),
);

if (runner === "deno" && subcommand === "task") {
  passOn(require("./deno.cjs").taskThroughShim(given, { folder, shim, help: helpOf("task") }));
}
const help = subcommand === "test" ? helpOf("test") : "";
if (!/--reporter-outfile|--junit-path/.test(help)) passOn(given);
if (given.some((it) => /^(?:-h|--help|--no-run)$/.test(it))) passOn(given);
await runTests();

/** @param {string} subcommand Its options differ from one version to the next. */
function helpOf(subcommand) {
  const { stdout, stderr } = spawnSync(real, [subcommand, "--help"], {
    cwd: folder,
    encoding: "utf8",
  });
  return `${stdout}${stderr}`;
}

/** @param {string[]} words */
function passOn(words) {
  const { status, signal } = spawnSync(real, words, { cwd: folder, stdio: "inherit" });
  process.exit(statusOf(status, signal));
}

/**
 * @param {number | null} status
 * @param {NodeJS.Signals | null} signal
 */
function statusOf(status, signal) {
  return signal ? 128 + constants.signals[signal] : (status ?? 1);
}

async function runTests() {
  const [write, journal] = [openJournal(runner), journalPath(runner, process.pid)];
  write({ type: "start" });
  /** @type {string[] | undefined} */
  let files;
  const testFiles = () => (files ??= testFilesIn(folder));
  const report = fileURLToPath(new URL(`${process.pid}.xml`, import.meta.url));
  const start = { folder, shim, help, journal, report, testFiles };
  /** @type {Plan} */
  const plan = require(`./${runner}.cjs`).plan(given, start, write);
  rmSync(plan.report, { force: true });

  const env = { ...process.env, DONEGATE_INSIDE_TEST: "1", DONEGATE_RUN: String(process.pid) };
  const child = spawn(real, plan.given, {
    cwd: folder,
    env,
    stdio: ["inherit", "inherit", "pipe"],
  });
  let errors = "";
  child.stderr.on("data", (/** @type {Buffer} */ bytes) => {
    process.stderr.write(bytes);
    errors = `${errors}${bytes}`.slice(-MOST_PRINTED);
  });
  // Not `close`: a process that a test has left running may hold the pipe for ever.
  const status = await new Promise((done) => child.on("exit", (...end) => done(statusOf(...end))));
  await new Promise((done) => {
    const limit = setTimeout(done, child.stderr.readableEnded ? 0 : 1000);
    child.stderr.on("end", () => done(clearTimeout(limit)));
  });

  const [xml, printed] = [textOf(plan.report), stripVTControlCharacters(errors)];
  const entries = plan.read(casesOf(xml), printed);
  for (const entry of entries) {
    if ("message" in entry) entry.message = absolute(describe(entry.message).trim(), folder);
    write(entry);
  }
  const foundNone =
    /^(?:error: )?(?:No test modules found|No tests found|0 test files matching)/m.test(printed);
  const isWhole = xml.includes("</testsuites>") || /<testsuites[^>]*\/>/.test(xml);
  if (entries.length === 0 && status !== 0 && !foundNone) {
    write({ type: "error", message: describe(printed) });
  }
  if (isWhole || (status !== 0 && status < 128) || foundNone) write({ type: "end" });
  process.stderr.write("", () => process.exit(status));
}

/**
 * @param {string} folder
 * @returns {string[]}
 */
function testFilesIn(folder) {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const file = path.join(folder, entry.name);
    if (/^(?:\.|node_modules$)/.test(entry.name)) return [];
    return entry.isDirectory() ? testFilesIn(file) : [file].filter((it) => TEST_FILE.test(it));
  });
}

/** @param {string} file */
function textOf(file) {
  try {
    return readFileSync(file, "utf8");
  } catch {
    return "";
  }
}

/**
 * Both runtimes escape every `<` and `>` that is not markup.
 * @param {string} xml
 */
function casesOf(xml) {
  /** @type {Case[]} */
  const cases = [];
  /** @type {string[]} */
  const suites = [];
  for (const [, tag, rest, text] of xml.matchAll(/<(\/?\w+)([^>]*)>([^<]*)/g)) {
    const pairs = [...rest.matchAll(/([\w-]+)="([^"]*)"/g)];
    const attributes = Object.fromEntries(pairs.map(([, key, value]) => [key, unescaped(value)]));
    const last = cases.at(-1);
    if (tag === "testsuite" && !rest.endsWith("/")) suites.push(attributes.name);
    else if (tag === "/testsuite") suites.pop();
    else if (tag === "testcase") cases.push({ suites: [...suites], attributes, skipped: false });
    else if (last && tag === "skipped") last.skipped = true;
    else if (last && (tag === "failure" || tag === "error")) {
      last.failure = unescaped(text).trim() || attributes.message || attributes.type || "failed";
    }
  }
  return cases;
}

/** @param {string} text */
function unescaped(text) {
  return text.replace(/&(?:#(x?[\da-f]+)|(\w+));/gi, (whole, number, name) =>
    number ? String.fromCodePoint(Number(`0${number}`)) : (ENTITIES[name] ?? whole),
  );
}
