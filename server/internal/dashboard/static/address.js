// Reads and writes the page's addresses, such as #/claims?agent=sync-eu. Names travel only as parameters.

import { query } from "./api.js";

export function here() {
  const [, view, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { view, params: Object.fromEntries(new URLSearchParams(search)) };
}

export function address(view, params = {}) {
  const search = query(params);
  return `#/${view}${search && "?"}${search}`;
}

export const pick = (params, keys) => Object.fromEntries(keys.map((key) => [key, params[key] ?? ""]));

export const objectParts = ["cluster", "group", "kind", "namespace", "name", "aspect", "slot"];

export const objectQuery = (params) => Object.fromEntries(objectParts.map((key) => [`object.${key}`, params[key]]));
