package scale

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store"
)

// inBatches calls do for a tenth as many objects as the fleet holds, a full batch at a time.
func (r *run) inBatches(ctx context.Context, do func(ctx context.Context, first, count int) error) (perSecond float64, err error) {
	const callers = 4
	total := r.Claims / 10
	_, took, err := rig.Drive(ctx, callers, rig.Times((total+api.MaxBatchItems-1)/api.MaxBatchItems), func(ctx context.Context, n int) error {
		first := n * api.MaxBatchItems
		return do(ctx, first, min(api.MaxBatchItems, total-first))
	})
	return float64(total) / took.Seconds(), err
}

func (r *run) acquireTenth(ctx context.Context, uid, kind string) (perSecond float64, err error) {
	return r.inBatches(ctx, func(ctx context.Context, first, count int) error {
		return rig.AcquireBatch(ctx, r.claims, uid, kind, first, count)
	})
}

// measureDeath lets the lease of a member with a tenth of the claims run out.
func (r *run) measureDeath(ctx context.Context) error {
	const kind = "Secret"
	members := tenurev1.NewMemberServiceClient(r.server.Conn)
	resp, err := members.Register(ctx, &tenurev1.RegisterRequest{Agent: "doomed", Ttl: durationpb.New(ttl)})
	if err != nil {
		return err
	}
	uid, last := resp.GetMember().GetUid(), r.Claims/10-1
	alive, die := context.WithCancel(ctx)
	defer die()
	go heartbeat(alive, members, uid, time.Now())
	if _, err := r.acquireTenth(ctx, uid, kind); err != nil {
		return err
	}
	die()

	// The rival wants the object that is stored as free last, and the one before shows when that is.
	var ended, granted time.Time
	var dead, swept atomic.Bool
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		_, err := r.claims.Acquire(ctx, &tenurev1.AcquireRequest{
			MemberUid: r.fleet.uids[0], Object: rig.Object(kind, last).Proto(), Wait: durationpb.New(4 * ttl),
		})
		granted = time.Now()
		return err
	})
	g.Go(func() (err error) {
		// A put would only be a change of the lease's keepers.
		if ended, err = r.nextWrite(ctx, leasesPrefix+uid, clientv3.WithFilterPut()); err != nil {
			return err
		}
		dead.Store(true)
		return nil
	})
	g.Go(func() error {
		_, err := r.nextWrite(ctx, store.DefaultPrefix+"/"+string(store.ObjectKey(rig.Object(kind, last-1))))
		swept.Store(true)
		return err
	})
	var usual, during []float64
	g.Go(func() (err error) {
		if usual, err = rig.Latencies(ctx, func(int) bool { return !dead.Load() }, r.probe); err == nil {
			during, err = rig.Latencies(ctx, func(n int) bool { return n == 0 || !swept.Load() }, r.probe)
		}
		return err
	})
	if err := g.Wait(); err != nil {
		return err
	}
	r.addFigure("seconds to store the dead member's claims as free", time.Since(ended).Seconds())
	r.addTarget(rig.AtMost("seconds from its lease's end to a rival's grant", granted.Sub(ended).Seconds(), 1))
	r.addTarget(rig.AtMost("other callers' p99 against their usual",
		r.addFigure("ms p99 of an acquire meanwhile", rig.Quantile(during, 0.99))/r.addFigure("ms p99 of an acquire before", rig.Quantile(usual, 0.99)), 3))
	return nil
}

// nextWrite returns when etcd next writes or deletes a key.
func (r *run) nextWrite(ctx context.Context, key string, options ...clientv3.OpOption) (time.Time, error) {
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), 5*time.Minute)
	defer cancel()
	for resp := range r.etcd.Watch(ctx, key, options...) {
		if len(resp.Events) > 0 {
			return time.Now(), nil
		}
	}
	return time.Time{}, errors.Join(fmt.Errorf("%s was not written", key), ctx.Err())
}

// measurePolicyMove gives a tenth as many objects to one agent, and then to another.
func (r *run) measurePolicyMove(ctx context.Context) error {
	const kind = "Service"
	policies := tenurev1.NewPolicyServiceClient(r.server.Conn)
	give := func(agent string) (moved int64, err error) {
		resp, err := policies.ApplyPolicies(ctx, &tenurev1.ApplyPoliciesRequest{Policies: []*tenurev1.Policy{
			{Name: "services", Agent: agent, Selectors: []*tenurev1.Selector{{Kind: kind}}},
		}})
		if err != nil {
			return 0, err
		}
		return resp.GetChangeCount(), rig.Poll(ctx, 5*time.Minute, func(ctx context.Context) (bool, error) {
			got, err := policies.GetPolicy(ctx, &tenurev1.GetPolicyRequest{Name: "services"})
			return got.GetPolicy().GetStatus().GetObservedGeneration() == got.GetPolicy().GetGeneration(), err
		})
	}
	if _, err := give("before"); err != nil {
		return err
	}
	if _, err := r.inBatches(ctx, func(ctx context.Context, first, count int) error {
		items := make([]*tenurev1.ReportObjectsRequest_Item, count)
		for i := range items {
			items[i] = &tenurev1.ReportObjectsRequest_Item{Object: rig.Object(kind, first+i).Proto(), Labels: map[string]string{"team": "bench"}}
		}
		_, err := tenurev1.NewObjectServiceClient(r.server.Conn).ReportObjects(ctx, &tenurev1.ReportObjectsRequest{Objects: items})
		return err
	}); err != nil {
		return err
	}
	batchRate, err := r.acquireTenth(ctx, r.fleet.uids[0], "Pod")
	if err != nil {
		return err
	}
	r.addFigure("claims/s in batches of 1,000", batchRate)
	began := time.Now()
	moved, err := give("after")
	if err == nil && moved != int64(r.Claims/10) {
		err = fmt.Errorf("%d objects moved, not %d", moved, r.Claims/10)
	}
	rate := r.addFigure("objects/s that a policy change moves", float64(moved)/time.Since(began).Seconds())
	r.addTarget(rig.AtLeast("that against the batch rate", rate/batchRate, 0.5))
	return err
}
