package scale

import (
	"context"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const (
	fleetKind = "ConfigMap"
	fillers   = 16
)

// fill has the members take turns to acquire batches at full speed, and returns the seconds that took.
func (r *run) fill(ctx context.Context, claims, batch int) (float64, error) {
	first := r.filled
	r.filled += claims
	_, took, err := rig.Drive(ctx, fillers, rig.Times((claims+batch-1)/batch), func(ctx context.Context, n int) error {
		from := first + n*batch
		return rig.AcquireBatch(ctx, r.claims, r.fleet.uids[from/batch%r.Members], fleetKind, from, min(batch, r.filled-from))
	})
	return took.Seconds(), err
}

// probe acquires one new object, somewhere among those that are held.
func (r *run) probe(ctx context.Context, _ int) error {
	r.probed++
	object := rig.Object(fleetKind, r.scatter(r.probed))
	object.Name += fmt.Sprintf("-%d", r.probed)
	_, err := r.claims.Acquire(ctx, &tenurev1.AcquireRequest{MemberUid: r.fleet.uids[r.probed%r.Members], Object: object.Proto()})
	return err
}

// scatter returns the number of a held object, far from that for n-1.
func (r *run) scatter(n int) int { return int(uint64(n) * 2654435761 % uint64(r.filled)) }

func (r *run) listPage(ctx context.Context, n int) error {
	// A page is as large at either size, so that only the cost of finding it can differ.
	pageSize := min(100, r.Claims/10/r.fleet.agents())
	resp, err := r.claims.ListClaims(ctx, &tenurev1.ListClaimsRequest{Agent: agentName(n % r.fleet.agents()), PageSize: int32(pageSize)})
	if err == nil && len(resp.GetClaims()) != pageSize {
		return fmt.Errorf("a page has %d claims, not %d", len(resp.GetClaims()), pageSize)
	}
	return err
}

func (r *run) get(ctx context.Context, n int) error {
	resp, err := r.claims.GetClaim(ctx, &tenurev1.GetClaimRequest{Object: rig.Object(fleetKind, r.scatter(n)).Proto()})
	if state := resp.GetClaim().GetState(); err == nil && state != tenurev1.Claim_HELD {
		return fmt.Errorf("a claim that was granted is %s", state)
	}
	return err
}

func (r *run) fillTenth(ctx context.Context) error {
	_, err := r.fill(ctx, r.Claims/10, r.Claims/10/r.Members)
	return err
}

// measureGrowth compares the store with a second that has a tenth of the claims and as many
// members. Calls go to each in turn, since a machine's speed drifts from one minute to the next.
func (r *run) measureGrowth(ctx context.Context) error {
	const calls = 1500
	small := &run{Config: r.Config}
	defer small.stop()
	if err := small.start(ctx); err != nil {
		return err
	}
	if err := small.fillTenth(ctx); err != nil {
		return err
	}
	sides := [...]*run{small, r}
	for _, c := range []struct {
		what string
		call func(*run, context.Context, int) error
	}{{"a list page", (*run).listPage}, {"a get", (*run).get}, {"an acquire", (*run).probe}} {
		ms, err := rig.Latencies(ctx, rig.Times(2*calls), func(ctx context.Context, n int) error { return c.call(sides[n%2], ctx, n/2) })
		if err != nil {
			return err
		}
		var medians [len(sides)]float64
		for i, side := range sides {
			var own []float64
			for n := i; n < len(ms); n += len(sides) {
				own = append(own, ms[n])
			}
			medians[i] = r.addFigure(fmt.Sprintf("ms for %s at %d claims", c.what, side.filled), rig.Median(own))
		}
		r.addTarget(rig.AtMost("growth of "+c.what, medians[1]/medians[0], 1.5))
	}
	resident, err := r.server.PeakResident()
	r.addTarget(rig.AtMost("peak resident MiB", float64(resident>>20), 1024))
	return err
}

func (r *run) coldStart(ctx context.Context) error {
	const pageKeys = 100_000
	began, end := time.Now(), clientv3.GetPrefixRangeEnd("/tenure/")
	for from, more := "/tenure/", true; more; {
		page, err := r.etcd.Get(ctx, from, clientv3.WithRange(end), clientv3.WithLimit(pageKeys))
		if err != nil {
			return err
		}
		from, more = string(page.Kvs[len(page.Kvs)-1].Key)+"\x00", page.More
	}
	bare := r.addFigure("seconds for a bare read of every key", time.Since(began).Seconds())
	second, err := rig.StartTenure(ctx, r.etcd)
	if err != nil {
		return err
	}
	second.Stop()
	r.addTarget(rig.AtMost("cold start against that read", r.addFigure("seconds from cold to ready", second.Startup.Seconds())/bare, 3))
	return nil
}
