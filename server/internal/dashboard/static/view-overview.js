// The whole store at a glance. It lists no claims, so it costs the same at any size.

import { address } from "./address.js";
import { h } from "./dom.js";
import { bytes, count, number } from "./format.js";
import { banner, card, empty, heading, link } from "./parts.js";
import { agentTable, allMembers, conflictTable, owned } from "./tables.js";
import { claimTiles, tile } from "./tiles.js";

const fewestAgents = 10;

const summary = (status) => h("p", { class: "lead" },
  `${count(owned(status.claims), "claim")}, ${count(status.agentCount, "agent")} and ${count(status.policyCount, "policy", "policies")}. `,
  status.agentCount > 0 && [
    `${number(status.members.ready)} of ${count(allMembers(status.members), "member")} ready. `,
    status.unhealthyAgentCount > 0
      ? h("strong", { class: "alarm" }, `${count(status.unhealthyAgentCount, "agent is", "agents are")} unhealthy.`)
      : "No agent is unhealthy.",
  ]);

const storeLine = ({ revision, usedBytes, quotaBytes }) => h("p", { class: "foot" }, `Store revision ${revision}`,
  usedBytes > 0 && [` · ${bytes(usedBytes)}`, quotaBytes > 0 && ` of ${bytes(quotaBytes)}`, " used"]);

const step = (text, command) => h("li", {}, text, h("pre", {}, command));

const firstSteps = () => card("What to do next", h("ol", { class: "steps" },
  step("Hold an object while a command runs. It shows here at once.", "tenure claim run Job/hello --agent me -- sleep 60"),
  step("Report a Kubernetes cluster's objects, so that they can be given to agents.", "tenure bridge --cluster prod --resources deployments.apps"),
  step("Give objects to an agent by rule.", "tenure apply -f policies.yaml"),
  step("Or watch a worked example, on a server of its own.", "tenure demo")));

export const overview = {
  tab: "",
  title: () => "Overview",
  head: () => heading("", "Overview"),
  load: (read) => read("status", { withAspects: "true" }),
  render: ({ status }) => [
    summary(status),
    status.store.full && banner("bad", "The store is full.", "New objects are refused until space is freed or the quota is raised."),
    status.store.onHold && banner("warn", "Grants are on hold.", "They resume when the members from before the restore have stopped."),
    status.agentCount === 0 && firstSteps(),
    claimTiles(status.claims, "", tile("bad", "Conflicts", status.conflictCount, "in the last hour", address("conflicts"))),
    status.agentCount > 0
      ? card("Agents", agentTable(status.agents.slice(0, Math.max(fewestAgents, status.unhealthyAgentCount))), link("agents", {}, "All agents"))
      : card("Agents", empty("No agent has registered yet.")),
    status.topConflicts.length > 0 && card("Most frequent conflicts", conflictTable(status.topConflicts), link("conflicts", {}, "All conflicts")),
    storeLine(status.store),
  ],
};
