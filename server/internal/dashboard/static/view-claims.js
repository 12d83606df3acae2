// One page of the claims that pass the filters.

import { pick } from "./address.js";
import { agentHint, similarAgents } from "./agent-hint.js";
import { h, name } from "./dom.js";
import { chip, choiceField, filters, isLabel, textField } from "./filters.js";
import { ago, number, words } from "./format.js";
import { pager, readPage } from "./pager.js";
import { agentLink, card, empty, heading, link, note, objectKey, objectLink, policyLink, policyText, quiet, statePill, table } from "./parts.js";
import { readings, splitKind } from "./spelling.js";

const keys = ["nameContains", "state", "pending", "agent", "kind", "namespace", "cluster", "aspect", "group", "memberUid", "policy.namespace", "policy.name"];

const states = [["", "Any owned"], ["HELD", "Held"], ["RESERVED", "Reserved"], ["DRAINING", "Draining"], ["UNOWNED", "Unowned"], ["FREE", "Any free"]];

// A drain enters the history only when it ends.
const changeTime = (claim) => claim.state === "DRAINING" ? claim.drainStartTime : claim.history.at(-1)?.time;

const claimTable = (claims) => table(claims, (c) => objectKey(c.object),
  ["Object", (c) => objectLink(c.object), "wide"],
  ["State", statePill],
  ["Owner", (c) => c.agent && [agentLink(c.agent), c.policy && note("by policy ", policyLink(c.policy))]],
  ["Holder", (c) => [
    c.memberName ? name(c.memberName) : quiet("–"), c.shardKey && note("key ", name(c.shardKey)), c.weight > 1 && note(`weight ${number(c.weight)}`),
    c.waiterCount && note(`${number(c.waiterCount)} waiting`)]],
  ["Last change", (c) => [words(c.reason), note(ago(changeTime(c)))]]);

const filterOf = (params) => ({
  ...pick(params, keys), ...!params.group && splitKind(params.kind), ...params.state === "UNOWNED" && { state: "FREE", reported: "true" },
  withAspects: "true", withSlots: "true",
});

// A name may hold a slash too, so a search with one takes the first reading that finds something, or else the text as it is.
async function readSearch(read, filter) {
  for (const { name: nameContains, ...parts } of readings(filter.nameContains)) {
    const fits = Object.entries(parts).every(([key, value]) => !filter[key] || filter[key].toLowerCase() === value.toLowerCase());
    const reading = { ...parts, nameContains };
    if (fits && (await read("claims", { ...filter, ...reading, pageSize: 1 })).claims.length > 0) return reading;
  }
}

async function find(read, filter, params) {
  const reading = await readSearch(read, filter);
  return { reading, page: await readPage(read, "claims", { ...filter, ...reading }, params) };
}

const mostFree = 10;

const readingNote = ({ kind, group, namespace, nameContains }) => h("p", { class: "lead" }, "Showing ",
  kind ? ["the kind ", name(kind), group && [".", name(group)]] : "all kinds", namespace && [" in namespace ", name(namespace)],
  nameContains && [", with ", name(nameContains), " in the name"], ".");

const nothing = (params, agents) => params.page > 1 ? empty("The list ends before this page.") : empty("No claims match.", agentHint("claims", params, agents),
  !params.state && !params.agent && [" Objects with no owner are left out: ", link("claims", { ...params, state: "FREE", page: "" }, "look among those"), "."]);

export const claims = {
  tab: "claims",
  title: () => "Claims",
  head: (params) => [
    heading("", "Claims"),
    filters(
      textField("Name contains", "nameContains", "Press / to search"),
      choiceField("State", "state", states),
      choiceField("Config", "pending", [["", "Any"], ["true", "Pending"], ["false", "Up to date"]]),
      textField("Agent", "agent"), textField("Kind", "kind"), textField("Namespace", "namespace"), textField("Cluster", "cluster"), textField("Aspect", "aspect")),
    h("div", { class: "chips" },
      chip("claims", params, ["group"], "Group ", name(params.group)),
      chip("claims", params, ["memberUid"], "Held by member ", name(params.memberUid)),
      chip("claims", params, ["policy.name", "policy.namespace"], "Policy ", policyText({ namespace: params["policy.namespace"], name: params["policy.name"] }))),
  ],
  async load(read, params) {
    const filter = filterOf(params);
    const owned = isLabel(filter.agent) && isLabel(filter.aspect) ? await find(read, filter, params) : { page: { claims: [] } };
    if (owned.page.claims.length > 0) return owned;
    // Whoever searches for one object wants to see it, whether or not it has an owner.
    const free = filter.nameContains && !filter.state && !filter.agent && !params.page && isLabel(filter.aspect) && await find(read, { ...filter, state: "FREE" }, params);
    return { ...owned, free: free && free.page.claims.slice(0, mostFree), agents: await similarAgents(read, params.agent) };
  },
  render: ({ page, reading, agents, free }, params) => [
    reading && readingNote(reading),
    card("", page.claims.length > 0 ? claimTable(page.claims) : nothing(params, agents)),
    free?.length > 0 && card("With no owner", claimTable(free)),
    pager("claims", params, page),
  ],
};
