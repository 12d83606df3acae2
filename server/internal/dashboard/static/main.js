// Shows the view that the address names, and keeps it up to date.
//
// A view has a tab, and four functions of the address's parameters: title, head (what needs no data), load and render.

import { here } from "./address.js";
import { get } from "./api.js";
import { needsToken, showFailure, showLive, showLoading, watchToken } from "./connection.js";
import { visible } from "./dom.js";
import { fillFilters, watchFilters } from "./filters.js";
import { watchKeys } from "./keys.js";
import { empty, heading, link } from "./parts.js";
import { patch } from "./patch.js";
import { poll } from "./poll.js";
import { agent } from "./view-agent.js";
import { agents } from "./view-agents.js";
import { claim } from "./view-claim.js";
import { claims } from "./view-claims.js";
import { conflicts } from "./view-conflicts.js";
import { overview } from "./view-overview.js";
import { policies } from "./view-policies.js";

const views = new Map(Object.entries({ "": overview, agents, agent, claims, claim, policies, conflicts }));

const missing = {
  title: () => "No such page",
  head: () => heading("", "No such page"),
  load: (read) => read("status"),
  render: () => empty("This address names no view. Go to the ", link("", {}, "overview"), "."),
};

const [main, head, body] = ["main", "#head", "#body"].map((selector) => document.querySelector(selector));

let current = new AbortController();

function follow(afterFirst) {
  current.abort();
  current = new AbortController();
  const { signal } = current;
  const { view: key, params } = here();
  const view = views.get(key) ?? missing;
  document.title = `${visible(view.title(params))} · Tenure`;
  for (const tab of document.querySelectorAll("header nav a")) tab.ariaCurrent = tab.hash === `#/${view.tab}` ? "page" : null;
  patch(head, view.head(params));
  body.ariaBusy = "true";
  showLoading();
  poll(signal, () => view.load((route, query) => get(signal, route, query), params), (data) => {
    patch(body, view.render(data, params));
    showLive();
    if (body.ariaBusy) afterFirst?.();
    body.ariaBusy = null;
  }, (error) => {
    // What is left from other filters, or from other credentials, must not pass for an answer.
    if (body.ariaBusy || needsToken(error)) body.replaceChildren();
    if (needsToken(error)) current.abort();
    body.ariaBusy = null;
    showFailure(error);
  });
}

function open() {
  const top = history.state?.scroll;
  head.replaceChildren();
  body.replaceChildren();
  follow(() => top && scrollTo({ top }));
  fillFilters(head, here().params);
}

function navigate() {
  open();
  scrollTo({ top: 0 });
  main.focus({ preventScroll: true });
}

// The browser would restore the scroll position before there is anything to scroll.
history.scrollRestoration = "manual";
addEventListener("click", ({ target }) => target.closest("a") && history.replaceState({ scroll: scrollY }, ""));
addEventListener("hashchange", navigate);
document.getElementById("skip").addEventListener("click", () => main.focus());
watchKeys();
watchFilters(head, follow);
watchToken(navigate);
open();
