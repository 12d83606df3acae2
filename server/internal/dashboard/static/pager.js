// Reads and links the pages of a list. An address has a page's number, so it can be shared.
// The API's tokens lead only forward, so a page whose token is not known is found from the start of the list.

import { address } from "./address.js";
import { query } from "./api.js";
import { h } from "./dom.js";
import { number } from "./format.js";

const pageSize = 50;
const longestPage = 1000;

const tokens = new Map();

const pageNumber = (params) => /^[1-9]\d{0,8}$/.test(params.page) ? Number(params.page) : 1;

// Returns the token that comes after the first n items, or nothing if the list ends before.
async function skip(read, list, filter, n) {
  let pageToken;
  for (let left = n; left > 0 && pageToken !== "";) {
    const page = await read(list, { ...filter, pageSize: Math.min(left, longestPage), pageToken });
    left -= page[list].length;
    pageToken = page.nextPageToken;
  }
  return pageToken;
}

// Takes the list's route, which is also the name of its items in a reply.
export async function readPage(read, list, filter, params) {
  const n = pageNumber(params);
  const key = (n) => `${n} ${list} ${query(filter)}`;
  const pageToken = n > 1 && (tokens.get(key(n)) || await skip(read, list, filter, (n - 1) * pageSize));
  if (n > 1 && !pageToken) return { [list]: [] };
  const page = await read(list, { ...filter, pageSize, pageToken });
  tokens.set(key(n), pageToken).set(key(n + 1), page.nextPageToken);
  return page;
}

export function pager(view, params, { nextPageToken }) {
  const n = pageNumber(params);
  const step = (text, page) => h("a", { class: "button", href: address(view, { ...params, page: page > 1 && page }), "data-key": text }, text);
  return (n > 1 || nextPageToken) && h("nav", { class: "pager", "aria-label": "Pages" },
    h("span", { class: "quiet" }, `Page ${number(n)}`),
    n > 1 && [step("First", 1), step("Previous", n - 1)],
    nextPageToken && step("Next", n + 1));
}
