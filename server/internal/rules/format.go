package rules

import (
	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
)

// A replica that knows only format 1 would take an aspect for part of a name, and would ignore keys, weights, delays
// and graces. So none of them is stored while such a replica can still serve.

// StoresPlacements reports whether SHARDED agents have placements in a store of this format.
func StoresPlacements(format int32) bool { return format >= 2 }

// CheckClaimFormat refuses what a claim cannot have in a store of this format.
func CheckClaimFormat(format int32, object api.Object, hasShardKey, hasWeight bool) error {
	switch {
	case format >= 2:
		return nil
	case object.Aspect != "":
		return api.FormatTooOld("object.aspect")
	case hasShardKey:
		return api.FormatTooOld("shardKey")
	case hasWeight:
		return api.FormatTooOld("weight")
	default:
		return nil
	}
}

// CheckAgentFormat does the same for an agent's settings.
func CheckAgentFormat(format int32, settings *storev1.Agent) error {
	switch {
	case format >= 2:
		return nil
	case settings.GetRebalanceDelay() != 0:
		return api.FormatTooOld("agent.rebalanceDelay")
	case settings.GetRejoinGrace() != 0:
		return api.FormatTooOld("agent.rejoinGrace")
	default:
		return nil
	}
}
