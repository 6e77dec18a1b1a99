// Brings a page up to date in place. A part that has data-own belongs to the reader, and is left alone.

// Changes only what differs, so that focus, selection, scrolling and typed text stay.
export function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.hasAttribute("data-own") || old.isEqualNode(fresh)) return;
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((each) => each.id));
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
  const byId = new Map([...old.children].map((each) => [each.id, each]));
  let at = old.firstChild;
  for (const child of wanted) {
    const twin = child.id ? byId.get(child.id) : at?.id ? null : at;
    if (!isAlike(twin, child)) {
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

// A button that does something else is another button, so that the focus never passes to a new target unnoticed.
function isAlike(old, fresh) {
  return old?.nodeName === fresh.nodeName && !(old.matches?.("a.button") && old.getAttribute("href") !== fresh.getAttribute("href"));
}

function drop(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}
