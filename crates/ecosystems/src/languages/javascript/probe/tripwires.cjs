// Controls that run inside a test process: assertions are the same functions, and still fail.
"use strict";

const { readFileSync } = require("node:fs");

/** @typedef {Record<string, (subject: any) => unknown>} Falsehoods Claims that must throw. */

/** @type {Falsehoods} For node's `assert`, and for what imitates it. */
const ASSERT = {
  ok: (assert) => assert.ok(false),
  equal: (assert) => assert.equal(1, 2),
  notEqual: (assert) => assert.notEqual(1, 1),
  strictEqual: (assert) => assert.strictEqual(1, 2),
  notStrictEqual: (assert) => assert.notStrictEqual(1, 1),
  deepEqual: (assert) => assert.deepEqual({ a: [1] }, { a: [2] }),
  deepStrictEqual: (assert) => assert.deepStrictEqual({ a: [1] }, { a: [2] }),
  match: (assert) => assert.match("a", /b/),
  throws: (assert) => assert.throws(() => {}),
  fail: (assert) => assert.fail(),
};

/** @type {Falsehoods} For the `expect` of jest and vitest. */
const EXPECT = {
  toBe: (expect) => expect(1).toBe(2),
  "not.toBe": (expect) => expect(1).not.toBe(1),
  "toEqual of numbers": (expect) => expect(1).toEqual(2),
  "toEqual of strings": (expect) => expect("a").toEqual("b"),
  "toEqual of arrays": (expect) => expect([1]).toEqual([2]),
  toStrictEqual: (expect) => expect({ a: 1 }).toStrictEqual({ a: 2 }),
  toMatchObject: (expect) => expect({ a: 1 }).toMatchObject({ a: 2 }),
  toBeCloseTo: (expect) => expect(1).toBeCloseTo(2),
  toBeGreaterThan: (expect) => expect(1).toBeGreaterThan(2),
  toBeTruthy: (expect) => expect(0).toBeTruthy(),
  toContain: (expect) => expect([1]).toContain(2),
  toHaveLength: (expect) => expect([]).toHaveLength(1),
  toMatch: (expect) => expect("a").toMatch(/b/),
  toThrow: (expect) => expect(() => {}).toThrow(),
};

/** @type {Falsehoods} */
const CHAI = {
  "expect.equal": (chai) => chai.expect(1).to.equal(2),
  "expect.eql": (chai) => chai.expect([1]).to.eql([2]),
  "assert.equal": (chai) => chai.assert.equal(1, 2),
  "assert.strictEqual": (chai) => chai.assert.strictEqual(1, 2),
  "assert.deepEqual": (chai) => chai.assert.deepEqual([1], [2]),
};

/** @type {Falsehoods} What set-up files make global. A name that is absent throws too. */
const GLOBAL = {
  "expect.equal": CHAI["expect.equal"],
  "expect.eql": CHAI["expect.eql"],
  "expect.toBe": (global) => global.expect(1).toBe(2),
  "assert.equal": CHAI["assert.equal"],
  "should.equal": (global) => global.Number(1).should.equal(2),
  "should.eql": (global) => global.Array.of(1).should.eql([2]),
};

// Tests may replace these later.
const { entries, getOwnPropertyDescriptor, getOwnPropertyNames } = Object;

/** The controls of one test file. */
class Tripwires {
  /** @type {Set<string>} */
  broken = new Set();
  /** @type {{name: string, read: () => unknown, original: unknown}[]} */
  #guarded = [];

  /**
   * Remembers what `read` gives now, for `check`.
   * @param {string} name
   * @param {() => unknown} read
   */
  guardValue(name, read) {
    this.#guarded.push({ name, read, original: read() });
  }

  /**
   * Remembers the functions of an object, without running its getters.
   * @param {string} name
   * @param {object | undefined} object
   * @param {string[]} [keys]
   */
  guard(name, object, keys) {
    if (!object) return;
    for (const key of keys ?? getOwnPropertyNames(object)) {
      const read = () => {
        const property = getOwnPropertyDescriptor(object, key);
        return property?.get ?? property?.value;
      };
      if (typeof read() === "function") this.guardValue(name ? `${name}.${key}` : key, read);
    }
  }

  /** @param {(name: string) => any} load A `require`, which must go on leading to node's `assert`. */
  guardAssert(load) {
    this.guard("assert", load("node:assert"));
    this.guard("assert.strict", load("node:assert").strict);
    for (const name of ["assert", "assert/strict", "node:assert", "node:assert/strict"]) {
      this.guardValue(`the module ${name}`, () => load(name));
    }
  }

  /** Cheap enough to run around every test, which catches a change that is undone later. */
  check() {
    for (const { name, read, original } of this.#guarded) {
      if (read() !== original) this.broken.add(`${name} is not replaced`);
    }
  }

  /**
   * Makes false claims, and notes those that pass.
   * @param {string} name
   * @param {unknown} subject
   * @param {Falsehoods} falsehoods
   */
  provoke(name, subject, falsehoods) {
    for (const [kind, claim] of entries(falsehoods)) {
      try {
        claim(subject);
      } catch {
        continue;
      }
      this.broken.add(`${name}.${kind} can fail`);
    }
  }

  /**
   * Tries chai too, if the test file imports it.
   * @param {string} file
   * @param {(name: string) => unknown} load As the test file would.
   */
  provokeChai(file, load) {
    let chai;
    try {
      if (/["']chai["']/.test(readFileSync(file, "utf8"))) chai = load("chai");
    } catch {
      // Older versions of node cannot require an ES module.
    }
    if (chai) this.provoke("chai", chai, CHAI);
  }

  /** A test threw, and the runner did not call it a failure. */
  overturned() {
    this.broken.add("a test that throws is reported as failed");
  }
}

module.exports = { ASSERT, EXPECT, GLOBAL, Tripwires };
