// Moves through the plans by date with the keys, and selects a range of one plan's dates to backfill.

import { centre } from "./place.js";

const [estate, range] = ["#estate", "#range"].map((selector) => document.querySelector(selector));
const hint = range?.textContent;
let picked = null; // the id of a row, with the dates at which the range was begun and ends
let pressed = null; // the cell at which a drag began

const cellOf = (event) => event.target.closest("tbody a.cell");
const dateOf = (cell) => cell.getAttribute("href").slice(-"YYYY-MM-DD".length);

function show() {
  const row = picked && document.getElementById(picked.row);
  const [first, last] = row ? [picked.from, picked.to].sort() : [];
  for (const cell of estate.querySelectorAll(".picked")) cell.classList.remove("picked");
  for (const cell of row?.querySelectorAll("a.cell") ?? []) cell.classList.toggle("picked", first <= dateOf(cell) && dateOf(cell) <= last);
  const words = row && `${row.cells[0].textContent} from ${first} to ${last}`;
  const href = row?.dataset.backfill && `${row.dataset.backfill}?first=${first}&last=${last}`;
  const button = href && Object.assign(document.createElement("a"), { className: "button lead", href, textContent: `Backfill ${words}` });
  const content = button ? [button, " Enter shows the preview, and Escape drops the range."] : [row ? `You may not backfill ${words}.` : hint];
  if (range.textContent !== content.map((each) => each.textContent ?? each).join("")) range.replaceChildren(...content);
}

// Extends the range to a cell. In another row it begins a new one.
function pick(cell, start = cell) {
  const row = cell.closest("tr").id;
  picked = { row, from: picked?.row === row ? picked.from : dateOf(start), to: dateOf(cell) };
  show();
}

function drop() {
  picked = null;
  show();
}

function onKey(event) {
  if (event.key === "Escape") return drop();
  const place = event.target.closest("td, th");
  const link = event.key === "Enter" && picked && cellOf(event) && range.querySelector("a");
  const steps = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0], PageUp: [-10, 0], PageDown: [10, 0], Home: [0, -Infinity], End: [0, Infinity] };
  if (!(link || steps[event.key] || (event.key === " " && cellOf(event))) || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (link) return link.click();
  if (event.key === " ") return pick(cellOf(event));
  const within = (list, index, least = 0) => list[Math.min(Math.max(index, least), list.length - 1)];
  const [down, right] = steps[event.key];
  const row = within(estate.querySelector("table").rows, place ? place.parentElement.rowIndex + down : 1);
  const next = within(row.cells, place ? place.cellIndex + right : Infinity, row.rowIndex && !event.shiftKey && event.key !== "Home" ? 0 : 1).querySelector("a");
  next?.focus();
  if (event.shiftKey && !down && cellOf(event)) pick(next, cellOf(event));
  else drop();
}

if (estate) {
  estate.addEventListener("keydown", onKey);
  estate.addEventListener("dragstart", (event) => event.preventDefault());
  estate.addEventListener("pointerdown", (event) => (pressed = cellOf(event)));
  estate.addEventListener("pointerover", (event) => {
    const cell = cellOf(event);
    if (!event.buttons || !pressed || cell?.closest("tr") !== pressed.closest("tr") || (cell === pressed && !picked)) return;
    picked = null;
    pick(cell, pressed);
  });
  estate.addEventListener("click", (event) => {
    if (!event.shiftKey || !cellOf(event)) return;
    event.preventDefault();
    pick(cellOf(event));
  });
  document.querySelector("main").addEventListener("patched", show);
  centre(estate, "[aria-current]");
}
