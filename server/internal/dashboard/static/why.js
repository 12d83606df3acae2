// Says in plain sentences who has a claim, and why.

import { name } from "./dom.js";
import { ago, count, due } from "./format.js";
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
  REASON_UNSPECIFIED: "Nobody has claimed or reported it. Check its kind, group, namespace and cluster.",
};

export const isUnknown = (claim) => claim.reason === "REASON_UNSPECIFIED" && !claim.slotsTaken;

// The reason of a draining claim is a change that has not happened yet.
function drainCause(claim) {
  const actor = claim.drainActor ? name(claim.drainActor) : "An operator";
  return {
    TRANSFERRED: [actor, " asked to transfer it"],
    REVOKED: [actor, " asked to revoke it"],
    PREEMPTED: "A member asked to preempt it",
    PAUSED: "Its holder was asked to pause",
    REBALANCED: "It fell into another member's share",
    POLICY_MATCHED: "Another agent's policy won it",
    NO_POLICY_MATCHES: "Its policy stopped matching it",
    FORGOTTEN: "It was reported to be gone",
  }[claim.reason] ?? "Its holder was asked to let go";
}

function afterDrain(claim, successor) {
  if (claim.successor?.agent) return ["it goes to ", agentLink(claim.successor.agent), successor && ["'s member ", name(successor.name)]];
  const staysOwned = ["PAUSED", "REBALANCED"].includes(claim.reason) && (claim.sticky || claim.policy);
  return staysOwned ? ["it stays reserved for ", agentLink(claim.agent)] : "the hold ends, and no successor is named";
}

const drain = (claim, successor) => [
  drainCause(claim), ", and the drain began ", ago(claim.drainStartTime), ". The holder's token is still valid. When ", name(claim.memberName),
  " lets go, or at the latest ", due(claim.drainDeadline), ", ", afterDrain(claim, successor), ".",
];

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
      if (isUnknown(claim)) return "Tenure knows no such object.";
      return claim.slotsTaken ? `Nobody owns this object itself, and ${count(claim.slotsTaken, "slot is", "slots are")} taken.` : "Nobody owns this object.";
  }
}

// successor is the member that is named to get a draining claim, if it is known.
export function why(claim, candidates, successor) {
  const winner = candidates.find((candidate) => candidate.won);
  return [
    winner && ["Policy ", policyLink(winner.policy), " gives it to ", agentLink(winner.agent), "."],
    claim.state === "DRAINING" ? drain(claim, successor) : !claim.slotsTaken && causes[claim.reason],
    claim.reservationDeadline && ["The reservation runs out ", due(claim.reservationDeadline), "."],
    claim.pending && "Its policy has a config that is not yet applied to it.",
  ].filter(Boolean).map((sentence) => [sentence, " "]);
}
