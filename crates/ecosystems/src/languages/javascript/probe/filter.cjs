// Which tests are wanted, where only those whose ids contain certain texts are. In doubt, a test is.
"use strict";

const path = require("node:path");
const { place } = require("./journal.cjs");

const entries = place.filter.map((entry) => entry.replace(/^(?:\.\/)+/, ""));
const NAMES_A_FILE = /^.*?\.[cm]?[jt]sx?(?=::)|^\S*[._](?:test|spec)\.[cm]?[jt]sx?$/;

/** @param {string} file */
const relative = (file) => path.relative(place.root, file);
/** @param {string} text An entry may be written with dots, as Python's ids are. */
const dotted = (text) => text.replace(/::|\//g, ".");

/** @param {string} file */
function entriesFor(file) {
  return entries.filter((entry) => relative(file).endsWith(NAMES_A_FILE.exec(entry)?.[0] ?? ""));
}

/** @param {string} file Whether it may hold a wanted test. */
function wantsFile(file) {
  return entries.length === 0 || entriesFor(file).length > 0;
}

/**
 * A pattern for the names of the wanted tests in a file, however a runner joins them.
 * @param {string} file
 * @returns {string | undefined} Nothing if all are wanted.
 */
function namePattern(file) {
  if (entries.length === 0) return undefined;
  const start = `${relative(file)}::`;
  const patterns = entriesFor(file).map((entry) => {
    if (start.includes(entry) || dotted(start).includes(entry)) return "";
    let overlap = Math.min(entry.length, start.length);
    const ends = (/** @type {string} */ text) => text.endsWith(entry.slice(0, overlap));
    while (!ends(start) && !ends(dotted(start))) overlap -= 1;
    // Playwright's ids end with a project, which is no part of a test's name.
    const names = entry.slice(overlap).replace(/\[[^[]*$/, "");
    const words = names.split(/[^\p{L}\p{N}_]+/u).filter(Boolean);
    return words.join("[\\s\\S]*?");
  });
  if (patterns.includes("")) return undefined;
  return patterns.join("|") || "\\b\\B";
}

/**
 * @param {string} file
 * @param {string[]} names
 */
function wants(file, names) {
  const pattern = namePattern(file);
  return pattern === undefined || new RegExp(pattern).test(names.join(" "));
}

/**
 * For a runner that can be narrowed only by its arguments.
 * @param {string[]} all Every file that it might run.
 * @param {string[]} given Its arguments. If they name files, more would widen the run.
 * @returns {{files: string[], pattern?: string}} The files to add to them, and a pattern for names.
 */
function narrowed(all, given) {
  const wanted = all.filter(wantsFile);
  const patterns = new Set(wanted.map(namePattern));
  const canName = wanted.length < all.length && given.every((word) => word.startsWith("-"));
  const pattern = patterns.has(undefined) ? undefined : [...patterns].join("|");
  return { files: canName ? wanted : [], pattern };
}

module.exports = { isFiltered: entries.length > 0, namePattern, narrowed, wants, wantsFile };
