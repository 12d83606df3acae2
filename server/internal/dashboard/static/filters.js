// Filter forms, whose values live in the address.

import { address, here } from "./address.js";
import { h } from "./dom.js";

const typingPause = 250;

export const filters = (...fields) => h("form", { class: "filters", role: "search" }, fields);

export const textField = (label, key, placeholder = "Any") => h("label", { "data-key": key }, label,
  h("input", { type: "search", name: key, placeholder, autocomplete: "off", autocapitalize: "off", spellcheck: "false" }));

// Takes pairs of a value and its text.
export const choiceField = (label, key, choices) => h("label", { "data-key": key }, label,
  h("select", { name: key }, choices.map(([value, text]) => h("option", { value }, text))));

// Shows a filter that has no field, as a link that removes it.
export const chip = (view, params, keys, ...text) => keys.some((key) => params[key]) && h("a", {
  class: "chip", title: "Remove this filter", "data-key": keys[0],
  href: address(view, { ...params, page: "", ...Object.fromEntries(keys.map((key) => [key, ""])) }),
}, text, " ×");

export function fillFilters(root, params) {
  for (const field of root.querySelectorAll("[name]")) field.value = params[field.name] ?? "";
}

// An agent or an aspect is a DNS label. Half of one, such as "sync-", is no mistake, but the server would refuse it.
export const isLabel = (text) => !text || /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(text);

// Writes each edit below root to the address, and then calls changed.
export function watchFilters(root, changed) {
  let timer, typingIn;
  const apply = (field) => {
    clearTimeout(timer);
    const { view, params } = here();
    const edits = [...new FormData(field.form)].map(([key, value]) => [key, value.trim()])
      .filter(([key, value]) => value !== (params[key] ?? ""));
    if (edits.length === 0) return;
    // A choice is a step for the back button, and so is all that is typed into one field.
    history[field === typingIn ? "replaceState" : "pushState"](null, "", address(view, { ...params, ...Object.fromEntries(edits), page: "" }));
    typingIn = field instanceof HTMLInputElement && field;
    changed();
  };
  root.addEventListener("input", ({ target }) => {
    clearTimeout(timer);
    if (target instanceof HTMLSelectElement) apply(target);
    else timer = setTimeout(apply, typingPause, target);
  });
  root.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("hashchange", () => {
    clearTimeout(timer);
    typingIn = undefined;
  });
}
