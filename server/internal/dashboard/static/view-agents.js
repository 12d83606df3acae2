// All agents, by name.

import { pager, readPage } from "./pager.js";
import { card, empty, heading } from "./parts.js";
import { agentTable } from "./tables.js";

export const agents = {
  tab: "agents",
  title: () => "Agents",
  head: () => heading("", "Agents"),
  async load(read, params) {
    const page = await readPage(read, "agents", {}, params);
    const names = page.agents.map((agent) => agent.name);
    return { sums: names.length > 0 ? (await read("status", { agents: names })).status.agents : [], page };
  },
  render: ({ sums, page }, params) => [
    card("", sums.length > 0 ? agentTable(sums) : empty("There are no agents here.")),
    pager("agents", params, page),
  ],
};
