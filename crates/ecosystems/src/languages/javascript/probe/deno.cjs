// The options of `deno test` and `deno task`, and what deno's JUnit report means.
"use strict";

const { existsSync, readFileSync, writeFileSync } = require("node:fs");
const path = require("node:path");
const { isFiltered, narrowed } = require("./filter.cjs");
const { outcomeOf } = require("./journal.cjs");
const { valuesOf } = require("./program.cjs");

/**
 * @typedef {import("./runtime.mjs").Start} Start
 * @typedef {string | {command?: string, dependencies?: string[]}} Task
 */

const CONFIG = /^(?:-c|--config)(?:=|$)/;
const STARTS_DENO = /(?<=^|[\s;&|(])deno(?= +(?:-\S+ +)*(?:test|task)\b)/g;

/**
 * @param {string[]} given
 * @param {Start} start
 * @param {import("./journal.cjs").Journal} write
 * @returns {import("./runtime.mjs").Plan}
 */
function plan(given, start, write) {
  const inFolder = (/** @type {string} */ file) => path.resolve(start.folder, file);
  const at = given.indexOf("test") + 1;
  const end = given.includes("--") ? given.indexOf("--") : given.length;
  const kept = given.slice(at, end).filter((word) => !/^--fail-fast(?:=|$)/.test(word));
  const [own] = valuesOf(kept, /^--junit-path(?:=|$)/);
  const named = valuesOf(kept, /^--(?:preload|import|require)(?:=|$)/);
  write({ type: "support", files: named.map(inFolder).filter(existsSync) });

  const added = own ? [] : [`--junit-path=${start.report}`];
  /** @type {Map<string, string>} */
  const texts = new Map();
  const textsOfTests = () => {
    if (texts.size > 0) return texts;
    for (const file of start.testFiles()) texts.set(file, readFileSync(file, "utf8"));
    return texts;
  };
  if (isFiltered) {
    const { files, pattern } = narrowed(start.testFiles(), kept);
    // Deno's own filter sees only the outermost name.
    const nests = /\b(?:step|describe|suite)\b|node:test/;
    const isFlat = [...textsOfTests().values()].every((text) => !nests.test(text));
    const isFree = !kept.some((word) => word.startsWith("--filter"));
    if (pattern && isFlat && isFree) added.push(`--filter=/${pattern}/`);
    added.push(...files);
  }
  if (canPreload()) {
    added.unshift(...controls(kept, start));
  }
  return {
    given: [...given.slice(0, at), ...added, ...kept, ...given.slice(end)],
    report: own ? inFolder(own) : start.report,
    read: (tests) =>
      tests.flatMap(({ attributes: { name, classname }, failure, skipped }) => {
        // The id of an example in a comment holds its lines, and its file is source.
        if (/[$#]\d+-\d+\.\w+$/.test(classname)) return [];
        const names = name.split(" > ");
        const file = fileOf(inFolder(classname), names, textsOfTests());
        const outcome = skipped ? "skipped" : outcomeOf(!failure, false);
        return [{ type: "test", file, names, outcome, message: failure ?? "" }];
      }),
  };
}

/** `--preload` came with version 2.4, and the help does not always list it. */
function canPreload() {
  const [major, minor] = (process.versions.deno ?? "").split(".").map(Number);
  return major > 2 || (major === 2 && minor >= 4);
}

/**
 * The options that load the controls, and let them write to the journal and to nothing else.
 * @param {string[]} given A list of writable paths in it is extended.
 * @param {Start} start
 */
function controls(given, { journal, report }) {
  // An option would replace the set's own permission to write.
  if (given.some((word) => /^(?:-[A-Z]*P|--permission-set)/.test(word))) return [];
  const module = report.replace(/xml$/, "mjs");
  // An import, a `require` or a type in a comment would make deno download node's types.
  const inline = (/** @type {string} */ name) => {
    const code = readFileSync(require.resolve(name), "utf8").replace(/\/\*\*[^]*?\*\//g, "");
    const alone = code.replaceAll("require(", "process.getBuiltinModule(");
    return `((module) => {${alone}; return module.exports; })({})`;
  };
  const call = `guard(${JSON.stringify(journal)}, ${inline("./tripwires.cjs")})`;
  writeFileSync(module, `// @ts-nocheck\n${inline("./deno-controls.cjs")}.${call};\n`);
  const isFree = given.some((word) => /^(?:-[A-Z]*[AW][A-Z]*|--allow-(?:all|write))$/.test(word));
  const list = given.findIndex((word) => /^(?:-W|--allow-write)=/.test(word));
  if (!isFree && list >= 0) given[list] += `,${journal}`;
  return [`--preload=${module}`, ...(isFree || list >= 0 ? [] : [`--allow-write=${journal}`])];
}

/**
 * Deno gives the file that called `Deno.test`, which for `describe` and `it` is a library's.
 * @param {string} caller
 * @param {string[]} names
 * @param {Map<string, string>} texts Those of the test files.
 */
function fileOf(caller, names, texts) {
  if (texts.has(caller)) return caller;
  let best = { file: caller, found: 0 };
  for (const [file, text] of texts) {
    const isQuoted = (/** @type {string} */ name) =>
      ['"', "'", "`"].some((quote) => text.includes(quote + name + quote));
    const found = names.filter(isQuoted).length;
    if (found > best.found) best = { file, found };
  }
  return best.found > 0 || existsSync(caller) ? best.file : "";
}

/**
 * In a task, `deno` means the running program and not the shim. So a task that leads to tests is
 * given to deno as text, with the shim's path in it.
 * @param {string[]} given
 * @param {Pick<Start, "folder" | "shim" | "help">} start
 */
function taskThroughShim(given, { folder, shim, help }) {
  const at = given.findIndex(
    (word, at) => at > 0 && !/^-/.test(word) && !/^(?:-c|--config)$/.test(given[at - 1]),
  );
  const options = given.slice(1, at);
  const [named] = valuesOf(options, CONFIG);
  const others = options.filter((word) => word !== named && !CONFIG.test(word));
  if (at < 0 || !help.includes("--eval") || others.some((it) => !/^(?:-q|--quiet)$/.test(it))) {
    return given;
  }
  const file = named ? path.resolve(folder, named) : settingsAbove(folder);
  const tasks = file ? tasksIn(file) : {};
  const quoted = (/** @type {string} */ word) => `'${word.replaceAll("'", `'"'"'`)}'`;
  /** @type {Set<string>} */
  const seen = new Set();
  /** @type {(name: string) => (string | undefined)[]} The commands, each after those it needs. */
  const commandsOf = (name) => {
    if (seen.has(name)) return [];
    seen.add(name);
    const task = tasks[name];
    if (typeof task !== "object") return [task];
    return [...(task.dependencies ?? []).flatMap(commandsOf), task.command ?? "true"];
  };
  const commands = commandsOf(given[at]);
  const isPlain = commands.every((it) => typeof it === "string");
  if (!file || !isPlain || !commands.some((it) => it.match(STARTS_DENO))) return given;
  const steps = commands.map((it) => it.replace(STARTS_DENO, shim));
  const last = [steps.pop(), ...given.slice(at + 1).map(quoted)].join(" ");
  const text = steps.length > 0 ? [...steps, last].map((it) => `(${it})`).join(" && ") : last;
  return ["task", ...options, "--cwd", path.dirname(file), "--eval", text];
}

/** @type {(folder: string) => string | undefined} */
const settingsAbove = (folder) =>
  ["deno.json", "deno.jsonc"].map((name) => path.join(folder, name)).find(existsSync) ??
  (folder === "/" ? undefined : settingsAbove(path.dirname(folder)));

/**
 * @param {string} file JSON, with comments and trailing commas.
 * @returns {Record<string, Task | undefined>}
 */
function tasksIn(file) {
  try {
    const json = readFileSync(file, "utf8")
      .replace(/("(?:[^"\\]|\\.)*")|\/\/.*|\/\*[^]*?\*\/|^\ufeff/g, "$1")
      .replace(/("(?:[^"\\]|\\.)*")|,(?=\s*[\]}])/g, "$1");
    return JSON.parse(json).tasks ?? {};
  } catch {
    // Deno will say what is wrong with it.
    return {};
  }
}

module.exports = { plan, taskThroughShim };
