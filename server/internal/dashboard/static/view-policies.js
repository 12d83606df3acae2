// The policies, and how far each has got.

import { pick } from "./address.js";
import { agentHint, similarAgents } from "./agent-hint.js";
import { h, name } from "./dom.js";
import { filters, isLabel, textField } from "./filters.js";
import { number, words } from "./format.js";
import { pager, readPage } from "./pager.js";
import { agentLink, card, empty, heading, link, note, policyLink, table } from "./parts.js";

const mostSelectors = 3;

const selectorText = (s) => h("div", {}, name(s.kind), s.group && [".", name(s.group)], s.name && ["/", name(s.name)],
  s.labelSelector && " by labels", s.namespace && [" in ", name(s.namespace)], s.cluster && [" of cluster ", name(s.cluster)]);

const claimsLink = (p, n, filter) => link("claims", { "policy.namespace": p.namespace, "policy.name": p.name, ...filter }, number(n));

const policyTable = (policies) => table(policies, (p) => JSON.stringify([p.namespace, p.name]),
  ["Policy", (p) => [policyLink(p), p.set && note("in set ", name(p.set))]],
  ["Agent", (p) => agentLink(p.agent)],
  ["Matches", (p) => [p.selectors.slice(0, mostSelectors).map(selectorText), p.selectors.length > mostSelectors && note(`and ${p.selectors.length - mostSelectors} more`)]],
  ["Priority", (p) => [number(p.priority), p.preemption === "ALWAYS" && note("preempts")], "number"],
  ["Activation", (p) => words(p.activation)],
  ["Owns", (p) => [claimsLink(p, p.status.owned), p.status.observedGeneration !== p.generation && note("still matching")], "number"],
  ["Pending", (p) => claimsLink(p, p.status.pending, { pending: "true" }), "number"]);

export const policies = {
  tab: "policies",
  title: () => "Policies",
  head: () => [heading("", "Policies"), filters(textField("Agent", "agent"), textField("Namespace", "namespace"), textField("Set", "set"))],
  async load(read, params) {
    const page = isLabel(params.agent) ? await readPage(read, "policies", pick(params, ["agent", "namespace", "set"]), params) : { policies: [] };
    return { page, agents: page.policies.length === 0 && await similarAgents(read, params.agent) };
  },
  render: ({ page, agents }, params) => [
    card("", page.policies.length > 0 ? policyTable(page.policies) : empty("There are no policies here.", agentHint("policies", params, agents))),
    pager("policies", params, page),
  ],
};
