// The console as a team uses it. `tests/cli/console.rs` prepares the servers and starts this.
"use strict";

const assert = require("node:assert/strict");
const http = require("node:http");
const { button, call, confirm, follow, go, listed, sees, signIn, twice } = require("./moves.cjs");
const stage = require("./stage.cjs");

const { expectComplaint, given, inspect } = stage;
const { honest, hostile, unwanted } = given.runs;

/** @typedef {import("playwright-core").Page} Page */

/** How the hostile agent's text must read. */
const SPELT = String.raw`<img id=planted src=x onerror=alert(1)>\u{202e}\u{1b}[2J\u{200b}{{7*7}}`;

/** @param {Page} page */
async function signingInAndFiltering(page) {
  await page.goto("/");
  await page.getByLabel("Token").fill("planted-but-wrong");
  await follow(page, button(page, "Sign in"));
  await sees(page, "[role=alert]:visible", "not known here");
  await expectComplaint(/403/);
  await inspect(page, "sign-in");
  await signIn(page, "viewer", "/console/runs?limit=2");
  const session = (await page.context().cookies()).find((it) => it.name === "donegate_session");
  assert.deepEqual([session?.httpOnly, session?.sameSite], [true, "Strict"]);
  assert.deepEqual(await listed(page), [hostile, unwanted]);
  await go(page, "Older");
  assert.deepEqual(await listed(page), [honest]);
  await page.getByLabel("Status").selectOption("waiting");
  await page.getByLabel("Submitter").fill(" CI ");
  await page.getByLabel("Repository").fill(given.repo);
  await follow(page, button(page, "Filter"));
  assert.deepEqual(await listed(page), [unwanted]);
  await page.getByLabel("Repository").fill('/"><b id=planted>');
  await follow(page, button(page, "Filter"));
  await sees(page, "#empty", "No runs match");
  await inspect(page, "no-runs");
  await go(page, "Clear");
  await sees(page, "#runs", SPELT);
  await inspect(page, "runs");
}

/** @param {Page} page */
async function readingARun(page) {
  await go(page, /Checkout takes/);
  await page.keyboard.press("Tab");
  await sees(page, ":focus", "Skip to the content");
  await sees(page, ".step header", /\d in.*\d out.*\$0\.\d{4}/s);
  await page.locator("#call-2 summary").press("Enter");
  await sees(page, "#call-2 pre", "due 80, not 90");
  await page.locator(":focus").blur();
  await inspect(page, "run");
  await page.locator("#context-2 summary").press("Enter");
  await sees(page, "#context-2 tr", /rules.*AGENTS\.md/s);
  await inspect(page, "context");
  await go(page, "The whole request");
  await sees(page, "#request", "Amounts are whole cents.");
  await page.goto(`/console/runs/${honest}/evidence`);
  await sees(page, "#verdict", "fails without the change and succeeds with it");
  await inspect(page, "evidence");
}

/**
 * @param {Page} watcher
 * @param {Page} page It is on the other server.
 */
