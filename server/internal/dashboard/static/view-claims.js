// One page of the claims that pass the filters.

import { pick } from "./address.js";
import { h, name } from "./dom.js";
import { chip, choiceField, filters, textField } from "./filters.js";
import { ago, number, words } from "./format.js";
import { pageQuery, pager } from "./pager.js";
import { agentLink, card, empty, heading, link, note, objectKey, objectLink, policyLink, policyText, quiet, statePill, table } from "./parts.js";

const keys = ["nameContains", "state", "pending", "agent", "kind", "namespace", "cluster", "aspect", "group", "memberUid", "policy.namespace", "policy.name"];

const states = [["", "Any owned"], ["HELD", "Held"], ["RESERVED", "Reserved"], ["DRAINING", "Draining"], ["UNOWNED", "Unowned"], ["FREE", "Any free"]];

// A drain enters the history only when it ends, so until then its time is not known.
const changeTime = (claim) => claim.state !== "DRAINING" && claim.history.at(-1)?.time;

const claimTable = (claims) => table(claims, (c) => objectKey(c.object),
  ["Object", (c) => objectLink(c.object), "wide"],
  ["State", statePill],
  ["Owner", (c) => c.agent && [agentLink(c.agent), c.policy && note("by policy ", policyLink(c.policy))]],
  ["Holder", (c) => [
    c.memberName ? name(c.memberName) : quiet("–"), c.shardKey && note("key ", name(c.shardKey)), c.weight > 1 && note(`weight ${number(c.weight)}`),
    c.waiterCount && note(`${number(c.waiterCount)} waiting`)]],
  ["Last change", (c) => [words(c.reason), note(ago(changeTime(c)))]]);

// Objects are shown as namespace/name and Kind.group, so people type them that way.
function namespaceHint(params) {
  const [, namespace, nameContains] = /^([^/]+)\/(.+)$/.exec(params.nameContains ?? "") ?? [];
  return namespace && !params.namespace && [" ", link("claims", { ...params, namespace, nameContains, page: "" }, "Search in namespace ", name(namespace)), "."];
}

function kindAndGroup(params) {
  const [, kind, group] = /^([^.]+)\.(.+)$/.exec(params.kind ?? "") ?? [];
  return kind && !params.group && { kind, group };
}

const nothing = (params) => empty("No claims match.", namespaceHint(params),
  !params.state && [" Objects with no owner are left out: ", link("claims", { ...params, state: "FREE", page: "" }, "look among those"), "."]);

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
  load: (read, params) => read("claims", {
    ...pick(params, keys), ...kindAndGroup(params), ...params.state === "UNOWNED" && { state: "FREE", reported: "true" }, ...pageQuery(params),
    withAspects: "true", withSlots: "true",
  }),
  render: (page, params) => [
    card("", page.claims.length > 0 ? claimTable(page.claims) : nothing(params)),
    pager("claims", params, page.nextPageToken),
  ],
};
