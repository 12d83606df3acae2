package fleet

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// measure makes one run of a row. The run ends once the cluster is whole and every member has renewed its lease since.
func (b *bench) measure(ctx context.Context, r row, run int, linger bool) (Result, error) {
	result := Result{Row: r.name, Run: run}
	if b.tokens == nil || r.prepare != nil && run == 1 {
		if err := b.takeStock(ctx); err != nil {
			return result, err
		}
	}
	before, err := b.sample(ctx)
	if err != nil {
		return result, err
	}
	if err := r.happen(b, ctx, &result); err != nil {
		return result, err
	}
	if err := b.cluster.awaitWhole(ctx); err != nil {
		return result, err
	}
	if linger {
		if err := b.outlastKeepers(ctx); err != nil {
			return result, err
		}
	}
	if err := b.fleet.awaitRenewed(ctx); err != nil {
		return result, err
	}
	after, err := b.sample(ctx)
	if err != nil {
		return result, err
	}
	result.Seconds = after.at.Sub(before.at).Seconds()
	result.Writes = after.revision - before.revision
	result.ResidentMiB = after.residentMiB
	result.Cores = Parts{
		Replicas: (after.busySeconds.Replicas - before.busySeconds.Replicas) / result.Seconds,
		Etcd:     (after.busySeconds.Etcd - before.busySeconds.Etcd) / result.Seconds,
		Members:  (after.busySeconds.Members - before.busySeconds.Members) / result.Seconds,
	}

	tokens, lost := b.tokens, b.lost
	if err := b.takeStock(ctx); err != nil {
		return result, err
	}
	result.Claims, result.Lost = len(tokens), b.lost-lost
	for name, token := range tokens {
		if b.tokens[name] != token {
			result.TokensChanged++
		}
	}
	return result, nil
}

// takeStock notes the tokens that a replica lists, and how many claims the members have lost.
// Each run starts from the stock that the last one ended with, so no loss falls between two.
func (b *bench) takeStock(ctx context.Context) error {
	b.lost = int(b.fleet.lost.Load())
	return retryWithin(ctx, patience, "the claims are listed", func(ctx context.Context) error {
		b.tokens = map[string]int64{}
		for claim, err := range b.operator.ListClaims(ctx, agentclient.ClaimFilter{State: tenurev1.Claim_HELD}) {
			if err != nil {
				return err
			}
			b.tokens[claim.GetObject().GetName()] = claim.GetToken()
		}
		return nil
	})
}

// sample is what the processes have used and written so far.
type sample struct {
	at                       time.Time
	revision                 int64
	busySeconds, residentMiB Parts
}

func (b *bench) sample(ctx context.Context) (s sample, err error) {
	if err := retryWithin(ctx, patience, "a replica gives its status", func(ctx context.Context) error {
		status, err := b.operator.Status(ctx)
		s.revision = status.GetStore().GetRevision()
		return err
	}); err != nil {
		return s, err
	}
	s.at = time.Now()
	for _, process := range b.cluster.processes {
		busy, err := process.ProcessorTime()
		if err != nil {
			return s, err
		}
		resident, err := process.PeakResident()
		if err != nil {
			return s, err
		}
		if slices.ContainsFunc(b.cluster.replicas, func(r *replica) bool { return r.Process == process }) {
			s.busySeconds.Replicas += busy.Seconds()
			s.residentMiB.Replicas += float64(resident >> 20)
		} else {
			s.busySeconds.Etcd += busy.Seconds()
			s.residentMiB.Etcd += float64(resident >> 20)
		}
	}
	busy, err := rig.ProcessorTime(os.Getpid())
	if err != nil {
		return s, err
	}
	resident, err := rig.PeakResident(os.Getpid())
	s.busySeconds.Members, s.residentMiB.Members = busy.Seconds(), float64(resident>>20)
	return s, err
}
