// What a person does on any page.
"use strict";

const assert = require("node:assert/strict");
const { given } = require("./stage.cjs");

/** @typedef {import("playwright-core").Page} Page */

/** @type {(page: Page, name: string) => import("playwright-core").Locator} */
const button = (page, name) => page.getByRole("button", { name, exact: true });

/** @type {(page: Page, selector: string, hasText: string | RegExp) => Promise<void>} */
const sees = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();

/** @type {(page: Page, target: import("playwright-core").Locator) => Promise<unknown>} */
const follow = (page, target) => Promise.all([page.waitForEvent("load"), target.click()]);

/** @type {(page: Page, name: string | RegExp) => Promise<unknown>} */
const go = (page, name) => follow(page, page.getByRole("link", { name }).first());

/** @type {(page: Page, name: string) => Promise<void>} */
async function confirm(page, name) {
  await button(page, name).click();
  await follow(page, page.getByRole("alertdialog").getByRole("button", { name }));
}

/** @type {(page: Page, name: string, path: string) => Promise<void>} */
async function signIn(page, name, path) {
  await page.context().clearCookies();
  await page.goto(path);
  await page.getByLabel("Token").fill(given.tokens[name]);
  await Promise.all([page.waitForURL(path), page.keyboard.press("Enter")]);
}

/**
 * Calls the API of the page's server as the admin, behind the page's back.
 * @type {(page: Page, method: string, path: string, body?: object) => Promise<void>}
 */
async function call(page, method, path, body) {
  const headers = { authorization: `Bearer ${given.tokens.admin}` };
  const reply = await fetch(new URL(path, page.url()), {
    method,
    headers,
    body: JSON.stringify(body),
  });
  assert.ok(reply.ok, await reply.text());
}

/** @type {(page: Page) => Promise<string[]>} */
const listed = (page) => page.locator("#runs .lead code").allTextContents();

/**
 * A double click at its worst: the button's form is sent once beside the page and once by it.
 * Gives the page that the second leads to, as it came.
 * @type {(page: Page, selector: string) => Promise<string>}
 */
async function twice(page, selector) {
  const target = page.locator(selector);
  const { action, form } = await target.evaluate((it) => {
    const owner = /** @type {HTMLFormElement} */ (it.closest("form"));
    const fields = [...new FormData(owner)].map(([name, value]) => [name, String(value)]);
    const action = it.getAttribute("formaction") ?? owner.getAttribute("action") ?? "";
    return { action, form: Object.fromEntries(fields) };
  });
  // Held back until the click, or a refresh could take the button away in between.
  const address = new URL(action, page.url()).href;
  /** @type {Promise<number> | undefined} */
  let first;
  await page.route(
    address,
    async (route) => {
      const cookies = await page.context().cookies();
      const headers = { cookie: cookies.map((it) => `${it.name}=${it.value}`).join("; ") };
      const body = new URLSearchParams(form);
      const sent = fetch(address, { method: "POST", headers, body, redirect: "manual" });
      first = sent.then((reply) => reply.status);
      await route.continue();
    },
    { times: 1 },
  );
  const shown = page.waitForResponse(/\?done=/).then((reply) => reply.text());
  await follow(page, target);
  assert.equal(await first, 303);
  return shown;
}

module.exports = { button, call, confirm, follow, go, listed, sees, signIn, twice };
