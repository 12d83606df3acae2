// One claim: who has it, why, and who else wants it.

import { objectParts, objectQuery, pick } from "./address.js";
import { h, name, prose } from "./dom.js";
import { ago, capital, count, exact, number, words } from "./format.js";
import { agentLink, card, empty, facts, heading, link, note, objectKey, objectKind, objectLink, objectName, pill, policyLink, quiet, statePill, table } from "./parts.js";
import { agentHealth, conflictTable } from "./tables.js";
import { who, why } from "./why.js";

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

const timeline = (history) => h("ol", { class: "timeline" }, history.toReversed().map((change) =>
  h("li", { "data-key": change.time },
    h("strong", {}, words(change.reason)), " ", agentLink(change.agent),
    change.memberName && [quiet(" member "), name(change.memberName)],
    change.actor && [quiet(" at the request of "), name(change.actor)],
    note(ago(change.time), " · ", exact(change.time)))));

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

export const claim = {
  tab: "claims",
  title: (params) => params.name ?? "Claim",
  head: (params) => heading(objectKind(params), objectName(params)),
  async load(read, params) {
    const object = objectQuery(params);
    const explained = await read("objects:explain", object);
    const agents = explained.claim.agent;
    const [{ conflicts, nextPageToken }, owners] = await Promise.all([
      read("conflicts", { ...object, pageSize: mostConflicts }),
      agents && read("status", { agents }),
    ]);
    return { ...explained, conflicts, moreConflicts: nextPageToken, owner: owners.status?.agents[0] };
  },
  render: ({ claim, labels, candidates, similar = [], conflicts, moreConflicts, owner }, params) => [
    h("section", { class: "card answer" }, statePill(claim), h("p", { class: "who" }, who(claim)), h("p", { class: "quiet" }, why(claim, candidates))),
    similar.length > 0 && card("Did you mean one of these?", similarTable(similar)),
    h("div", { class: "columns" },
      card("Details", details(claim, owner)),
      card("Timeline", claim.history.length > 0 ? timeline(claim.history) : empty("No change is on record."))),
    claim.slotsTaken && card("Slots", h("p", {}, link("claims", slotSearch(claim.object), `See the ${count(claim.slotsTaken, "slot")} taken`))),
    claim.waiterCount && card(`Queue of ${number(claim.waiterCount)}`, waiterTable(claim.waiters)),
    card("Conflicts", conflicts.length > 0 ? conflictTable(conflicts, { withObject: false }) : empty("Nobody was refused this object in the last hour."),
      moreConflicts && link("conflicts", pick(params, objectParts), "All its conflicts")),
    candidates.length > 0 && card("Policies for this kind", candidateTable(candidates)),
    h("div", { class: "columns" },
      claim.config && card("Applied config", h("pre", {}, JSON.stringify(claim.config, null, 2).split("\n").map((line) => [prose(line), "\n"]))),
      Object.keys(labels).length > 0 && card("Labels", facts(...Object.entries(labels).map(([key, value]) => [key, name(value)])))),
  ],
};
