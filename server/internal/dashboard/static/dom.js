// Builds elements. Every string becomes a text node, never markup.

import { suspectRuns } from "./lookalike.js";

// Characters with no shape could hide or reorder text. Line feeds and the two joiners are harmless.
const unseen = /(?![\n\u200c\u200d])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

const escapeUnit = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;

const escape = (text) => text.split("").map(escapeUnit).join("");

export const visible = (text) => text.replace(unseen, escape);

// Children may be nested in arrays. Those that are false, empty or missing are left out.
export const nodes = (...children) => children.flat(Infinity)
  .filter((child) => child || child === 0)
  .map((child) => child instanceof Node ? child : document.createTextNode(visible(String(child))));

function fill(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

export const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Isolates a user's text, so that a right-to-left name cannot reorder its neighbours. Spells out what could pass for other text.
export const name = (text) => h("bdi", {}, suspectRuns(String(text ?? "")).map(([run, suspect]) =>
  suspect ? h("mark", { title: `“${run}”, which is easily taken for something else` }, escape(run)) : run));

const eachQuoted = (text, show) => text.split(/("(?:[^"\\]|\\.)*")/).map((part, i) => i % 2 ? show(part) : part);

// Isolates each quoted name in a sentence of the server's.
export const prose = (text) => eachQuoted(text, name);

// Isolates each string in a line of JSON. Those are no names, so nothing is spelled out that can be seen.
export const jsonLine = (text) => eachQuoted(text, (part) => h("bdi", {}, part));
