package read_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/enginetest"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

func TestAFilterSeesClaimsAsTheyStandOnPagesOfAnySize(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		live, dead := r.Join("a"), r.Join("b")
		r.Acquire(live, "Web", rules.Terms{})
		r.Release(r.Acquire(live, "released", rules.Terms{}))
		r.Acquire(dead, "lapsed", rules.Terms{})
		r.Acquire(dead, "sticky", rules.Terms{Sticky: true})
		enginetest.Must(t, r.Engine.Deregister(t.Context(), dead))
		r.Report(2)
		_, err := r.Engine.ChangePolicies(t.Context(), enginetest.PolicyEdit("c", []byte("config"), tenurev1.Policy_LAZY), false)
		enginetest.Must(t, err)

		for filter, want := range map[read.Filter]string{
			{}:                                     "0 1 Web sticky",
			{Agent: "b"}:                           "sticky",
			{HolderUID: live}:                      "Web",
			{HolderUID: dead}:                      "",
			{State: tenurev1.Claim_FREE}:           "lapsed released",
			{Reason: tenurev1.Claim_LEASE_ENDED}:   "lapsed sticky",
			{Policy: api.PolicyName{Name: "pods"}}: "0 1",
			{HasPending: true, Pending: true}:      "0 1",
			{HasReported: true}:                    "Web sticky",
			{NameContains: "we"}:                   "Web",
			{HasGroup: true, Kind: "job"}:          "",
		} {
			for _, size := range []int{1, 3, 100} {
				var names []string
				for page, more := (read.Page{Size: size}), true; more; more = page.After != "" {
					var claims []*tenurev1.Claim
					claims, page.After, err = r.Engine.ListClaims(t.Context(), filter, page)
					enginetest.Must(t, err)
					for _, claim := range claims {
						names = append(names, claim.GetObject().GetName())
					}
				}
				if got := strings.Join(names, " "); got != want {
					t.Errorf("%+v in pages of %d: got %q, want %q", filter, size, got, want)
				}
			}
		}
	})
}

func TestASlowReaderKeepsThePoliciesOfItsSnapshot(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		var reader read.Reader
		var snapshots []*store.Snapshot
		for i := range 10 { // more versions than are cached
			_, err := r.Engine.ChangePolicies(t.Context(), enginetest.PolicyEdit(fmt.Sprint("a", i), nil, 0), false)
			enginetest.Must(t, err)
			snapshots = append(snapshots, r.Snapshot())
		}
		for _, i := range []int{9, 0, 4, 8, 9, 1} {
			if got := reader.Policies(snapshots[i]).Get(api.PolicyName{Name: "pods"}).GetAgent(); got != fmt.Sprint("a", i) {
				t.Errorf("snapshot %d has the policy for %q", i, got)
			}
		}
	})
}
