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

async function preview(edited) {
  const isTyping = edited.matches("textarea, input:not([type=checkbox])");
  shutConfirmation(isTyping ? "Choose Preview to see what this would do." : "Rehearsing…");
  if (isTyping) return;
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(find("#choices")))}`);
  await refresh().catch(() => shutConfirmation("There is no preview, for the reason at the top."));
}

const isEdited = (field) => (field.type === "checkbox" ? field.checked !== field.defaultChecked : field.value !== field.defaultValue);

function keepTyped() {
  for (const name of TYPED) if (find(`#${name}`)) sessionStorage.setItem(keyOf(name), find(`#${name}`).value);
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
  find("#choices").addEventListener("input", ({ target }) => preview(target));
  find("#choices").addEventListener("submit", (event) => {
    event.preventDefault();
    preview(event.target);
  });
  for (const type of ["input", "submit"]) find("#confirmation").addEventListener(type, keepTyped);
  const early = [...find("#choices").querySelectorAll("input, textarea")].find(isEdited); // before this script came
  if (early) preview(early);
  find("main").addEventListener("patched", restoreTyped);
  restoreTyped();
}
if (find("#outcome")) for (const name of TYPED) sessionStorage.removeItem(keyOf(name));
