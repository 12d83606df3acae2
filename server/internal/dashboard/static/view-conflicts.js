// Who was refused what.

import { objectParts, objectQuery } from "./address.js";
import { agentHint, similarAgents } from "./agent-hint.js";
import { h } from "./dom.js";
import { chip, filters, isLabel, textField } from "./filters.js";
import { pager, readPage } from "./pager.js";
import { card, empty, heading, objectName } from "./parts.js";
import { conflictTable } from "./tables.js";

export const conflicts = {
  tab: "conflicts",
  title: () => "Conflicts",
  head: (params) => [
    heading("", "Conflicts"),
    h("p", { class: "lead" }, "Agents that asked for what another owns, the most frequent first. Each is listed until an hour after its last refusal."),
    filters(textField("Owner or refused agent", "agent")),
    h("div", { class: "chips" }, chip("conflicts", params, objectParts, "Over ", objectName(params))),
  ],
  async load(read, params) {
    const filter = { agent: params.agent, withAspects: "true", mostFrequentFirst: "true", ...objectQuery(params) };
    const page = isLabel(params.agent) ? await readPage(read, "conflicts", filter, params) : { conflicts: [] };
    return { page, agents: page.conflicts.length === 0 && await similarAgents(read, params.agent) };
  },
  render: ({ page, agents }, params) => [
    card("", page.conflicts.length > 0 ? conflictTable(page.conflicts) : empty("There are no conflicts here.", agentHint("conflicts", params, agents))),
    pager("conflicts", params, page),
  ],
};
