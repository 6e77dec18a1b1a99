// Keeps what the reader is looking at, or about to click, where it is while the page changes around it.

// Milliseconds after the pointer has moved: for which the list under it is kept still, and what is under it stays there.
const [STILL, ANCHORED] = [10000, 60000];
const LISTS = "table[id], ul[id], #gantt, #canvas, #why, #verdict, #actions";

const find = (selector) => document.querySelector(selector);
let pointer = { at: -Infinity };
for (const type of ["pointermove", "pointerdown"]) {
  addEventListener(type, ({ clientX, clientY }) => (pointer = { at: performance.now(), x: clientX, y: clientY }));
}

const aimedAt = (within) => (performance.now() - pointer.at < within ? document.elementFromPoint(pointer.x, pointer.y) : null);
const itemsOf = (list) => [...(list?.querySelectorAll("[id], a.button") ?? [])].map((each) => each.id || each.getAttribute("href")).join(" ");

// Says whether rows, boxes or buttons would come or go in the list that the pointer is aimed at.
export function wouldMoveTheAim(page) {
  const list = aimedAt(STILL)?.closest(LISTS);
  return Boolean(list) && itemsOf(list) !== itemsOf(page.getElementById(list.id));
}

// The things to keep in place, the best first: what is aimed at, what has the focus, and what is at the top.
function anchors() {
  const isInSight = (each) => each.getBoundingClientRect().bottom > 0 && each.getBoundingClientRect().top < innerHeight;
  const highest = scrollY > 0 ? [...document.querySelectorAll("main [id]")].filter(isInSight) : [];
  const isBelowTheTop = (each) => each.getBoundingClientRect().top >= 0;
  const focused = scrollY > 0 || document.activeElement.matches("[data-view]") ? document.activeElement : null;
  const chosen = [aimedAt(ANCHORED), focused].map((each) => each?.closest("main [id]")).filter((each) => each && isInSight(each));
  return [...chosen, ...highest.filter(isBelowTheTop), ...highest.reverse()];
}

export function keepingPlace(change) {
  const before = anchors().map((each) => [each, each.getBoundingClientRect()]);
  const log = find("#log");
  const follows = isAtEnd(log);
  const leaveRoom = (more) => (document.body.style.minHeight = `${scrollY + innerHeight + more}px`);
  leaveRoom(0); // or a page that shrinks would pull the reader up
  change();
  const [anchor, was] = before.find(([each]) => each.isConnected) ?? [];
  if (anchor) {
    const moved = (side) => anchor.getBoundingClientRect()[side] - was[side];
    anchor.parentElement.closest(".picture, .scroll")?.scrollBy(moved("left"), moved("top"));
    leaveRoom(moved("top"));
    scrollBy(0, moved("top"));
  }
  if (follows) showEndOfLog();
  keepPlaceInLog();
}

const isAtEnd = (log) => log && log.scrollHeight - log.scrollTop - log.clientHeight < 30;

export function showEndOfLog() {
  find("#log[data-at-end]")?.scrollTo(0, find("#log").scrollHeight);
}

// Puts the attempt that is being read in the address, and the lines too if the reader has left the end of a live log.
// Says whether that changed the lines which the page is to show.
export function keepPlaceInLog() {
  const log = find("#log");
  if (!log?.dataset.attempt) return false;
  const address = new URL(location);
  const hasLeftEnd = log.matches("[data-at-end][data-growing]") && !isAtEnd(log) && !address.searchParams.has("start");
  address.searchParams.set("attempt", log.dataset.attempt);
  if (hasLeftEnd) address.searchParams.set("start", log.dataset.first);
  if (address.href !== location.href) history.replaceState(null, "", address);
  return hasLeftEnd;
}

// Scrolls a box, and not the page, so that the first of these things that it holds is in its middle.
export function centre(box, ...selectors) {
  const target = selectors.map((selector) => box?.querySelector(selector)).find(Boolean);
  if (!target) return;
  const [inner, outer] = [target.getBoundingClientRect(), box.getBoundingClientRect()];
  const isSeen = inner.left >= outer.left && inner.right <= outer.right && inner.top >= outer.top && inner.bottom <= outer.bottom;
  const toMiddle = (start, size) => inner[start] - outer[start] - Math.max(outer[size] - inner[size], 0) / 2;
  if (!isSeen) box.scrollBy(toMiddle("left", "width"), toMiddle("top", "height"));
}
