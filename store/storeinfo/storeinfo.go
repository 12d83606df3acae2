// Package storeinfo declares what the store tells the rules, so that neither has to import the other.
//
// Summary and Space are aliases of unnamed structs. The store's types of those names are defined by them,
// and so can be passed to a rule as they are. Like the store, it is not meant for other programs.
package storeinfo

import (
	"cmp"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Summary is as much of a record as is known without decoding it.
type Summary = struct {
	Agent     string
	HolderUID string
	Successor string // the agent that gets it after its drain
	Reason    tenurev1.Claim_Reason
	Sticky    bool
	Draining  bool
	Reported  bool
	Policy    api.PolicyName
	ConfigID  string // of the applied config, if that is a policy's
	OwnConfig bool   // the applied config is a direct claim's
}

// Summarize returns a record's summary.
func Summarize(r *storev1.Record) Summary {
	return Summary{
		Agent: r.GetAgent(), HolderUID: r.GetHolderUid(), Reason: r.GetReason(), Sticky: r.GetSticky(),
		Reported:  r.GetFacts() != nil && r.GetFacts().GetForgetTime() == 0,
		Policy:    api.PolicyNameFromProto(r.GetPolicy()),
		ConfigID:  r.GetConfigId(),
		OwnConfig: r.Config != nil,
		Draining:  r.GetDrain() != nil,
		Successor: Successor(r),
	}
}

// Successor returns the agent that a transfer or a request to preempt names as a record's next owner, or "".
func Successor(r *storev1.Record) string {
	return cmp.Or(r.GetDrain().GetOrder().GetToAgent(), r.GetDrain().GetPreemption().GetAgent())
}

// Space is how full etcd is, in bytes. It is all zero until etcd has said.
type Space = struct {
	Used    int64 // by data and by history that has not been compacted
	File    int64 // which shrinks only when it is defragmented
	Quota   int64
	Alarmed bool // etcd refuses every put
}

// Tight reports whether 80% of the quota is used. The rest is kept for heartbeats, releases and handovers.
func Tight(s Space) bool { return s.Quota > 0 && s.Used >= s.Quota-s.Quota/5 }
