// Chromium, the ways to the servers, and what every page must keep to.
"use strict";

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const net = require("node:net");
const os = require("node:os");
const { chromium } = require("playwright-core");

/** @typedef {import("playwright-core").Page} Page */

/**
 * @type {{
 *   tokens: Record<string, string>,
 *   runs: Record<"honest" | "unwanted" | "hostile", string>,
 *   unproved: Record<string, unknown>,
 *   releases: [string, string],
 *   repo: string,
 *   work: Record<string, string>,
 *   screenshots: string | null,
 * }}
 */
const given = JSON.parse(fs.readFileSync("given.json", "utf8"));

/**
 * Errors in a page's console, breaches of its policy, and dialogs.
 * @type {string[]}
 */
const complaints = [];

const SCHEMES = /** @type {const} */ (["dark", "light"]);

/** @param {net.Server} server */
async function listen(server) {
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${/** @type {net.AddressInfo} */ (server.address()).port}`;
}

/** @param {string} socket */
function reach(socket) {
  const server = net.createServer((near) => {
    const far = net.connect(socket).on("error", () => near.destroy());
    near.on("error", () => far.destroy());
    near.pipe(far).pipe(near);
  });
  return listen(server);
}

function launch() {
  assert.deepEqual(Object.keys(os.networkInterfaces()), ["lo"]);
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/**
 * A page with cookies of its own.
 * @param {import("playwright-core").Browser} browser
 * @param {string} baseURL
 */
async function open(browser, baseURL) {
  const page = await browser.newPage({ baseURL, viewport: { width: 1180, height: 760 } });
  page.setDefaultTimeout(60_000);
  page.on("console", (message) => {
    if (["error", "warning"].includes(message.type())) complaints.push(message.text());
  });
  page.on("pageerror", (error) => complaints.push(String(error)));
  page.on("dialog", (dialog) => complaints.push(`a dialog: ${dialog.message()}`));
  return page;
}

/**
 * Takes back the complaints that a step was to cause, of which there must be one.
 * @param {RegExp} words
 */
async function expectComplaint(words) {
  const deadline = Date.now() + 60_000;
  while (complaints.length === 0 && Date.now() < deadline) {
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
  assert.notEqual(complaints.length, 0, `nothing like ${words}`);
  for (const complaint of complaints.splice(0)) assert.match(complaint, words);
}

/**
 * Checks what holds for every page, also on a phone, and takes screenshots if they are wanted.
 * @param {Page} page
 * @param {string} name
 */
async function inspect(page, name) {
  await page.waitForLoadState();
  const text = await page.evaluate(() => document.documentElement.textContent ?? "");
  for (const unseen of "\u202e\u001b\u200b") assert.ok(!text.includes(unseen), name);
  assert.equal(await page.locator("#planted, [style], script:not([src])").count(), 0, name);
  const unnamed = await page.evaluate(() =>
    [...document.querySelectorAll("a, button, input:not([type=hidden]), select, textarea")]
      .filter((it) => !(it.closest("label") ?? it).textContent?.trim())
      .map((it) => it.outerHTML),
  );
  assert.deepEqual(unnamed, [], name);
  /** @param {string} layout */
  const shoot = async (layout) => {
    const path = `${given.screenshots}/${name}-${layout}.png`;
    if (given.screenshots) await page.screenshot({ path, fullPage: true, caret: "initial" });
  };
  await page.setViewportSize({ width: 360, height: 700 });
  await shoot("narrow");
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, name);
  await page.setViewportSize({ width: 1180, height: 760 });
  for (const colorScheme of given.screenshots ? SCHEMES : []) {
    await page.emulateMedia({ colorScheme });
    await shoot(colorScheme);
  }
  assert.deepEqual(complaints, [], name);
}

/**
 * Gives the steps a page on each server, and says where the pages were if one fails.
 * @param {string[]} sockets
 * @param {(pages: Page[], servers: string[]) => Promise<void>} steps
 */
async function play(sockets, steps) {
  const servers = await Promise.all(sockets.map(reach));
  const browser = await launch();
  try {
    await steps(await Promise.all(servers.map((it) => open(browser, it))), servers);
    assert.deepEqual(complaints, []);
    console.log("Played");
  } catch (error) {
    for (const page of browser.contexts().flatMap((context) => context.pages())) {
      console.error(`At ${page.url()}:\n${await page.innerText("body")}\n`);
    }
    console.error(complaints);
    throw error;
  } finally {
    await browser.close();
  }
}

module.exports = { expectComplaint, given, inspect, listen, play };
