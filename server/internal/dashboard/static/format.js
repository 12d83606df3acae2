// Writes numbers, times and enum values for people.

import { now } from "./api.js";
import { h } from "./dom.js";

export const number = (n) => Number(n).toLocaleString("en");

export const count = (n, one, many = `${one}s`) => `${number(n)} ${Number(n) === 1 ? one : many}`;

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

// Turns NOT_READY and NotReady into "Not ready", and a value that is unspecified into nothing.
export const words = (value) => value.endsWith("UNSPECIFIED") ? ""
  : capital(value.replace(/([a-z])([A-Z])/g, "$1 $2").replaceAll("_", " ").toLowerCase());

export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, n)) / 10));
  return `${Number((n / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

const units = [[86400, "d"], [3600, "h"], [60, "m"]];

// Writes a length of time in full, as in "2m 30s".
export function duration(seconds) {
  const parts = units.map(([size, unit], i) => [Math.floor(seconds % (units[i - 1]?.[0] ?? Infinity) / size), unit]);
  return [...parts, [Number((seconds % 60).toFixed(3)), "s"]].filter(([n]) => n > 0).map((part) => part.join("")).join(" ") || "0s";
}

// Rounds it to the nearest of its two largest units.
function span(seconds) {
  const step = seconds >= 86400 ? 3600 : seconds >= 3600 ? 60 : 1;
  return duration(Math.round(seconds / step) * step);
}

export const exact = (time) => `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;

const secondsSince = (time) => (now() - new Date(time)) / 1000;

const stamp = (time, text) => h("time", { datetime: time, title: exact(time) }, text);

export const ago = (time) => time && stamp(time, secondsSince(time) < 1 ? "just now" : `${span(secondsSince(time))} ago`);

export const due = (time) => time && stamp(time, secondsSince(time) > -1 ? "any moment" : `in ${span(-secondsSince(time))}`);
