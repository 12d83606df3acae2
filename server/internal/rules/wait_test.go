package rules_test

import (
	"testing"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

func TestWhichRefusalsAWaitSitsOut(t *testing.T) {
	type try struct {
		refusal            api.Reason
		restoreHold, waits bool
	}
	for name, tries := range map[string][]try{
		"held":            {{api.ReasonClaimHeld, false, true}},
		"draining":        {{api.ReasonClaimDraining, false, true}},
		"another's share": {{api.ReasonNotAssigned, false, false}},
		"paused":          {{api.ReasonMemberPaused, false, false}},
		"paused by a restore, and later by something else": {
			{api.ReasonMemberPaused, true, true}, {api.ReasonMemberPaused, false, true}, {api.ReasonClaimHeld, false, true}, {api.ReasonMemberPaused, false, false},
		},
	} {
		var wait rules.Wait
		for i, try := range tries {
			terms := rules.Terms{Preempt: true}
			waits := wait.Continues(&world{onHold: try.restoreHold}, &api.Error{Reason: try.refusal}, &terms)
			if waits != try.waits || terms.Preempt == (try.refusal == api.ReasonClaimDraining) {
				t.Errorf("%s, try %d: waits is %t, with %+v", name, i, waits, terms)
			}
		}
	}
}
