// Sets a page up that the server has rendered. Every page works without this, only not live.

import "./estate.js";
import "./forms.js";
import { keepLive, refresh, wake } from "./live.js";
import { centre, keepPlaceInLog, showEndOfLog } from "./place.js";

const find = (selector) => document.querySelector(selector);
const main = find("main");

// Folding a group or choosing a node changes the address, so that a reload or a shared link shows the same.
async function changeView(event) {
  const link = event.target.closest("a[data-view]");
  if (!link || event.ctrlKey || event.metaKey || (event.type === "keydown" && event.key !== " ")) return;
  event.preventDefault();
  history.replaceState(null, "", link.getAttribute("href"));
  await refresh().catch(() => wake());
  if (link.closest("#chosen") || !link.isConnected) centre(find("#canvas"), ".box.chosen");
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
main.addEventListener("change", tickAll);
document.addEventListener("keydown", navigate);
document.documentElement.classList.add("has-script");

showEndOfLog();
keepPlaceInLog();
centre(find("#log"), "[aria-current]");
centre(find("#canvas"), ".box.chosen", ".job.bad", ".job.held", ".job.busy");
find("#found a")?.focus();
keepLive();
