// Keeps a form's preview true to its choices, and what was typed safe from a sign-in that comes between.

import { forgetWhatIsOnItsWay, refresh } from "./live.js";

const find = (selector) => document.querySelector(selector);
const keyOf = (name) => `${new URLSearchParams(location.search).get("form")} ${name}`;
const TYPED = ["reason", "value"];

// The confirming form acts on the choices that were previewed, so it is shut from the moment that they are edited.
function shutConfirmation(words) {
  forgetWhatIsOnItsWay(); // which is for the earlier choices
  find("#confirmation button").disabled = true;
  find("#preview").lastElementChild.replaceWith(Object.assign(document.createElement("p"), { className: "notice idle", textContent: words }));
}

async function preview(event) {
  const isTyping = event.type === "input" && event.target.type !== "checkbox";
  if (event.type === "submit") event.preventDefault();
  shutConfirmation(isTyping ? "Choose Preview to see what this would do." : "Rehearsing…");
  if (isTyping) return;
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(event.currentTarget))}`);
  await refresh().catch(() => shutConfirmation("There is no preview, for the reason at the top."));
}

function restoreTyped() {
  for (const name of TYPED) {
    const [field, typed] = [find(`#${name}`), sessionStorage.getItem(keyOf(name))];
    if (field && typed !== null && field.value !== typed) field.value = typed;
  }
}

if (find("#confirmation")) {
  // With the form's key in the address, Back leads to what this form has done, and not to a new one.
  history.replaceState(null, "", find("#confirmation").getAttribute("action"));
  for (const type of ["input", "submit"]) find("#choices").addEventListener(type, preview);
  find("#confirmation").addEventListener("input", ({ target }) => sessionStorage.setItem(keyOf(target.name), target.value));
  find("main").addEventListener("patched", restoreTyped);
  restoreTyped();
}
if (find("#outcome")) for (const name of TYPED) sessionStorage.removeItem(keyOf(name));
