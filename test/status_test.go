package test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

func TestStatusSumsUpTheStore(t *testing.T) {
	overBoth(t, func(t *testing.T, server *servertest.Server, dial dialer) {
		c := dial(t, server)
		busy, gone := c.register("busy"), c.register("gone")
		c.acquireAll(busy, items("web", 3, nil))
		c.acquireAll(gone, []*tenurev1.BatchAcquireRequest_Item{{Object: object("kept"), Sticky: true}})
		c.release(c.get("kept"))
		c.deregister(gone)
		wantReason(t, errOf(c.Acquire(c.ctx, &tenurev1.AcquireRequest{MemberUid: busy, Object: object("kept")})), api.ReasonClaimHeld)
		must(t, errOf(c.ReportObjects(c.ctx, &tenurev1.ReportObjectsRequest{Objects: []*tenurev1.ReportObjectsRequest_Item{{Object: object("stray")}}})))
		status := func(agents ...string) *tenurev1.Status {
			reply, err := tenurev1.NewStoreServiceClient(c.conn).GetStatus(c.ctx, &tenurev1.GetStatusRequest{Agents: agents})
			must(t, err)
			return reply.GetStatus()
		}
		eventually(t, "the conflict is stored", func() bool { return status().GetConflictCount() == 1 })

		busyStatus := &tenurev1.AgentStatus{
			Name: "busy", Mode: tenurev1.Agent_ALL_ACTIVE, Claims: &tenurev1.ClaimCounts{Held: 3}, Members: &tenurev1.MemberCounts{Ready: 1},
		}
		want := &tenurev1.Status{
			Claims: &tenurev1.ClaimCounts{Held: 3, Reserved: 1, Unowned: 1}, Members: &tenurev1.MemberCounts{Ready: 1},
			AgentCount: 2, UnhealthyAgentCount: 1, ConflictCount: 1,
			Agents: []*tenurev1.AgentStatus{{
				Name: "gone", Mode: tenurev1.Agent_ALL_ACTIVE, Claims: &tenurev1.ClaimCounts{Reserved: 1}, Members: &tenurev1.MemberCounts{},
				Problems: []string{"no member is alive"},
			}, busyStatus},
		}
		options := cmp.Options{protocmp.Transform(), protocmp.IgnoreFields(want, "time", "store", "top_conflicts")}
		if diff := cmp.Diff(want, status(), options); diff != "" {
			t.Error(diff)
		}
		want.Agents, busyStatus.Shares = want.GetAgents()[1:], []*tenurev1.AgentStatus_Share{{MemberUid: busy, Claims: 3, Weight: 3}}
		if diff := cmp.Diff(want, status("busy", "nobody", "busy"), options); diff != "" {
			t.Error(diff)
		}

		for name, count := range map[string]int{"kept": 1, "stray": 0} {
			reply, err := c.ListConflicts(c.ctx, &tenurev1.ListConflictsRequest{Object: object(name)})
			if must(t, err); len(reply.GetConflicts()) != count {
				t.Errorf("%s has the conflicts %v, want %d", name, reply.GetConflicts(), count)
			}
		}
	})
}

func TestStatusShowsTheWorstConflicts(t *testing.T) {
	t.Parallel()
	c := dialGRPC(t, servertest.Start(t))
	owner, rival := c.registerFor("owner", time.Hour), c.registerFor("rival", time.Hour)
	for i, refusals := range []int{1, 4, 2, 7, 3, 6, 5} {
		claim := c.acquire(owner, strconv.Itoa(i))
		for range refusals {
			wantReason(t, errOf(c.Acquire(c.ctx, &tenurev1.AcquireRequest{MemberUid: rival, Object: claim.GetObject()})), api.ReasonClaimHeld)
		}
	}
	counts := func(agents ...string) (counts []int64) {
		reply, err := tenurev1.NewStoreServiceClient(c.conn).GetStatus(c.ctx, &tenurev1.GetStatusRequest{Agents: agents})
		must(t, err)
		for _, conflict := range reply.GetStatus().GetTopConflicts() {
			counts = append(counts, conflict.GetCount())
		}
		return counts
	}
	want := []int64{7, 6, 5, 4, 3}
	eventually(t, "the worst conflicts come first", func() bool { return slices.Equal(counts(), want) })
	if party, bystander := counts("rival"), counts("other"); !slices.Equal(party, want) || len(bystander) > 0 {
		t.Errorf("a party has the conflicts %v, and a bystander %v", party, bystander)
	}
}

func TestClaimsAreFoundByNameAndByBeingReported(t *testing.T) {
	overBoth(t, func(t *testing.T, server *servertest.Server, dial dialer) {
		c := dial(t, server)
		uid := c.register("a")
		for _, name := range []string{"Web-1", "my/web", "50%", "db", "Ärger"} {
			c.acquire(uid, name)
		}
		c.release(c.acquire(uid, "past"))
		must(t, errOf(c.ReportObjects(c.ctx, &tenurev1.ReportObjectsRequest{Objects: []*tenurev1.ReportObjectsRequest_Item{{Object: object("stray")}}})))
		for _, row := range []struct {
			request *tenurev1.ListClaimsRequest
			want    []string
		}{
			{&tenurev1.ListClaimsRequest{NameContains: "wEb"}, []string{"Web-1", "my/web"}},
			{&tenurev1.ListClaimsRequest{NameContains: "y/w"}, []string{"my/web"}},
			{&tenurev1.ListClaimsRequest{NameContains: "%"}, []string{"50%"}},
			{&tenurev1.ListClaimsRequest{NameContains: "är"}, []string{"Ärger"}},
			{&tenurev1.ListClaimsRequest{NameContains: "default"}, nil},
			{&tenurev1.ListClaimsRequest{State: tenurev1.Claim_FREE, Reported: new(true)}, []string{"stray"}},
			{&tenurev1.ListClaimsRequest{State: tenurev1.Claim_FREE, Reported: new(false)}, []string{"past"}},
		} {
			reply, err := c.ListClaims(c.ctx, row.request)
			must(t, err)
			var got []string
			for _, claim := range reply.GetClaims() {
				got = append(got, claim.GetObject().GetName())
			}
			if !slices.Equal(got, row.want) {
				t.Errorf("%v lists %q, want %q", row.request, got, row.want)
			}
		}
	})
}
