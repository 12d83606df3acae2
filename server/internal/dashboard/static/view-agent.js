// One agent and its members.

import { h, name, prose } from "./dom.js";
import { ago, capital, due, duration, number, words } from "./format.js";
import { pager, readPage } from "./pager.js";
import { banner, bar, card, empty, facts, heading, link, note, pill, quiet, table } from "./parts.js";
import { conflictTable, readiness } from "./tables.js";
import { claimTiles } from "./tiles.js";

const tones = { READY: "good", UNKNOWN: "warn", NOT_READY: "bad" };

const modes = {
  ALL_ACTIVE: "Every member works, and acquires what it needs.",
  SINGLE_ACTIVE: "One member works, and the others stand by.",
  SHARDED: "Every member works on its share of the claims.",
};

function memberTable(members, sum) {
  const shares = new Map(sum.shares.map((share) => [share.memberUid, share]));
  const total = sum.shares.reduce((weight, share) => weight + Number(share.weight), 0);
  const claims = (m) => shares.get(m.uid)?.claims ?? 0;
  const share = (m) => Number(shares.get(m.uid)?.weight ?? 0);
  return table(members, (m) => m.uid,
    ["Member", (m) => [name(m.name), note("Registered ", ago(m.registerTime), m.priority !== 0 && `, priority ${m.priority}`, m.external && ", external")]],
    ["Health", (m) => [
      h("span", { class: "pills" }, pill(tones[m.health], words(m.health)), m.evicted && pill("bad", "Evicted")),
      note(words(m.healthReason), m.leaseEndTime && [", ", ago(m.leaseEndTime)])]],
    ["Activity", (m) => words(m.activity) && [words(m.activity), m.pausedBy && note("by ", name(m.pausedBy))]],
    ["Role", ({ report }) => (report?.role || report?.clusterId) && [name(report.role), report.clusterId && note("in cluster ", name(report.clusterId))]],
    ["Holds", (m) => link("claims", { agent: m.agent, memberUid: m.uid }, number(claims(m))), "number"],
    ["Weight", (m) => number(share(m)), "number"],
    ["Share", (m) => total > 0 && [bar(total, ["held", share(m)]), note(`${Math.round(100 * share(m) / total)}%`)], "chart"]);
}

const freezeBanner = (freeze) => freeze && banner("warn", "Frozen.",
  freeze.belowPriority === undefined ? "All members are paused" : `Members below priority ${freeze.belowPriority} are paused`,
  ", and resume ", due(freeze.endTime), ". ", freeze.message && ["Reason: ", name(freeze.message)]);

const mostWaits = 5;

function waitBanner(title, waits, what) {
  const more = waits.length - mostWaits;
  return waits.length > 0 && banner("warn", title,
    waits.slice(0, mostWaits).map((wait) => [name(wait.memberName), ` ${what} `, due(wait.endTime), ". "]), more > 0 && `And ${number(more)} more.`);
}

function verdict({ type, status }) {
  const wanted = type === "ClusterIDMismatch" ? "False" : "True";
  return pill(status === "Unknown" ? "" : status === wanted ? "good" : "bad", status);
}

const details = (agent) => h("div", { class: "columns" },
  card("Conditions", facts(...agent.conditions.map((c) => [c.type, [verdict(c), note(prose(capital(c.message)))]]))),
  card("Settings", facts(
    ["Mode", words(agent.mode)],
    ["Expected members", agent.expectedMembers > 0 ? number(agent.expectedMembers) : quiet("Not set")],
    ["Not ready after", agent.notReadyAfter && duration(parseFloat(agent.notReadyAfter))],
    ["Drain timeout", agent.drainTimeout && duration(parseFloat(agent.drainTimeout))],
    ["Rebalance delay", agent.rebalanceDelay && duration(parseFloat(agent.rebalanceDelay))],
    ["Rejoin grace", agent.rejoinGrace && duration(parseFloat(agent.rejoinGrace))],
    ["Set", agent.set && name(agent.set)],
    ["Policies", link("policies", { agent: agent.name }, "Those that give it objects")],
    ["Created", ago(agent.createTime)])));

// An agent can own claims and have no record of its own.
function unlessMissing(error) {
  if (error.status !== 404) throw error;
  return {};
}

export const agent = {
  tab: "agents",
  title: (params) => params.name ?? "Agent",
  head: (params) => heading("Agent", name(params.name)),
  async load(read, params) {
    const status = params.name && (await read("status", { agents: params.name, withAspects: "true" })).status;
    const sum = status && status.agents[0];
    if (!sum) return {};
    const [{ agent }, page] = await Promise.all([
      read(`agents/${sum.name}`).catch(unlessMissing),
      readPage(read, "members", { agent: sum.name }, params),
    ]);
    return { sum, agent, page, conflicts: status.topConflicts };
  },
  render: ({ sum, agent, page, conflicts }, params) => !sum ? card("", empty("There is no such agent. See ", link("agents", {}, "all agents"), ".")) : [
    modes[sum.mode] && h("p", { class: "lead" }, modes[sum.mode]),
    sum.problems.length > 0 && banner("bad", "Unhealthy.", sum.problems.map((problem) => [prose(capital(problem)), ". "])),
    freezeBanner(agent?.freeze),
    waitBanner("Rebalance delay.", sum.delays, "has joined, and may take from live members"),
    waitBanner("Rejoin grace.", sum.graces, "has left, and its share is handed on"),
    claimTiles(sum.claims, sum.name),
    card("Members", page.members.length > 0 ? memberTable(page.members, sum) : empty("There are no members here."), h("span", {}, readiness(sum.members))),
    pager("agent", params, page),
    conflicts.length > 0 && card("Most frequent conflicts", conflictTable(conflicts), link("conflicts", { agent: sum.name }, "All its conflicts")),
    agent && details(agent),
  ],
};
