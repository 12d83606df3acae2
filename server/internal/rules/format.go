package rules

import (
	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
)

// A replica that knows only format 1 would take an aspect for part of a name, and would ignore keys, weights, delays,
// graces, slots, queues, reservations and sets. So none of them is stored while such a replica can still serve.

// StoresPlacements reports whether SHARDED agents have placements in a store of this format.
func StoresPlacements(format int32) bool { return format >= 2 }

// StoresQueues reports whether waiters are served in order. In format 1 they all try again at each change.
func StoresQueues(format int32) bool { return format >= 2 }

// NewTerms says which of the terms that need format 2 a call has.
type NewTerms struct{ ShardKey, Weight, Slots, ReserveFor bool }

// NewTerms returns those that are set.
func (t Terms) NewTerms() NewTerms {
	return NewTerms{ShardKey: t.ShardKey != "", Weight: t.Weight != 0, Slots: t.Slots != 0, ReserveFor: t.ReserveFor != 0}
}

// NewTerms returns those that it changes.
func (a Amendment) NewTerms() NewTerms {
	return NewTerms{ShardKey: a.ShardKey != nil, Weight: a.Weight != nil, ReserveFor: a.ReserveFor != nil}
}

// CheckClaimFormat refuses what a claim cannot have in a store of this format.
func CheckClaimFormat(format int32, object api.Object, has NewTerms) error {
	switch {
	case format >= 2:
		return nil
	case object.Aspect != "":
		return api.FormatTooOld("object.aspect")
	case has.ShardKey:
		return api.FormatTooOld("shardKey")
	case has.Weight:
		return api.FormatTooOld("weight")
	case has.Slots:
		return api.FormatTooOld("slots")
	case has.ReserveFor:
		return api.FormatTooOld("reserveFor")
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
	case settings.GetSet() != "":
		return api.FormatTooOld("agent.set")
	default:
		return nil
	}
}

// CheckPolicyFormat does the same for policies.
func CheckPolicyFormat(format int32, edits []PolicyEdit) error {
	for _, edit := range edits {
		if format < 2 && edit.Settings.GetSet() != "" {
			return api.FormatTooOld("set")
		}
	}
	return nil
}