async function decidingWhileAnotherWatches(watcher, page) {
  await watcher.goto(`/console/runs/${hostile}`);
  assert.equal(await watcher.locator("main button").count(), 0);
  await sees(watcher, ".step .text", SPELT);
  await watcher.locator("#call-1 summary").press("Enter");

  await signIn(page, "author", "/console/approvals");
  await sees(page, `#request-${hostile}-1 .preview`, SPELT);
  await inspect(page, "inbox");
  const draft = page.locator(`#request-${unwanted}-1 textarea`);
  await draft.fill("Half a thought");
  await page.locator(`#request-${hostile}-1 textarea`).fill("欧元\n<b>only</b>");
  const answered = page.waitForResponse(/done=answer/).then((reply) => reply.text());
  await follow(page, button(page, "Answer").first());
  assert.match(await answered, /Answered by author\. The run goes on/);
  await sees(page, `#request-${hostile}-2`, "someone else must approve");
  await page.locator("#done").waitFor({ state: "detached" });
  assert.equal(await draft.inputValue(), "Half a thought");
  assert.equal(await button(page, "Approve").count(), 0);

  await sees(watcher, "#timeline", "Answered by author");
  await sees(watcher, `#request-${hostile}-2 .preview`, SPELT);
  await signIn(page, "checker", "/console/approvals");
  await inspect(page, "approval");
  await forging(page, `/console/approvals/${hostile}-2/approve`);
  assert.match(await twice(page, "[formaction$='/approve']"), /Approved by checker/);

  await sees(watcher, "#status", "Verified");
  await sees(watcher, "#timeline", "Approved by checker");
  // So the page was neither loaded again nor rebuilt.
  await sees(watcher, "#call-1[open] > summary:focus", "ask_user");
  await sees(watcher, "#call-1 pre", "<b>only</b>");
  await inspect(watcher, "hostile");
  await go(watcher, /^Diff/);
  await sees(watcher, ".file summary", String.raw`<i id=planted>\u{202e}数.txt`);
  await sees(watcher, ".added", SPELT);
  await sees(watcher, ".removed", "# AGAIN");
  await inspect(watcher, "diff");
}

/** @type {(page: Page, action: string) => Promise<void>} */
async function forging(page, action) {
  const inbox = page.url();
  const field = page.locator(".request [name=csrf]").first();
  // Another port is the same site, so the cookie goes along. This one even knows the form's token.
  const html = `<link rel=icon href=data:,><a href="${inbox}">Inbox</a>
    <form method=post action="${new URL(action, inbox)}">
    <input name=csrf value=${await field.inputValue()}><button>Approve</button></form>`;
  const other = await stage.listen(
    http.createServer((_, reply) => reply.setHeader("content-type", "text/html").end(html)),
  );
  await page.goto(other);
  await follow(page, button(page, "Approve"));
  await sees(page, "[role=alert]:visible", "another site");
  await expectComplaint(/403/);
  await inspect(page, "error");
  // A link from another site has no cookie, and must still find the session.
  await page.goto(other.replace("127.0.0.1", "localhost"));
  await page.getByRole("link").click();
  await sees(page, "h1", "Approvals");

  await page.route(`**${action}`, (route) => route.continue({ postData: "csrf=0" }), { times: 1 });
  await follow(page, button(page, "Approve"));
  await sees(page, "[role=alert]:visible", "out of date");
  await expectComplaint(/403/);
  await page.goto(inbox);
  // Markup that did get into a page could do nothing there.
  await assert.rejects(page.addScriptTag({ content: "document.title = 'planted'" }));
  await expectComplaint(/TrustedScript|Content Security Policy/);
}

/** @param {Page} page */
async function denyingAndCancelling(page) {
  await signIn(page, "ci", `/console/runs/${unwanted}`);
  await page.locator("[data-guard] button:enabled").first().waitFor();
  await page.evaluate(() => {
    const note = () => (document.documentElement.dataset.guarded = "");
    new MutationObserver(note).observe(document, { subtree: true, attributeFilter: ["disabled"] });
  });
  await call(page, "POST", `/v1/approvals/${unwanted}-1/deny`);
  await sees(page, `[data-guarded] #request-${unwanted}-2`, "Approving takes a token");
  await page.getByLabel("Reason").fill("Not on a Friday.");
  await follow(page, button(page, "Deny"));
  await sees(page, "#timeline li", /Denied by ci.*Not on a Friday/s);
  await go(page, "Approvals");
  await sees(page, "#empty", "Nothing is waiting");

  await go(page, "Runs");
  assert.deepEqual(await listed(page), [unwanted, honest]);
  await signIn(page, "admin", "/console/runs");
  const task = { repo: given.repo, goal: "Never end.", agent: { command: ["sleep", "600"] } };
  await call(page, "POST", "/v1/runs", task);
  await go(page, "Never end.");
  await button(page, "Cancel run").click();
  await inspect(page, "cancel");
  await page.keyboard.press("Escape");
  await confirm(page, "Cancel run");
  await sees(page, "#status", "Cancelled");
  await sees(page, "#cause", "cancelled by admin");
}

