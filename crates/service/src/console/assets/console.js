// Keeps a page up to date, keeps typed text from one page to the next, and loads a step's context
// when it is unfolded. Pages work without it.

/** How long a request that has just appeared or moved takes no click, in milliseconds. */
const GUARD = 1000;

/**
 * Unlike `DOMParser`, this needs no exception from the policy on trusted types.
 * @param {string} url
 * @param {string} [version] That of the page which is here already.
 * @returns {Promise<XMLHttpRequest>} With the status 0 if there was no answer.
 */
function load(url, version = "") {
  const request = new XMLHttpRequest();
  request.open("GET", url);
  request.responseType = "document";
  request.timeout = 30_000;
  request.setRequestHeader("X-Page-Version", version);
  request.send();
  return new Promise((resolve) => (request.onloadend = () => resolve(request)));
}

/** @param {Document} page */
function showLocalTimes(page) {
  for (const time of page.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    time.textContent = at.toLocaleString(undefined, {
      year: at.getFullYear() === new Date().getFullYear() ? undefined : "numeric",
      month: "short",
      day: "numeric",
      hour: "2-digit",
      minute: "2-digit",
    });
  }
}

/**
 * An element whose `data-key` changes is about something else now, so it is replaced whole.
 * @param {Node} node
 */
function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.nodeName}#${node.id} ${node.getAttribute("data-key")}`;
}

/** @type {(field: Element) => string} */
const draftOf = (field) => `${document.querySelector(".who bdi")?.textContent} ${field.id}`;

/** Sending one form loads a new page, which must not cost the text in the others. */
function restoreDrafts() {
  for (const field of document.querySelectorAll("textarea")) {
    const draft = field.id && sessionStorage.getItem(draftOf(field));
    if (draft && !field.value) field.value = draft;
  }
}

/** @param {Event} event */
function keepDraft({ target }) {
  if (target instanceof HTMLTextAreaElement && target.id) {
    sessionStorage.setItem(draftOf(target), target.value);
  }
}

/**
 * The drafts of a form are dropped only once the next page says that it was done.
 * @param {Event} event
 */
function noteSent({ target }) {
  if (!(target instanceof HTMLFormElement)) return;
  const drafts = [...target.querySelectorAll("textarea[id]")].map(draftOf);
  if (target.matches(".me")) sessionStorage.clear();
  else sessionStorage.setItem("sent", drafts.join("\n"));
  const offset = target.querySelector("[name=utc_offset]");
  offset?.setAttribute("value", String(-new Date().getTimezoneOffset()));
}

/** The tree that a finished run had when this page last showed one. */
let finishedTree = document.body.dataset.tree;

/**
 * Changes only what differs, so that focus, typed text and what is unfolded all stay.
 * @param {Node} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep") || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  /** @type {Map<string, ChildNode[]>} */
  const unmatched = new Map();
  for (const child of old.childNodes) {
    const alike = unmatched.get(keyOf(child)) ?? [];
    alike.push(child);
    unmatched.set(keyOf(child), alike);
  }
  const children = [...fresh.childNodes].map((child) => {
    const kept = unmatched.get(keyOf(child))?.shift();
    if (kept) update(kept, child);
    return kept ?? child;
  });
  for (const gone of [...unmatched.values()].flat()) gone.remove();
  // An element that is moved loses the focus, so text makes way for it.
  let place = old.firstChild;
  for (const child of children) {
    while (child instanceof Element && child.parentNode === old && place instanceof Text) {
      place = place.nextSibling;
    }
    if (child === place) place = place.nextSibling;
    else old.insertBefore(child, place);
  }
}

/** @type {WeakMap<Element, number>} */
const guardedUntil = new WeakMap();

/** @param {Document} fresh */
function show(fresh) {
  const tops = () => {
    const requests = [...document.querySelectorAll("[data-guard]")];
    return new Map(requests.map((it) => [it, it.getBoundingClientRect().top]));
  };
  const before = tops();
  const wasAtEnd = scrollY > 0 && scrollY + innerHeight >= document.body.scrollHeight - 8;
  showLocalTimes(fresh);
  document.title = fresh.title;
  update(document.body, fresh.body);
  restoreDrafts();
  const tree = document.body.dataset.tree;
  if (finishedTree && tree && tree !== finishedTree) {
    document.getElementById("changed")?.removeAttribute("hidden");
  }
  finishedTree = tree || finishedTree;
  if (wasAtEnd && document.getElementById("timeline")) scrollTo(0, document.body.scrollHeight);
  guard([...tops()].filter(([it, top]) => before.get(it) !== top).map(([it]) => it));
}

/**
 * A click that was meant for one request must not land on another that has taken its place.
 * @param {Iterable<Element>} requests
 */
function guard(requests) {
  for (const request of requests) guardedUntil.set(request, performance.now() + GUARD);
  markGuarded();
  setTimeout(markGuarded, GUARD + 10);
}

function markGuarded() {
  for (const button of document.querySelectorAll("[data-guard] button")) {
    const until = guardedUntil.get(button.closest("[data-guard]") ?? button) ?? 0;
    button.toggleAttribute("disabled", until > performance.now());
  }
}

async function follow() {
  const address = location.pathname + location.search;
  while (document.body.dataset.live) {
    const pause = 1000 * Number(document.body.dataset.live);
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) continue;
    const reply = await load(address, document.body.dataset.version);
    const isAnswered = reply.status === 200 || reply.status === 204;
    document.getElementById("offline")?.toggleAttribute("hidden", isAnswered);
    if (reply.status !== 200 || !reply.responseXML) continue;
    // The session has ended.
    if (new URL(reply.responseURL).pathname !== location.pathname) return location.reload();
    show(reply.responseXML);
  }
}

/** @param {Event} event */
async function unfold({ target }) {
  if (!(target instanceof HTMLDetailsElement && target.open && "load" in target.dataset)) return;
  // Until it is loaded, and if that fails, the link to the page stands in for it.
  const link = target.querySelector("a");
  const part = link && (await load(link.href)).responseXML?.querySelector("[data-part]");
  if (!part) return;
  delete target.dataset.load;
  target.lastElementChild?.replaceWith(part);
}

showLocalTimes(document);
guard(document.querySelectorAll("[data-guard]"));
document.addEventListener("toggle", unfold, true);
document.addEventListener("input", keepDraft);
document.addEventListener("submit", noteSent);
if (location.search.startsWith("?done=")) {
  // What was just done is said once, and not again at each look or reload.
  history.replaceState(null, "", location.pathname);
  const sent = sessionStorage.getItem("sent") ?? "";
  for (const draft of sent.split("\n")) sessionStorage.removeItem(draft);
}
restoreDrafts();
follow();
