// Says in plain sentences who has a claim, and why.

import { name } from "./dom.js";
import { count, due } from "./format.js";
import { agentLink, policyLink } from "./parts.js";

const causes = {
  ACQUIRED: "A member asked for it, and was granted it.",
  RELEASED: "Its last holder released it.",
  LEASE_ENDED: "Its last holder died or deregistered.",
  TRANSFERRED: "An operator or an earlier holder transferred it.",
  REVOKED: "An operator revoked it.",
  PREEMPTED: "Another claim preempted the earlier one.",
  PAUSED: "Its holder was paused.",
  REBALANCED: "The agent's claims were shared out anew.",
  ASSIGNED: "It falls in that member's share.",
  DRAIN_TIMED_OUT: "Its last holder did not let go in time.",
  NO_POLICY_MATCHES: "It exists, but no policy matches it.",
  FORGOTTEN: "It was reported to be gone.",
  RESERVATION_ENDED: "Its reservation ran out.",
  REASON_UNSPECIFIED: "Tenure has no record of it.",
};

// The reason of a draining claim is a change that has not happened yet.
const drains = {
  TRANSFERRED: "An operator is transferring it.",
  REVOKED: "An operator is revoking it.",
  PREEMPTED: "Another claim is preempting it.",
  PAUSED: "Its holder is being paused.",
  REBALANCED: "It now falls in another member's share.",
};

export function who(claim) {
  const owner = [agentLink(claim.agent), " owns this object, "];
  switch (claim.state) {
    case "HELD":
      return [owner, "and its member ", name(claim.memberName), " holds it."];
    case "RESERVED":
      return [owner, "but none of its members holds it."];
    case "DRAINING":
      return [owner, "and its member ", name(claim.memberName), " has been asked to let go."];
    default:
      return claim.slotsTaken ? `Nobody owns this object itself, and ${count(claim.slotsTaken, "slot is", "slots are")} taken.` : "Nobody owns this object.";
  }
}

export function why(claim, candidates) {
  const winner = candidates.find((candidate) => candidate.won);
  return [
    winner && ["Policy ", policyLink(winner.policy), " gives it to ", agentLink(winner.agent), "."],
    claim.state === "DRAINING" && drains[claim.reason] || !claim.slotsTaken && causes[claim.reason],
    claim.successor?.agent && ["It goes to ", agentLink(claim.successor.agent), " next."],
    claim.drainDeadline && ["The drain times out ", due(claim.drainDeadline), "."],
    claim.reservationDeadline && ["The reservation runs out ", due(claim.reservationDeadline), "."],
    claim.pending && "Its policy has a config that is not yet applied to it.",
  ].filter(Boolean).map((sentence) => [sentence, " "]);
}
