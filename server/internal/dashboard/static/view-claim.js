// One claim: who has it, why, and who else wants it.

import { address, objectParts, objectQuery, pick } from "./address.js";
import { h, jsonLine, name, prose } from "./dom.js";
import { capital, count, number } from "./format.js";
import { agentLink, card, empty, facts, heading, link, objectKey, objectKind, objectLink, objectName, pill, policyLink, quiet, statePill, table } from "./parts.js";
import { readings, splitKind } from "./spelling.js";
import { agentHealth, conflictTable } from "./tables.js";
import { timeline } from "./timeline.js";
import { isUnknown, who, why } from "./why.js";

const mostConflicts = 10;

const details = (claim, owner) => facts(
  ["Owner", agentLink(claim.agent) || quiet("None")],
  ["Owner's health", owner && agentHealth(owner)],
  ["Holder", claim.memberName && name(claim.memberName)],
  ["Fencing token", claim.token],
  ["Policy", policyLink(claim.policy)],
  ["Terms", claim.agent && !claim.policy && `Direct, ${claim.sticky ? "sticky" : "not sticky"}, priority ${claim.priority}`],
  ["Source", claim.source && name(claim.source)],
  ["Shard key", claim.shardKey && name(claim.shardKey)],
  ["Weight", claim.weight && number(claim.weight)],
  ["Reported to exist", !claim.object.aspect && !claim.object.slot && (claim.reported ? "Yes" : "No")]);

const configText = (config) => h("pre", {}, JSON.stringify(config, null, 2).split("\n").map((line) => [jsonLine(line), "\n"]));

const shellWord = (text) => /^\w[\w./:%-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

const policyArgument = (policy) => [policy.namespace, policy.name].filter(Boolean).map((part) => part.replace(/[%/]/g, encodeURIComponent)).join("/");

const pendingConfig = (policy) => card("Pending config", [
  policy.config ? configText(policy.config) : empty("The policy has no config, so the applied one will be removed."),
  policy.activation === "IMMEDIATE" ? empty("It is being applied.") : [
    empty("It is applied when a user next changes the object. This applies it now, to the ", count(policy.status.pending, "object"), " waiting for it:"),
    h("pre", {}, `tenure policy activate ${shellWord(policyArgument(policy))}`),
  ],
], h("span", {}, "of policy ", policyLink(policy)));

const candidateTable = (candidates) => table(candidates, (c) => JSON.stringify(c.policy),
  ["Policy", (c) => policyLink(c.policy)],
  ["Agent", (c) => agentLink(c.agent)],
  ["Verdict", (c) => c.won ? pill("good", "Won") : pill("", "Lost")],
  ["Why", (c) => prose(capital(c.reason)), "wide"]);

const waiterTable = (waiters) => table(waiters.map((waiter, i) => ({ ...waiter, place: i + 1 })), (w) => w.place,
  ["Place", (w) => number(w.place)],
  ["Agent", (w) => agentLink(w.agent)],
  ["Member", (w) => name(w.memberName), "wide"],
  ["Priority", (w) => number(w.priority)],
  ["Wants", (w) => w.slots ? `1 of ${count(w.slots, "slot")}` : "The object"]);

// A search finds the claims whose names hold the object's, and its slots are among them.
const slotSearch = (object) => ({ ...pick(object, ["cluster", "group", "kind", "namespace", "aspect"]), nameContains: object.name });

const similarTable = (similar) => table(similar, (c) => objectKey(c.object),
  ["Object", (c) => objectLink(c.object)],
  ["Owner", (c) => agentLink(c.agent)],
  ["State", statePill]);

const page = ({ claim, labels, candidates, similar = [], conflicts, moreConflicts, owner, policy, successor }, params) => [
  h("section", { class: "card answer" }, statePill(claim), h("p", { class: "who" }, who(claim)), h("p", { class: "quiet" }, why(claim, candidates, successor))),
  similar.length > 0 && card("Did you mean one of these?", similarTable(similar)),
  h("div", { class: "columns" },
    card("Details", details(claim, owner)),
    timeline(claim)),
  h("div", { class: "columns" },
    claim.config && card("Applied config", configText(claim.config)),
    policy && pendingConfig(policy)),
  claim.slotsTaken && card("Slots", h("p", {}, link("claims", slotSearch(claim.object), `See the ${count(claim.slotsTaken, "slot")} taken`))),
  claim.waiterCount && card(`Queue of ${number(claim.waiterCount)}`, waiterTable(claim.waiters)),
  card("Conflicts", conflicts.length > 0 ? conflictTable(conflicts, { withObject: false }) : empty("Nobody was refused this object in the last hour."),
    moreConflicts && link("conflicts", pick(params, objectParts), "All its conflicts")),
  candidates.length > 0 && card("Policies for this kind", candidateTable(candidates)),
  Object.keys(labels).length > 0 && card("Labels", facts(...Object.entries(labels).map(([key, value]) => [key, name(value)]))),
];

// Reads an address that has the command line's KIND.GROUP as its kind, or KIND.GROUP/NAME as its name.
const respell = (params) => params.kind ? !params.group && splitKind(params.kind) : readings(params.name).find((reading) => reading.name && reading.kind);

export const claim = {
  tab: "claims",
  title: (params) => params.name ?? "Claim",
  head: (params) => heading(objectKind(params), objectName(params)),
  async load(read, params) {
    const object = objectQuery(params);
    const explained = params.kind && await read("objects:explain", object);
    const meant = (!explained || isUnknown(explained.claim)) && respell(params);
    if (meant) {
      location.replace(address("claim", { ...params, ...meant }));
      return undefined;
    }
    if (!explained) return undefined;
    const { agent: agents, pending, policy, successor } = explained.claim;
    const [{ conflicts, nextPageToken }, owners, pendingOf, successors] = await Promise.all([
      read("conflicts", { ...object, mostFrequentFirst: "true", pageSize: mostConflicts }),
      agents && read("status", { agents }),
      pending && read("policies:get", policy),
      successor?.memberUid && read("members", { agent: successor.agent, pageSize: 1000 }),
    ]);
    return {
      ...explained, conflicts, moreConflicts: nextPageToken, owner: owners.status?.agents[0], policy: pendingOf.policy,
      successor: successors?.members?.find((member) => member.uid === successor.memberUid),
    };
  },
  render: (data, params) => data ? page(data, params) : card("", empty("This address names no object. Find it among the ", link("claims", { nameContains: params.name }, "claims"), ".")),
};
