// Keeps a page that the server rendered up to date. Every page works without this, only not live.

const PAUSE = 1000; // until the daemon has said how long to wait
const HIDDEN_PAUSE = 15000;
const ERROR_PAUSE = 5000;
const TIMEOUT = 60000;
const NOTABLE_REST = 10; // seconds

const find = (selector) => document.querySelector(selector);
const [main, offline, paced] = [find("main"), find("#offline"), find("#paced")];
let title = document.title;
let asked = 0;
let wake = () => {};
let isSigningOut = false; // a reload would then cut that off
find('form[action="/signout"]')?.addEventListener("submit", () => (isSigningOut = true));
addEventListener("pageshow", () => (isSigningOut = false));

async function get(address, headers) {
  const response = await fetch(address, { headers, signal: AbortSignal.timeout(TIMEOUT) });
  if (response.status === 401 && !isSigningOut) location.reload(); // which shows the sign-in form
  if (response.status === 401 || response.status >= 500) throw new Error(`status ${response.status}`);
  return response;
}

// Changes only what differs, so that focus, selection, scrolling and typed text stay.
function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.id === "choices" || old.isEqualNode(fresh)) return;
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((each) => each.id));
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
  const byId = new Map([...old.children].map((each) => [each.id, each]));
  let at = old.firstChild;
  for (const child of wanted) {
    const twin = child.id ? byId.get(child.id) : at?.id ? null : at;
    if (twin?.nodeName !== child.nodeName) {
      old.insertBefore(child, at);
      continue;
    }
    while (at !== twin && !at.id) at = drop(at);
    if (at === twin) at = twin.nextSibling;
    else old.insertBefore(twin, at);
    patch(twin, child);
  }
  while (at) at = drop(at);
}

function drop(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

// Fetches the page again. A poll says which making it has, and may be told that there is no newer one.
async function refresh({ isPoll = false } = {}) {
  const mine = ++asked;
  const response = await get(location.href, isPoll ? { "monitor-has": main.dataset.made ?? "" } : {});
  const text = await response.text();
  if (text && mine === asked && !(isPoll && keepPlaceInLog())) {
    const page = new DOMParser().parseFromString(text, "text/html");
    const follows = isAtEndOfLog();
    title = page.title;
    patch(main, page.querySelector("main"));
    if (follows) showEndOfLog();
    keepPlaceInLog();
  }
  document.title = title;
  return response;
}

async function keepLive() {
  let pause = PAUSE;
  for (;;) {
    await new Promise((resolve) => setTimeout((wake = resolve), document.hidden ? HIDDEN_PAUSE : pause));
    try {
      const { headers } = await refresh({ isPoll: true });
      const rest = Number(headers.get("monitor-rest"));
      pause = 1000 * Number(headers.get("monitor-pause")) || ERROR_PAUSE;
      paced.textContent = `To leave the daemon time for its jobs, this page is renewed only every ${rest} seconds.`;
      [offline.hidden, paced.hidden] = [true, rest < NOTABLE_REST];
    } catch {
      const words = `The daemon does not answer. This page is as it was at ${find("#as-of").textContent}.`;
      [offline.textContent, offline.hidden, document.title] = [words, false, `(no answer) ${title}`];
    }
  }
}

function isAtEndOfLog() {
  const log = find("#log");
  return log && log.scrollHeight - log.scrollTop - log.clientHeight < 30;
}

function showEndOfLog() {
  find("#log[data-at-end]")?.scrollTo(0, find("#log").scrollHeight);
}

// Puts the attempt that is being read in the address, and the lines too if the reader has left the end of a live log.
// Says whether that changed the lines which the page is to show.
function keepPlaceInLog() {
  const log = find("#log");
  if (!log?.dataset.attempt) return false;
  const address = new URL(location);
  const hasLeftEnd = log.matches("[data-at-end][data-growing]") && !isAtEndOfLog() && !address.searchParams.has("start");
  address.searchParams.set("attempt", log.dataset.attempt);
  if (hasLeftEnd) address.searchParams.set("start", log.dataset.first);
  if (address.href !== location.href) history.replaceState(null, "", address);
  return hasLeftEnd;
}

// Scrolls a box, and not the page, so that the first of these things that it holds is in its middle.
function centre(box, ...selectors) {
  const target = selectors.map((selector) => box?.querySelector(selector)).find(Boolean);
  if (!target) return;
  const [inner, outer] = [target.getBoundingClientRect(), box.getBoundingClientRect()];
  const isSeen = inner.left >= outer.left && inner.right <= outer.right && inner.top >= outer.top && inner.bottom <= outer.bottom;
  const toMiddle = (start, size) => inner[start] - outer[start] - Math.max(outer[size] - inner[size], 0) / 2;
  if (!isSeen) box.scrollBy(toMiddle("left", "width"), toMiddle("top", "height"));
}

// Folding a group or choosing a node changes the address, so that a reload or a shared link shows the same.
async function changeView(event) {
  const link = event.target.closest("a[data-view]");
  if (!link || event.ctrlKey || event.metaKey || (event.type === "keydown" && event.key !== " ")) return;
  event.preventDefault();
  history.replaceState(null, "", link.getAttribute("href"));
  await refresh().catch(wake);
  if (link.closest("#chosen") || !link.isConnected) centre(find("#canvas"), ".box.chosen");
}

// The confirming form acts on the choices that were previewed, so it is shut from the moment that they are edited.
function shutConfirmation(words) {
  asked++; // a preview that is on its way is for the earlier choices
  find("#confirmation button").disabled = true;
  find("#preview").lastElementChild.replaceWith(Object.assign(document.createElement("p"), { className: "notice idle", textContent: words }));
}

async function preview(event) {
  const isTyping = event.type === "input" && event.target.type !== "checkbox";
  if (event.type === "submit") event.preventDefault();
  shutConfirmation(isTyping ? "Choose Preview to see what this would do." : "Rehearsing…");
  if (isTyping) return;
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(event.currentTarget))}`);
  await refresh().catch(() => shutConfirmation("The daemon does not answer."));
}

function tickAll(event) {
  if (event.target.id !== "tick-all") return;
  for (const box of main.querySelectorAll("input[name=target]")) box.checked = event.target.checked;
}

// The key / leads to the search box, and the arrow keys from there through what it has found.
function navigate(event) {
  const stops = [find("#search"), ...main.querySelectorAll("#found a")].filter((each) => each.checkVisibility());
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const isTyping = event.target.matches("input:not([type=checkbox]), textarea, select");
  const isSlash = event.key === "/" && !isTyping && !event.ctrlKey && !event.metaKey;
  const next = isSlash ? stops[0] : stops.includes(event.target) && stops[stops.indexOf(event.target) + step];
  if (!next) return;
  event.preventDefault();
  next.focus();
  next.select?.();
}

for (const type of ["click", "keydown"]) main.addEventListener(type, changeView);
for (const type of ["input", "submit"]) find("#choices")?.addEventListener(type, preview);
main.addEventListener("change", tickAll);
document.addEventListener("keydown", navigate);
document.addEventListener("visibilitychange", () => wake());

// With the form's key in the address, Back leads to what this form has done, and not to a new one.
if (find("#confirmation")) history.replaceState(null, "", find("#confirmation").getAttribute("action"));
showEndOfLog();
keepPlaceInLog();
centre(find("#log"), "[aria-current]");
centre(find("#canvas"), ".box.chosen", ".job.bad", ".job.held", ".job.busy");
find("#found a")?.focus();
if (main.dataset.made) keepLive();
