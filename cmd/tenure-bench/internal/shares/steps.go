package shares

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

const kind = "ConfigMap"

// skewedWeights gives 100 members a tenth of the claims. A claim has a weight of w or more with a chance of 1 in w, up to 1,000.
func (b *bench) skewedWeights(ctx context.Context, a *agent) error {
	if err := a.join(ctx, 100); err != nil {
		return err
	}
	// An unhealthy member has no share, so it only brings the objects in.
	loader, err := tenurev1.NewMemberServiceClient(b.client.Conn()).Register(ctx, &tenurev1.RegisterRequest{
		Agent: a.name, Ttl: durationpb.New(ttl), Report: &tenurev1.Report{Unhealthy: true},
	})
	if err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(1, 1))
	var buckets storeinfo.Weights
	items := make([]*tenurev1.BatchAcquireRequest_Item, b.Claims/10)
	for i := range items {
		object, weight := rig.Object("Secret", i), int32(min(1/(1-random.Float64()), 1000))
		items[i] = &tenurev1.BatchAcquireRequest_Item{Object: object.Proto(), Sticky: true, Weight: weight}
		buckets[storeinfo.BucketOf(object, "")] += int64(weight)
	}
	for batch := range slices.Chunk(items, api.MaxBatchItems) {
		request := &tenurev1.BatchAcquireRequest{MemberUid: loader.GetMember().GetUid(), Items: batch}
		if _, err := tenurev1.NewClaimServiceClient(b.client.Conn()).BatchAcquire(ctx, request); err != nil {
			return err
		}
	}
	a.objects = len(items)
	if err := a.settle(ctx); err != nil {
		return err
	}
	busiest, total := a.ledger.weights()
	mean := float64(total) / float64(len(a.stops))
	bound := max(1.1*mean, mean+float64(slices.Max(buckets[:])))
	b.note(rig.AtMost("skewed weights: the busiest of 100 members, over the bound", float64(busiest)/bound, 1))
	return nil
}

// fill gives the agent its objects by a policy. It has no members yet.
func (b *bench) fill(ctx context.Context, a *agent) error {
	if err := a.apply(ctx, &tenurev1.Agent{}); err != nil {
		return err
	}
	policy := &tenurev1.Policy{Name: a.name, Agent: a.name, Selectors: []*tenurev1.Selector{{Kind: kind}}}
	if _, err := b.client.ApplyPolicies(ctx, []*tenurev1.Policy{policy}, agentclient.ApplyOptions{}); err != nil {
		return err
	}
	a.objects = b.Claims
	return b.report(ctx, 0, b.Claims)
}

func (b *bench) report(ctx context.Context, first, count int) error {
	facts := make([]agentclient.Facts, count)
	for i := range facts {
		facts[i].Object = rig.Object(kind, first+i)
	}
	return b.client.ReportObjects(ctx, facts)
}

func (b *bench) growTo(members int) step {
	return func(ctx context.Context, a *agent) error {
		if err := a.join(ctx, members-len(a.stops)); err != nil {
			return err
		}
		return b.noteBusiest(ctx, a, "")
	}
}

func (b *bench) noteBusiest(ctx context.Context, a *agent, when string) error {
	if err := a.settle(ctx); err != nil {
		return err
	}
	busiest, total := a.ledger.weights()
	b.note(rig.AtMost(fmt.Sprintf("the busiest of %d members%s, over the mean", len(a.stops), when), float64(busiest)*float64(len(a.stops))/float64(total), 1.1))
	return nil
}

// rollingUpdate starts each new member a second before it stops an old one. It counts moves until the last delay is over.
func (b *bench) rollingUpdate(ctx context.Context, a *agent) error {
	const delay = 10 * time.Second
	if err := a.apply(ctx, &tenurev1.Agent{RebalanceDelay: durationpb.New(delay)}); err != nil {
		return err
	}
	a.ledger.takeMoves()
	members := len(a.stops)
	for range members {
		if err := a.join(ctx, 1); err != nil {
			return err
		}
		if err := rig.Sleep(ctx, time.Second); err != nil {
			return err
		}
		a.stopOldest()
	}
	if err := rig.Sleep(ctx, delay); err != nil {
		return err
	}
	if err := a.settle(ctx); err != nil {
		return err
	}
	b.note(rig.AtMost(fmt.Sprintf("moves for each object in a rolling update of %d members", members), float64(a.ledger.takeMoves())/float64(a.objects), 1.1))
	return a.apply(ctx, &tenurev1.Agent{})
}

// churn replaces a tenth of the objects in each of two minutes, the oldest first.
func (b *bench) churn(ctx context.Context, a *agent) error {
	const minutes, stepsPerMinute = 2, 20
	count := b.Claims / 10 / stepsPerMinute
	a.ledger.takeMoves()
	began := time.Now()
	for i := range minutes * stepsPerMinute {
		gone := make([]agentclient.Gone, count)
		for j := range gone {
			gone[j].Object = rig.Object(kind, i*count+j)
		}
		if err := b.client.ForgetObjects(ctx, gone); err != nil {
			return err
		}
		if err := b.report(ctx, b.Claims+i*count, count); err != nil {
			return err
		}
		if err := rig.Sleep(ctx, time.Until(began.Add(time.Duration(i+1)*time.Minute/stepsPerMinute))); err != nil {
			return err
		}
	}
	if err := b.noteBusiest(ctx, a, " after claims were replaced"); err != nil {
		return err
	}
	b.note(rig.AtMost("percent of the claims moved each minute while a tenth is replaced", 100*float64(a.ledger.takeMoves())/float64(a.objects)/minutes, 1))
	return nil
}

// joinCost is all of the server's processor time from a register until the shares are calm again, as the mean of five joins.
func (b *bench) joinCost(ctx context.Context, a *agent) error {
	const joins = 5
	if err := a.join(ctx, b.Members-len(a.stops)); err != nil {
		return err
	}
	if err := a.settle(ctx); err != nil {
		return err
	}
	a.ledger.takeMoves()
	before, err := b.serverTime()
	if err != nil {
		return err
	}
	for range joins {
		if err := a.join(ctx, 1); err != nil {
			return err
		}
		if err := a.settle(ctx); err != nil {
			return err
		}
	}
	after, err := b.serverTime()
	if err != nil {
		return err
	}
	b.note(rig.AtMost(fmt.Sprintf("seconds of the server's processor time for a join to %d members", b.Members), (after-before).Seconds()/joins, 0.11))
	b.note(rig.AtMost("shares moved by that join", float64(a.ledger.takeMoves()*b.Members)/float64(a.objects*joins), 1.25))
	return nil
}
