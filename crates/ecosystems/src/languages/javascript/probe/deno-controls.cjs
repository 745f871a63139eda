// Preloaded before each test file of deno. It may write to the journal, and read nothing.
"use strict";

/**
 * @param {string} journal
 * @param {typeof import("./tripwires.cjs")} tripwires
 */
function guard(journal, tripwires) {
  const { Deno, addEventListener } = /** @type {any} */ (globalThis);
  const { writeTextFileSync, mainModule } = Deno;
  const { stringify } = JSON;
  if (!mainModule.startsWith("file:") || /[$#]\d+-\d+\.\w+$/.test(mainModule)) return;
  if (Deno.permissions.querySync({ name: "write", path: journal }).state !== "granted") return;
  /** @type {import("./journal.cjs").Journal} */
  const write = (entry) => writeTextFileSync(journal, `${stringify(entry)}\n`, { append: true });
  const assert = require("node:assert");
  const file = require("node:url").fileURLToPath(mainModule);
  const wires = new tripwires.Tripwires();
  wires.guard("Deno", Deno, ["test"]);
  wires.guard("assert", assert);
  wires.guard("assert.strict", assert.strict);
  // The standard library's assertions cannot be replaced, but they compare with these.
  wires.guard("Object", Object, ["is", "keys"]);
  wires.guard("Reflect", Reflect, ["ownKeys"]);

  write({ type: "file", file });
  /** @param {{error?: any, reason?: any}} event */
  const uncaught = ({ error, reason }) => {
    const message = String((error ?? reason)?.stack ?? error ?? reason).slice(0, 8000);
    write({ type: "uncaught", file, message: message.replace(/\p{Surrogate}/gu, "\ufffd") });
  };
  addEventListener("error", uncaught);
  addEventListener("unhandledrejection", uncaught);
  addEventListener("load", () => {
    wires.check();
    write({ type: "file_end", file });
  });
  Deno.test.afterEach?.(() => wires.check());
  addEventListener("unload", () => {
    wires.check();
    wires.provoke("assert", assert, tripwires.ASSERT);
    write({ type: "controls", file: "", broken: [...wires.broken] });
  });
}

module.exports = { guard };
