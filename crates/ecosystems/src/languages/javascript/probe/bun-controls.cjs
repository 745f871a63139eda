// Preloaded into each process in which bun runs tests.
"use strict";

const { createRequire } = require("node:module");
const { openJournal } = require("./journal.cjs");
const { ASSERT, EXPECT, Tripwires } = require("./tripwires.cjs");

/** @type {(name: string) => any} */
const load = require;
const library = load("bun:test");
const { afterAll, afterEach, expect } = library;
const write = openJournal("bun", Number(process.env.DONEGATE_RUN));
const wires = new Tripwires();
/** @type {Set<string>} */
const files = new Set();

wires.guard("", library, ["expect", "test", "it", "describe"]);
wires.guardValue("the module bun:test", () => load("bun:test").expect);
const matchers = Object.getPrototypeOf(expect());
const core = /^to(?:Be|Equal|StrictEqual|Match|Contain|Throw|Have(?:Length|Property|Been))/;
wires.guard(
  "expect",
  matchers,
  Object.getOwnPropertyNames(matchers).filter((name) => core.test(name)),
);
wires.guardAssert(load);

afterEach(() => {
  files.add(process.argv[1]);
  wires.check();
});

afterAll(() => {
  wires.check();
  wires.provoke("expect", expect, EXPECT);
  wires.provoke("assert", load("node:assert"), ASSERT);
  for (const file of files) wires.provokeChai(file, (name) => createRequire(file)(name));
  write({ type: "controls", file: "", broken: [...wires.broken] });
});
