// A claim's changes of owner and holder, from the oldest, as the command line lists them.

import { h, name } from "./dom.js";
import { ago, exact, words } from "./format.js";
import { agentLink, card, empty, note, quiet } from "./parts.js";

// A drain enters the history only when it ends.
const runningDrain = (claim) => claim.drainStartTime
  ? [{ reason: "ASKED_TO_LET_GO", time: claim.drainStartTime, agent: claim.agent, memberName: claim.memberName, actor: claim.drainActor }] : [];

const entry = (change, i, all) => h("li", { "data-key": change.time },
  h("strong", {}, words(change.reason)), " ", agentLink(change.agent),
  change.memberName && [quiet(" member "), name(change.memberName)],
  change.actor && [quiet(" at the request of "), name(change.actor)],
  note(i === all.length - 1 && "Latest · ", ago(change.time), " · ", exact(change.time)));

export function timeline(claim) {
  const changes = [...claim.history, ...runningDrain(claim)];
  return changes.length > 0
    ? card("Timeline", h("ol", { class: "timeline" }, changes.map(entry)), quiet("Oldest first"))
    : card("Timeline", empty("No change is on record."));
}