/** @param {Page} page */
async function releasing(page) {
  const [first, second] = given.releases.map((id) => `/console/releases/${id}`);
  for (const [release, next] of [
    [first, "Promote"],
    [second, "Start a canary"],
  ]) {
    await page.goto(release);
    assert.deepEqual(await page.locator("main button:visible").allTextContents(), ["Run its gate"]);
    await confirm(page, "Run its gate");
    await sees(page, "#gate h2", "Passed");
    await page.goto(release);
    await confirm(page, next);
  }
  await sees(page, "#decisions", "became the canary");
  await sees(page, "#differences", "agent.command");
  await inspect(page, "release");
  await call(page, "POST", "/v1/runs", { repo: given.repo, goal: "Task 0.", release: "fixer" });
  await call(page, "GET", "/v1/runs/last/stream");
  await go(page, "Releases");
  await sees(page, "[id^=canary]", /Undecided.*1 \(100\.0%\)/s);
  await inspect(page, "releases");
  await page.goto(second);
  await button(page, "Roll back").click();
  assert.match(await twice(page, "#confirm-rollback .primary"), /Rolled back by admin/);
  await sees(page, "#status", "Rolled back");
  await go(page, "Releases");
  await page.locator("[name=old]").selectOption(given.releases[1]);
  await page.locator("[name=new]").selectOption(given.releases[0]);
  await follow(page, button(page, "Show the differences"));
  await sees(page, "#differences .plus", "Task 0");
  await inspect(page, "comparison");
}

/** @param {Page} page */
async function readingAnEval(page) {
  await page.goto(`/console/releases/${given.releases[1]}`);
  assert.equal(await page.locator("main button").count(), 0);
  await go(page, "Evals");
  await sees(page, "#evals tr", /Passed.*fixer.*100\.0% of 4 runs.*fixer.*50\.0% of 4 runs/s);
  await inspect(page, "evals");
  await go(page, /^suite/);
  const dots = await page.locator(".plot circle").all();
  // 100% and 50% on the axis from 100 to 460.
  const places = await Promise.all(dots.map((dot) => dot.getAttribute("cx")));
  assert.deepEqual(places.map(Number), [460, 280]);
  assert.equal(await page.locator(".plot polyline").count(), 4);
  await inspect(page, "eval");
  await go(page, /failed$/);
  await sees(page, "#status", "Failed");
  await inspect(page, "failed");
}

/** @param {Page} page */
async function acceptingARun(page) {
  await call(page, "POST", "/v1/runs", given.unproved);
  await signIn(page, "checker", "/console/runs");
  await page.goto(`/console/runs/${(await listed(page))[0]}`);
  await sees(page, "#status", "Needs review");
  await sees(page, "#items", "<img id=planted");
  await inspect(page, "review");
  await follow(page, button(page, "Accept"));
  await sees(page, "#items", "Accepted by checker, and not verified");
  assert.equal(await button(page, "Accept").count(), 0);
}

/** @type {(page: Page, server: string) => Promise<void>} */
async function losingTheServerAndTheToken(page, server) {
  await page.goto(`${server}/console/approvals`);
  await sees(page, ".who", "viewer");
  await page.context().setOffline(true);
  await sees(page, "#offline", "does not answer");
  await page.context().setOffline(false);
  await page.locator("#offline").waitFor({ state: "hidden" });
  await expectComplaint(/ERR_INTERNET_DISCONNECTED/);
  await call(page, "DELETE", "/v1/tokens/viewer");
  await sees(page, "h1", "Sign in");
}

stage.play(["0.sock", "1.sock"], async ([viewer, other], servers) => {
  await signingInAndFiltering(viewer);
  await readingARun(viewer);
  await decidingWhileAnotherWatches(viewer, other);
  await denyingAndCancelling(other);
  await releasing(other);
  await readingAnEval(viewer);
  await acceptingARun(other);
  await losingTheServerAndTheToken(viewer, servers[1]);
});
