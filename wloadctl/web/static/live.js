// Fetches the page again and again, and says so when the daemon is silent or the reader is no longer signed in.

import { patch } from "./patch.js";
import { keepPlaceInLog, keepingPlace, wouldMoveTheAim } from "./place.js";

// In milliseconds. A daemon that hangs is noticed within the longest pause, the patience and the probe's timeout.
const PAUSE = 1000; // until the daemon has said how long to wait
const LONGEST_PAUSE = 5000;
const HIDDEN_PAUSE = 15000;
const PATIENCE = 1000;
const PROBE_TIMEOUT = 3500;
const NOTABLE_REST = 10; // seconds

const find = (selector) => document.querySelector(selector);
const [main, offline, signedOut, paced] = ["main", "#offline", "#signed-out", "#paced"].map(find);
const sleep = (time) => new Promise((resolve) => setTimeout(resolve, time));
let title = document.title;
let asked = 0;
export let wake = () => {};

// A large page may take long to make. So one that is slow is given up only if the daemon does not answer a probe either.
async function get(address, headers) {
  const giveUp = new AbortController();
  let isOpen = true;
  (async () => {
    while (await sleep(PATIENCE).then(() => isOpen)) await fetch("/healthz", { signal: AbortSignal.timeout(PROBE_TIMEOUT) });
  })().catch(() => giveUp.abort());
  try {
    const response = await fetch(address, { headers, signal: giveUp.signal });
    signedOut.hidden = response.status !== 401;
    if (response.status === 401 || response.status >= 500) throw new Error(`status ${response.status}`);
    return { headers: response.headers, text: await response.text() };
  } finally {
    isOpen = false;
  }
}

// A poll says which making it has, and may be told that there is no newer one.
export async function refresh({ isPoll = false } = {}) {
  const mine = ++asked;
  const { made, shape } = main.dataset;
  const answer = await get(location.href, { ...(isPoll && { "monitor-has": made }), ...(shape && { "monitor-shape": shape }) });
  if (answer.text && mine === asked && !(isPoll && keepPlaceInLog())) {
    const page = new DOMParser().parseFromString(answer.text, "text/html");
    title = page.title;
    answer.isHeld = isPoll && wouldMoveTheAim(page);
    if (!answer.isHeld) keepingPlace(() => patch(main, page.querySelector("main")));
    main.dispatchEvent(new Event("patched"));
  }
  return answer;
}

export function forgetWhatIsOnItsWay() {
  asked++;
}

// A page that is not live only asks whether it could still be used.
async function look() {
  if (!main.dataset.made) return get("/api/v1/whoami").then(() => LONGEST_PAUSE);
  const { headers, isHeld } = await refresh({ isPoll: true });
  const rest = Number(headers.get("monitor-rest"));
  const slowly = `To leave the daemon time for its jobs, this page is renewed only every ${rest} seconds.`;
  paced.textContent = isHeld ? "This page has changed, and is kept still while you point here." : slowly;
  paced.hidden = rest < NOTABLE_REST && !isHeld;
  return Math.min(1000 * Number(headers.get("monitor-pause")) || LONGEST_PAUSE, LONGEST_PAUSE);
}

export async function keepLive() {
  let pause = PAUSE;
  for (;;) {
    await new Promise((resolve) => setTimeout((wake = resolve), document.hidden ? HIDDEN_PAUSE : pause));
    try {
      pause = await look();
      [offline.hidden, document.title] = [true, title];
    } catch {
      offline.textContent = `The daemon does not answer. This page is as it was at ${find("#as-of").textContent}.`;
      offline.hidden = !signedOut.hidden;
      document.title = `(${signedOut.hidden ? "no answer" : "signed out"}) ${title}`;
    }
  }
}

signedOut.querySelector("button").addEventListener("click", () => location.replace(location.href.split("#")[0]));
document.addEventListener("visibilitychange", () => wake());
