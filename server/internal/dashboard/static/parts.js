// The pieces that views are made of.

import { address, objectParts, pick } from "./address.js";
import { h, name, svg } from "./dom.js";
import { words } from "./format.js";

export const link = (view, params, ...text) => h("a", { href: address(view, params) }, text);

export const quiet = (...text) => h("span", { class: "quiet" }, text);

export const note = (...text) => h("div", { class: "note" }, text);

export const pill = (tone, text) => h("span", { class: `pill ${tone}` }, text);

export const empty = (...text) => h("p", { class: "empty" }, text);

export const banner = (tone, title, ...text) =>
  h("p", { class: `banner ${tone}`, "data-key": title }, h("strong", {}, title), " ", text);

export const heading = (above, ...title) => [above && h("p", { class: "above" }, above), h("h1", {}, title)];

export const card = (title, content, aside) => h("section", { class: "card", "data-key": title },
  title && h("div", { class: "card-head" }, h("h2", {}, title), aside), content);

// Takes pairs of a label and a value, and leaves out those with no value.
export const facts = (...pairs) => h("dl", {}, pairs.filter(([, value]) => value).map(([label, value]) =>
  h("div", { "data-key": label }, h("dt", {}, name(label)), h("dd", {}, value))));

// A column is a title, a function from an item to its cell, and optionally a class.
export const table = (items, key, ...columns) => h("div", { class: "scroll" }, h("table", {},
  h("thead", {}, h("tr", {}, columns.map(([title, , style]) => h("th", { scope: "col", class: style }, title)))),
  h("tbody", {}, items.map((item) => h("tr", { "data-key": key(item) },
    columns.map(([title, cell, style]) => h("td", { class: style, "data-label": title }, h("div", {}, cell(item) || quiet("–")))))))));

// Draws pairs of a tone and an amount. It is SVG because the page's policy forbids style attributes.
export function bar(whole, ...segments) {
  let end = 0;
  return svg("svg", { class: "bar", viewBox: "0 0 100 1", preserveAspectRatio: "none", "aria-hidden": "true" },
    segments.filter(([, amount]) => amount > 0).map(([tone, amount]) => {
      const width = 100 * amount / Math.max(whole, 1);
      end += width;
      return svg("rect", { class: tone, x: end - width, width, height: 1 });
    }));
}

export const agentLink = (agent) => agent && link("agent", { name: agent }, agent);

// These write names as the server's messages do, so that no two look alike.
const percentEncode = (text, marks) => text.replace(marks, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
const kindText = (kind = "") => /[./]/.test(kind) ? `.${percentEncode(kind, /[%./]/g)}` : kind;
const quoteIfSplit = (part = "") => /^"|\//.test(part) ? JSON.stringify(part) : part;
const policyPart = (part = "") => name(percentEncode(part, /[%/]/g));

export const policyText = (policy) => [policy.namespace && [policyPart(policy.namespace), "/"], policyPart(policy.name)];

export const policyLink = (policy) => policy?.name &&
  link("claims", { "policy.namespace": policy.namespace, "policy.name": policy.name }, policyText(policy));

export const objectKey = (object) => JSON.stringify(pick(object, objectParts));

export const objectKind = (object) => [name(kindText(object.kind)), object.group && [".", name(object.group)],
  object.aspect && [", aspect ", name(object.aspect)],
  object.slot && [", slot ", name(String(object.slot))],
  object.cluster && object.cluster !== "default" && [" in cluster ", name(object.cluster)]];

export const objectName = (object) => object.namespace
  ? [name(quoteIfSplit(object.namespace)), "/", name(object.name)] : [name(quoteIfSplit(object.name))];

export const objectLink = (object) => [link("claim", pick(object, objectParts), objectName(object)), note(objectKind(object))];

export const statePill = (claim) => h("span", { class: "pills" },
  pill(claim.state.toLowerCase(), claim.state === "FREE" && claim.reported ? "Unowned" : words(claim.state)),
  claim.pending && pill("pending", "Pending config"));
