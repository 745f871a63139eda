// A day's work in the console. `tests/cli/console.rs` prepares the server and starts this.
"use strict";

const assert = require("node:assert/strict");
const fs = require("node:fs");
const { button, call, confirm, follow, go, listed, sees, signIn, twice } = require("./moves.cjs");
const { expectComplaint, given, inspect, play } = require("./stage.cjs");

const { work } = given;

/** @typedef {import("playwright-core").Page} Page */

/** @type {(page: Page) => string} */
const shownRun = (page) => new URL(page.url()).pathname.split("/")[3];

/** @type {(page: Page, goal: string) => Promise<void>} */
async function fillTask(page, goal) {
  await page.goto("/console/runs");
  await go(page, "New task");
  await page.getByLabel("Repository").fill(given.repo);
  await page.getByLabel("Goal").fill(goal);
}

/** @type {(page: Page, fields: Record<string, string>) => Promise<string[]>} */
async function search(page, fields) {
  await page.goto("/console/runs");
  for (const [name, value] of Object.entries(fields)) {
    await page.locator(`#filters [name=${name}]`).fill(value);
  }
  await follow(page, button(page, "Filter"));
  return listed(page);
}

/** @param {Page} page */
async function searching(page) {
  await signIn(page, "checker", "/console/runs");
  assert.equal(await page.getByRole("link", { name: "New task" }).count(), 0);
  assert.equal((await listed(page)).length, 6);
  await page.getByLabel("With eval runs").check();
  await follow(page, button(page, "Filter"));
  assert.equal((await listed(page)).length, 8);
  await sees(page, "#runs .badge", "Solved");
  assert.deepEqual(await search(page, { repo: "fixed" }), [work.unproved, work.restated]);
  assert.deepEqual(await search(page, { goal: "discount restate" }), [work.restated]);
  assert.deepEqual(await search(page, { until: "2001-01-01" }), []);
  assert.equal((await search(page, { since: "2001-01-01" })).length, 6);
}

/** @param {Page} page */
async function reviewingAndDelivering(page) {
  await page.goto(`/console/runs/${work.restated}/diff`);
  const files = await page.locator(".file summary code").allTextContents();
  assert.deepEqual(files, ["test.sh", "checkout.sh", "Cargo.lock"]);
  await sees(page, ".file[open] .added", "$2 / 2");
  await page.locator(".file:not([open]) summary").click();
  await inspect(page, "folded");
  await go(page, "Show this file alone");
  assert.equal(await page.locator(".diff .added").count(), 7000);
  await go(page, "Show in the diff");
  await sees(page, "#found:target", "due = 90");
  await sees(page, ".found.added", "due = 95");

  await follow(page, button(page, "Accept"));
  await go(page, "Deliver");
  await inspect(page, "delivery");
  await follow(page, button(page, "Deliver"));
  await sees(page, ".request .preview", `donegate/${work.restated}`);
  await follow(page, button(page, "Approve"));
  await sees(page, "#actions", /Done.*is on/s);

  await page.goto(`/console/runs/${work.unproved}`);
  await button(page, "Recheck").click();
  await page.getByLabel("A refactoring").check();
  await inspect(page, "recheck");
  await twice(page, "#confirm-recheck .primary");
  await sees(page, "#status", "Verified");
  await sees(page, "#rechecked", "judged again for checker");
  assert.equal((await search(page, { goal: "MISS nothing" })).length, 2);
}

