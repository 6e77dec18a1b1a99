// Keeps a page that the server rendered up to date. Every page works without this, only not live.

const PAUSE = 1000;
const HIDDEN_PAUSE = 15000;
const PATIENCE = 30000;
const DUTY = 5; // it rests this many times as long as a page took, so that a huge run cannot keep the daemon busy
const LOG_CHARACTERS = 1_000_000;

const main = document.querySelector("main");
const offline = document.querySelector("#offline");
let asked = 0;
let wake = () => {};

async function get(address) {
  const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE) });
  if (response.status === 401) location.reload(); // which shows the sign-in form
  if (response.status === 401 || response.status >= 500) throw new Error(`status ${response.status}`);
  return response;
}

// Changes only what differs, so that focus, selection, scrolling and typed text stay.
function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.id === "log" || old.id === "choices" || old.isEqualNode(fresh)) return;
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((each) => each.id));
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
  let at = old.firstChild;
  for (const child of wanted) {
    const twin = child.id ? [...old.children].find((each) => each.id === child.id) : at?.id ? null : at;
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

async function fetchPage(address) {
  const mine = ++asked;
  const response = await get(address);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return mine === asked ? { page, ok: response.ok } : null;
}

async function refresh() {
  const answer = await fetchPage(location.href);
  if (!answer) return;
  document.title = answer.page.title;
  patch(main, answer.page.querySelector("main"));
}

async function followLog(log) {
  const read = async (more) => (await get(log.dataset.source + more)).json();
  let piece = await read(`&offset=${log.dataset.offset}`);
  if (piece.error) return;
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 30;
  const isNew = String(piece.attempt ?? "") !== log.dataset.attempt;
  if (isNew || piece.more || log.textContent.length > LOG_CHARACTERS) {
    if (!atEnd && !isNew) return; // somebody is reading further up
    piece = await read("");
    log.textContent = piece.offset ? "[earlier output is in the download]\n" : "";
  }
  if (piece.output) log.append(piece.output);
  Object.assign(log.dataset, { attempt: piece.attempt ?? "", offset: piece.next_offset });
  if (atEnd || isNew) log.scrollTop = log.scrollHeight;
}

async function keepLive() {
  const log = document.querySelector("#log");
  if (log) log.scrollTop = log.scrollHeight;
  let seen = null;
  let freshAt = new Date();
  let pause = PAUSE;
  for (;;) {
    await new Promise((resolve) => setTimeout((wake = resolve), document.hidden ? HIDDEN_PAUSE : pause));
    const began = performance.now();
    try {
      const pulse = await (await get("/pulse")).text();
      if (pulse !== seen) await refresh();
      if (log) await followLog(log);
      [seen, freshAt, offline.hidden] = [pulse, new Date(), true];
    } catch {
      const words = `The daemon does not answer. This page is as it was at ${freshAt.toLocaleTimeString()}.`;
      if (offline.hidden) [offline.textContent, document.title] = [words, `(no answer) ${document.title}`];
      [seen, offline.hidden] = [null, false];
    }
    pause = Math.min(Math.max(PAUSE, DUTY * (performance.now() - began)), HIDDEN_PAUSE);
  }
}

// Folding a group changes the address, so that a reload or a shared link shows the same.
function changeView(event) {
  const link = event.target.closest("a[data-view]");
  if (!link || (event.type === "keydown" && event.key !== " ")) return;
  event.preventDefault();
  history.replaceState(null, "", link.href);
  refresh().catch(wake);
}

// The confirming form posts to the page's address, so it is shut until the preview for that address is shown.
async function preview(event) {
  if (event.type === "submit") event.preventDefault();
  const address = `?${new URLSearchParams(new FormData(event.currentTarget))}`;
  document.querySelector("#confirmation button").disabled = true;
  const complain = (words) => (document.querySelector("#preview").lastElementChild.textContent = words);
  try {
    const answer = await fetchPage(address);
    if (!answer) return;
    if (!answer.ok) return complain(answer.page.querySelector("main .lines").textContent);
    history.replaceState(null, "", address);
    patch(main, answer.page.querySelector("main"));
  } catch {
    complain("The daemon does not answer.");
  }
}

for (const type of ["click", "keydown"]) main.addEventListener(type, changeView);
for (const type of ["input", "submit"]) document.querySelector("#choices")?.addEventListener(type, preview);
document.addEventListener("visibilitychange", () => wake());
if ("live" in main.dataset) keepLive();
