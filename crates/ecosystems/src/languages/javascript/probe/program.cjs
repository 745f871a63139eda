// What this process was started with, and what it loads.
"use strict";

const { existsSync, realpathSync } = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");
const { isOwn } = require("./journal.cjs");

const PRELOADS = /^(?:-r|--require|--import|--(?:experimental-)?loader|--test-global-setup)(?:=|$)/;

const [, script, ...given] = process.argv;
/** The real path of the script that node runs. */
const program = script && existsSync(script) ? realpathSync(script) : "";
/** Its arguments, up to any `--`. */
const options = given.includes("--") ? given.slice(0, given.indexOf("--")) : given;

/** @param {string} option */
function addOption(option) {
  process.argv.splice(2 + options.length, 0, option);
}

/** @param {string} specifier */
function resolveOwn(specifier) {
  try {
    return [createRequire(path.resolve("index.js")).resolve(specifier)].filter(isOwn);
  } catch {
    return [];
  }
}

/**
 * @param {string[]} words
 * @param {RegExp} option Matches the option's name, and its `=` if it has one.
 */
function valuesOf(words, option) {
  return words.flatMap((word, index) =>
    option.test(word) ? [word.replace(option, "") || (words[index + 1] ?? "")] : [],
  );
}

/** @param {unknown[]} names Paths from the working folder, and packages, which are left out. */
function ownFiles(names) {
  return names.flat().flatMap((it) => (typeof it === "string" ? resolveOwn(path.resolve(it)) : []));
}

/** The repository's files that node itself was told to load first. */
function preloadedFiles() {
  return valuesOf(process.execArgv, PRELOADS).flatMap(resolveOwn);
}

/**
 * Shows `see` what each matching `require` gives. It may return something else in its place.
 * @param {RegExp} pattern
 * @param {(exported: any, parent: string) => unknown} see
 */
function onRequire(pattern, see) {
  /** @type {any} */
  const Module = require("node:module");
  const load = Module._load;
  /** @type {(request: string, parent: NodeJS.Module | undefined, ...rest: unknown[]) => any} */
  Module._load = function (request, parent, ...rest) {
    const exported = load.call(this, request, parent, ...rest);
    return pattern.test(request) ? (see(exported, parent?.filename ?? "") ?? exported) : exported;
  };
}

/**
 * Replaces a method, if it exists, by one that is also handed the original.
 * @param {any} object
 * @param {string} name
 * @param {(self: any, original: (...given: any[]) => any, ...given: any[]) => unknown} instead
 */
function around(object, name, instead) {
  const original = object[name];
  if (!original) return;
  object[name] = function (/** @type {unknown[]} */ ...given) {
    return instead(this, original.bind(this), ...given);
  };
}

module.exports = {
  addOption,
  around,
  onRequire,
  options,
  ownFiles,
  preloadedFiles,
  program,
  valuesOf,
};
