package test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// A released server drops the fields that it does not know, so the library and the command line must not send it any.
func TestNewFieldsAreRefusedInFormat1(t *testing.T) {
	t.Parallel()
	shared := "--etcd-endpoints=" + startEtcd(t).Endpoint()
	released := serveBuild(t, buildReleased, shared)
	c := dialGRPC(t, serve(t, shared))
	client, err := agentclient.New(agentclient.Config{Endpoints: []string{released.grpc}})
	must(t, err)
	defer client.Close()
	member, err := client.NewMember(agentclient.MemberConfig{Agent: "a", Mode: tenurev1.Agent_SHARDED})
	must(t, err)
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(c.ctx)
	defer stop()
	running.Go(func() { _ = member.Start(ctx) })

	web, dns := agentclient.Object{Kind: "Service", Name: "web"}, agentclient.Object{Kind: "Service", Name: "web", Aspect: "dns"}
	claim, err := member.Acquire(ctx, web, agentclient.Sticky())
	must(t, err)
	batch := member.BatchAcquire(ctx, []agentclient.Request{{Object: dns}, {Object: agentclient.Object{Kind: "Service", Name: "db"}}})
	must(t, batch[1].Err)
	var watchErr error
	for _, watchErr = range client.WatchClaims(ctx, agentclient.ClaimFilter{Aspect: "dns"}) {
		break
	}
	var listErr error
	for _, listErr = range client.ListPolicies(ctx, agentclient.PolicyFilter{Set: "s"}) {
		break
	}
	inSet := []*tenurev1.Policy{{Name: "p", Agent: "a", Set: new("s"), Selectors: []*tenurev1.Selector{{Kind: "Job"}}}}
	minute := durationpb.New(time.Minute)
	for what, err := range map[string]error{
		"an aspect in a batch": batch[0].Err,
		"one in an atomic one": errOf(member.AcquireAtomic(ctx, []agentclient.Request{{Object: web}, {Object: dns}})),
		"one in a read":        errOf(client.GetClaim(ctx, dns)),
		"one in a watch":       watchErr,
		"a shard key":          errOf(member.Acquire(ctx, web, agentclient.Sticky(), agentclient.ShardKey("k"))),
		"a slot":               errOf(member.Acquire(ctx, web, agentclient.Slots(3))),
		"a slot in a read":     errOf(client.GetClaim(ctx, agentclient.Object{Kind: "Service", Name: "web", Slot: 1})),
		"a reservation":        errOf(member.Acquire(ctx, web, agentclient.ReserveFor(time.Minute))),
		"one in an update":     claim.Update(ctx, agentclient.Update{ReserveFor: new(time.Minute)}),
		"a weight":             claim.Update(ctx, agentclient.Update{Weight: new(int32(2))}),
		"a delay":              errOf(client.ApplyAgent(ctx, &tenurev1.Agent{Name: "a", RebalanceDelay: minute}, agentclient.ApplyOptions{})),
		"a grace":              errOf(client.ApplyAgent(ctx, &tenurev1.Agent{Name: "a", RejoinGrace: minute}, agentclient.ApplyOptions{})),
		"a set of agents":      errOf(client.ApplyAgent(ctx, &tenurev1.Agent{Name: "a", Set: new("s")}, agentclient.ApplyOptions{})),
		"a set of policies":    errOf(client.ApplyPolicies(ctx, inSet, agentclient.ApplyOptions{})),
		"a set in a list":      listErr,
		"a deletion": errOf(tenurev1.NewPolicyServiceClient(client.Conn()).ApplyPolicies(ctx, &tenurev1.ApplyPoliciesRequest{
			Deletions: []*tenurev1.ApplyPoliciesRequest_Deletion{{Name: "p"}},
		})),
	} {
		if !errors.Is(err, agentclient.ErrFormatTooOld) {
			t.Errorf("%s got %v", what, err)
		}
	}
	runTenure(t, 1, "needs a store in format 2", "claim", "get", "Service/web", "--aspect", "dns", "--endpoints", released.grpc)

	// A new server refuses them itself.
	uid := c.register("b")
	wantReason(t, errOf(c.Acquire(ctx, &tenurev1.AcquireRequest{MemberUid: uid, Object: dns.Proto()})), api.ReasonFormatTooOld)
	wantReason(t, errOf(c.UpdateClaim(ctx, &tenurev1.UpdateClaimRequest{MemberUid: uid, Object: web.Proto(), Token: 1, Weight: new(int32(2))})), api.ReasonFormatTooOld)
	wantReason(t, errOf(c.Acquire(ctx, &tenurev1.AcquireRequest{MemberUid: uid, Object: object("x"), Slots: 3})), api.ReasonFormatTooOld)
	wantReason(t, errOf(c.Acquire(ctx, &tenurev1.AcquireRequest{MemberUid: uid, Object: object("x"), ReserveFor: minute})), api.ReasonFormatTooOld)
	wantReason(t, errOf(c.ApplyPolicies(ctx, &tenurev1.ApplyPoliciesRequest{Policies: inSet})), api.ReasonFormatTooOld)
	for _, agent := range []*tenurev1.Agent{{Name: "b", RebalanceDelay: minute}, {Name: "b", RejoinGrace: minute}, {Name: "b", Set: new("s")}} {
		wantReason(t, errOf(c.ApplyAgent(ctx, &tenurev1.ApplyAgentRequest{Agent: agent})), api.ReasonFormatTooOld)
	}
}
