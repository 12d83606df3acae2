package present

import (
	"bytes"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// A reply shows this many changes, and leaves room for the policies that it carries too.
const (
	shownChanges     = 100
	shownChangeBytes = 2 << 20
)

// ownership is where an object will end up.
type ownership struct {
	agent  string
	policy api.PolicyName
	config []byte
}

// Preview returns the first of the objects whose owner or config a plan alters, and their number.
func Preview(records *read.Reader, s *store.Snapshot, plan *rules.PolicyPlan, now time.Time) (changes []*tenurev1.ObjectChange, count int64) {
	if len(plan.Regions) == 0 {
		return nil, 0
	}
	planned := records.Policies(s).With(plan.Put, plan.Removed)
	afterDrain := func(r read.Record) ownership {
		rules.FastForward(s, r.Record, now)
		config, isNew := plan.Configs[r.ConfigId]
		if !isNew {
			config = r.AppliedConfig(s)
		}
		return ownership{r.Agent, api.PolicyNameFromProto(r.Policy), config}
	}
	size := 0
	for entry := range read.ReportedIn(s, plan.Regions) {
		r := records.Settled(s, entry, now)
		with := r
		if r.Drain != nil { // Only then does afterDrain change the record, so only then is a second copy needed.
			with = records.Settled(s, entry, now)
		}
		before := afterDrain(r)
		with.Policies = planned
		rules.Settle(s, with.Record, now)
		after := afterDrain(with)
		if before.agent == after.agent && before.policy == after.policy && bytes.Equal(before.config, after.config) {
			continue
		}
		count++
		if len(changes) < shownChanges && size < shownChangeBytes {
			change := &tenurev1.ObjectChange{Object: r.Object.Proto(), Before: before.present(), After: after.present()}
			changes = append(changes, change)
			size += proto.Size(change)
		}
	}
	return changes, count
}

func (o ownership) present() *tenurev1.ObjectChange_Ownership {
	return &tenurev1.ObjectChange_Ownership{Agent: o.agent, Policy: o.policy.Proto(), Config: encodedConfig(o.config)}
}
