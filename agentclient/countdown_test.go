package agentclient

import (
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

func TestSafeUntilStaysShortOfTheLeaseAndTheDrain(t *testing.T) {
	// A step is a heartbeat that is sent and answered at a second. The TTL is 10 s. The last
	// heartbeat that announces nothing is sent at 2 s, and the member hears of the drain at 4 s.
	type step struct{ at, drainTimeout, want int }
	seconds := func(n int) time.Duration { return time.Duration(n) * time.Second }
	for name, steps := range map[string][]step{
		"the lease ends first, then the drain": {{5, 20, 14}, {10, 20, 19}, {15, 20, 20}, {19, 20, 20}},
		"the server does not say":              {{5, 0, 11}, {10, 0, 11}},
		"only some replicas say":               {{5, 60, 14}, {10, 0, 14}, {12, 60, 21}},
		"a shorter pause follows":              {{5, 60, 14}, {10, 60, 19}, {12, 10, 19}},
		"a longer drain outlasts this one":     {{5, 10, 11}, {10, 10, 11}, {13, 60, 11}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				origin := time.Now()
				claim := offlineClaim(t)
				claim.tracker.apply(&holds.WorkRequested{Hold: claim.hold})
				check := func(s step) {
					time.Sleep(seconds(s.at) - time.Since(origin))
					reply := &tenurev1.HeartbeatResponse{DrainTimeout: durationpb.New(seconds(s.drainTimeout))}
					claim.tracker.apply(&holds.HeartbeatAnswered{Sent: time.Now(), Now: time.Now(), Reply: reply})
					if got := claim.SafeUntil().Sub(origin); got != seconds(s.want) {
						t.Fatalf("at %d s it is safe until %s, want %d s", s.at, got, s.want)
					}
				}
				check(step{at: 2, want: 11})
				time.Sleep(2 * time.Second)
				draining := &tenurev1.Claim{Object: claim.Object().Proto(), Token: new(claim.Token()), State: tenurev1.Claim_DRAINING}
				claim.tracker.apply(&holds.DrainsFetched{Now: time.Now(), Claims: []*tenurev1.Claim{draining}, Revision: 3})
				for _, s := range steps {
					check(s)
				}
				time.Sleep(9 * time.Second)
				if got := claim.SafeUntil(); !got.IsZero() {
					t.Errorf("the lease has ended, and it is safe until %s", got)
				}
			})
		})
	}
}