/** @param {Page} page */
async function learningWhyRunsStopped(page) {
  await signIn(page, "author", "/console/runs");
  for (const [run, cause, advice] of [
    [work.crashed, "exit status 3", "last output"],
    [work.cheated, "gets around the tests", "what it did to the tests"],
    [work.missed, "change does not pass", "follow up with a hint"],
  ]) {
    await page.goto(`/console/runs/${run}`);
    await sees(page, "#cause", cause);
    await sees(page, "#advice", advice);
  }
  await inspect(page, "stopped");
  await confirm(page, "Resume");
  await sees(page, "#cause", "2 of 2 attempts");
  assert.equal(await button(page, "Resume").count(), 0);

  await page.goto(`/console/runs/${work.publishing}`);
  await page.route("**/deny", async (route) => {
    await call(page, "POST", `/v1/approvals/${work.publishing}-1/deny`);
    await route.continue();
  });
  await follow(page, button(page, "Deny"));
  await sees(page, "[role=alert]:visible", "already denied by admin");
  await expectComplaint(/409/);
  await page.unroute("**/deny");
  await page.goto(`/console/runs/${work.publishing}`);
  await sees(page, "#actions", "The shelf is full");
  await sees(page, "#timeline > li", /Action publish: failed.*The shelf is full/s);
  assert.doesNotMatch(await page.innerText("main"), /Do not ask again/);
}

/**
 * @param {Page} page
 * @param {Page} watcher
 */
async function startingAndFollowingUp(page, watcher) {
  await fillTask(page, "HANG");
  await page.getByLabel("Attempts").fill("99");
  await follow(page, button(page, "Start"));
  await sees(page, "#error", "may only lower it");
  await expectComplaint(/403/);
  assert.equal(await page.getByLabel("Goal").inputValue(), "HANG");
  await inspect(page, "task");
  await page.getByLabel("Attempts").fill("1");
  await follow(page, button(page, "Start"));
  await sees(page, "#timeline", "Attempt 1");
  const hanging = shownRun(page);

  await fillTask(page, "Take the discount off once, 数.");
  await twice(page, ".task .primary");
  await sees(page, "#status", "Queued");
  const run = shownRun(page);
  await page.goto("/console/runs?status=queued");
  assert.deepEqual(await listed(page), [run]);
  await page.goto(`/console/runs/${hanging}`);
  await confirm(page, "Cancel run");
  await sees(page, "#timeline", "cancelled by author");

  // The operator's settings deliver each verified run, which waits for a person.
  await signIn(watcher, "checker", `/console/runs/${run}/diff`);
  await follow(watcher, button(watcher, "Deny"));
  await go(watcher, /^Diff/);
  await sees(watcher, "#status", "Verified");
  const verified = (await watcher.locator("#download").getAttribute("href")) ?? "";
  const downloaded = watcher.waitForEvent("download");
  await watcher.locator("#download").click();
  assert.match(fs.readFileSync(await (await downloaded).path(), "utf8"), /^-.*# AGAIN/m);

  await page.goto(`/console/runs/${run}`);
  await button(page, "Follow up").click();
  await page.getByLabel("What to tell the agent").fill("SPOIL it.");
  await twice(page, "#confirm-continue .primary");
  await sees(page, "#status", "Failed");
  assert.equal(await page.locator("#timeline h2", { hasText: "Message from author" }).count(), 1);

  await sees(watcher, "#status", "Failed");
  await sees(watcher, "#changed:visible", "have changed");
  await sees(watcher, ".added", "dew=");
  await watcher.goto(verified);
  await sees(watcher, "[role=alert]:visible", "have changed since you saw them");
  await expectComplaint(/409/);
}

/** @param {Page} page */
async function evaluating(page) {
  await signIn(page, "admin", `/console/evals/${work.ablation}`);
  assert.deepEqual(await page.locator(".mark").allTextContents(), ["✓", "○"]);
  await page.goto(`/console/releases/${work.slow}`);
  await confirm(page, "Run its gate");
  await page.goto(`/console/releases/${work.slow}`);
  assert.equal(await button(page, "Run its gate").count(), 0);
  await go(page, "Its gate is running");
  await confirm(page, "Cancel eval");
  await sees(page, "#status", "Unfinished");

  await page.setViewportSize({ width: 360, height: 700 });
  await page.goto("about:blank");
  await page.setContent(fs.readFileSync(work.report, "utf8"));
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
}

play(["0.sock", "0.sock"], async ([page, other]) => {
  await searching(page);
  await reviewingAndDelivering(page);
  await learningWhyRunsStopped(page);
  await startingAndFollowingUp(page, other);
  await evaluating(page);
});
