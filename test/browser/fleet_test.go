//go:build browser

package browser

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const checkout = "#/claim?group=apps&kind=Deployment&namespace=prod&name=checkout"

func deployment(name string) *tenurev1.Object {
	return &tenurev1.Object{Group: "apps", Kind: "Deployment", Namespace: "prod", Name: name}
}

func config(key, value string) *structpb.Struct {
	return &structpb.Struct{Fields: map[string]*structpb.Value{key: structpb.NewStringValue(value)}}
}

// newFleet returns a world with something of every kind that the dashboard shows.
func newFleet(t *testing.T) *world {
	t.Helper()
	w, ctx := newWorld(t), t.Context()

	w.must(w.agents.ApplyAgent(ctx, &tenurev1.ApplyAgentRequest{Agent: &tenurev1.Agent{Name: "sync-eu", ExpectedMembers: 3, DrainTimeout: durationpb.New(150 * time.Second)}}))
	for i, n := range []int{620, 410, 254} {
		name := fmt.Sprint("sync-eu-", i)
		report := &tenurev1.Report{Role: []string{"Leader", "Follower"}[min(i, 1)], Unhealthy: i == 2}
		w.acquire(w.register(&tenurev1.RegisterRequest{Agent: "sync-eu", Name: name, Report: report}), series("Secret", name, n)...)
	}
	rival, gone := w.join("sync-us", "sync-us-0"), w.join("sync-us", "sync-us-1")
	w.acquire(rival, series("Service", "edge", 730)...)
	w.acquire(gone, series("Service", "mesh", 96)...)
	w.leave(gone)

	backup := w.join("backup", "backup-0")
	w.acquire(backup, series("Volume", "data", 148)...)
	w.leave(backup)
	w.must(w.agents.FreezeAgent(ctx, &tenurev1.FreezeAgentRequest{Name: "backup", Duration: durationpb.New(5 * 24 * time.Hour), Message: "storage migration"}))

	scaler := w.register(&tenurev1.RegisterRequest{Agent: "autoscaler", Name: "autoscaler-0", Mode: tenurev1.Agent_SINGLE_ACTIVE})
	w.join("autoscaler", "autoscaler-1")
	deployments := []*tenurev1.Selector{{Group: "apps", Kind: "Deployment"}}
	web := &tenurev1.Policy{Name: "web-tier", Agent: "autoscaler", Priority: 10, Selectors: deployments, Activation: tenurev1.Policy_LAZY_AFTER_FIRST, Config: config("targetCPU", "70%")}
	w.apply(web, &tenurev1.Policy{Name: "fallback", Agent: "sync-us", Selectors: deployments})
	apps := []*tenurev1.Object{deployment("cart"), deployment("checkout"), deployment("search")}
	w.report(map[string]string{"team": "payments", "tier": "web"}, apps...)
	for _, app := range apps {
		w.must(w.claims.Acquire(ctx, &tenurev1.AcquireRequest{MemberUid: scaler, Object: app}))
	}
	web.Config = config("targetCPU", "60%")
	w.apply(web)

	w.report(nil, series("Ingress", "legacy", 12)...)
	w.collide(rival, deployment("checkout"), 14)
	w.collide(rival, object("Secret", "sync-eu-0-007"), 3)

	claim, err := w.claims.GetClaim(ctx, &tenurev1.GetClaimRequest{Object: object("Service", "edge-001")})
	w.must(claim, err)
	w.must(w.claims.Transfer(ctx, &tenurev1.TransferRequest{Object: claim.GetClaim().GetObject(), ToAgent: "sync-eu", Etag: claim.GetClaim().GetEtag()}))
	return w
}
