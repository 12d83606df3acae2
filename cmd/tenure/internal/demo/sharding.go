package demo

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const (
	sharded     = "deployer"
	deployments = 60
)

// showSharding has the members of one agent divide many objects.
func (w *world) showSharding(ctx context.Context) error {
	w.heading(ctx, "4. The replicas of one controller share its work.")
	var podB *process
	for _, name := range []string{"pod-a", "pod-b"} {
		var err error
		if podB, err = w.startMember(ctx, sharded, name, tenurev1.Agent_SHARDED); err != nil {
			return err
		}
	}
	if err := w.assignDeployments(ctx); err != nil {
		return err
	}
	w.tell("operator", "gives %d Deployments to %s, by one policy", deployments, sharded)
	if err := w.tellShares(ctx, "pod-a", "pod-b"); err != nil {
		return err
	}

	if _, err := w.startMember(ctx, sharded, "pod-c", tenurev1.Agent_SHARDED); err != nil {
		return err
	}
	w.tell(sharded, "gains pod-c")
	if err := w.tellShares(ctx, "pod-a", "pod-b", "pod-c"); err != nil {
		return err
	}

	podB.cutNetwork()
	w.tell(sharded, "loses pod-b to a crash; its share waits for its lease to end")
	return w.tellShares(ctx, "pod-a", "pod-c")
}

func (w *world) assignDeployments(ctx context.Context) error {
	if _, err := w.operator.ApplyPolicies(ctx, []*tenurev1.Policy{{
		Name: "deployments", Agent: sharded, Selectors: []*tenurev1.Selector{{Group: "apps", Kind: "Deployment"}},
	}}, agentclient.ApplyOptions{}); err != nil {
		return err
	}
	facts := make([]agentclient.Facts, deployments)
	for i := range facts {
		facts[i].Object = agentclient.Object{Group: "apps", Kind: "Deployment", Namespace: "prod", Name: fmt.Sprintf("app-%02d", i+1)}
	}
	return w.operator.ReportObjects(ctx, facts)
}

// tellShares waits until these members, and no others, hold all the objects.
func (w *world) tellShares(ctx context.Context, members ...string) error {
	for {
		held := map[string]int{}
		for claim, err := range w.operator.ListClaims(ctx, agentclient.ClaimFilter{Agent: sharded, State: tenurev1.Claim_HELD}) {
			if err != nil {
				return err
			}
			held[claim.GetMemberName()]++
		}
		var shares []string
		var total int
		for _, member := range members {
			if n := held[member]; n > 0 {
				shares = append(shares, fmt.Sprintf("%s holds %d", member, n))
				total += n
			}
		}
		if total == deployments && len(shares) == len(members) {
			w.tell(sharded, "%s", strings.Join(shares, ", "))
			w.pause(ctx)
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
}
