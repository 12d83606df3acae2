package scale

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// measureWatchCost makes the other claims in nine equal parts, with every agent watched during each
// second one, so that the store's growth and the machine's slow spells weigh on both sides alike.
func (r *run) measureWatchCost(ctx context.Context) error {
	const parts, watchedParts = 9, 4
	part, batch := (r.Claims-r.filled)/parts, min(1000, (r.Claims-r.filled)/r.Members)
	var secondsAlone, secondsWatched float64
	for n := range parts {
		fill, total := r.fill, &secondsAlone
		if n%2 == 1 {
			fill, total = r.fillWhileWatched, &secondsWatched
		}
		if n == parts-1 {
			part = r.Claims - r.filled // a few more, if they did not divide evenly
		}
		seconds, err := fill(ctx, part, batch)
		if err != nil {
			return err
		}
		*total += seconds
	}
	alone := r.addFigure("claims/s with no watchers", float64((parts-watchedParts)*part)/secondsAlone)
	with := r.addFigure(fmt.Sprintf("claims/s with %d watchers", r.fleet.agents()), float64(watchedParts*part)/secondsWatched)
	r.addTarget(rig.AtMost("share of the writers' rate that watchers cost", 1-with/alone, 0.2))
	return nil
}

// fillWhileWatched is fill with every agent watched. It counts the seconds until the watchers have heard of every claim.
func (r *run) fillWhileWatched(ctx context.Context, claims, batch int) (float64, error) {
	w, err := r.watchAgents(ctx)
	if err != nil {
		return 0, err
	}
	defer w.stop()
	began := time.Now()
	if _, err := r.fill(ctx, claims, batch); err != nil {
		return 0, err
	}
	err = w.await(ctx, &w.events, claims)
	return time.Since(began).Seconds(), err
}

// watchers is a watch on each agent.
type watchers struct {
	synced, events atomic.Int64 // events count from the end of a snapshot
	failed         context.Context
	stop           func()
}

func (r *run) watchAgents(ctx context.Context) (*watchers, error) {
	conn, err := r.server.Dial()
	if err != nil {
		return nil, err
	}
	watching, fail := context.WithCancelCause(ctx)
	var wg sync.WaitGroup
	w := &watchers{failed: watching, stop: func() { fail(nil); wg.Wait(); conn.Close() }}
	for n := range r.fleet.agents() {
		wg.Go(func() { fail(w.follow(watching, tenurev1.NewClaimServiceClient(conn), agentName(n))) })
	}
	if err := w.await(ctx, &w.synced, r.fleet.agents()); err != nil {
		w.stop()
		return nil, err
	}
	return w, nil
}

func (w *watchers) follow(ctx context.Context, claims tenurev1.ClaimServiceClient, agent string) error {
	stream, err := claims.WatchClaims(ctx, &tenurev1.WatchClaimsRequest{Agent: agent})
	for synced := false; err == nil; {
		var message *tenurev1.WatchClaimsResponse
		message, err = stream.Recv()
		if synced {
			w.events.Add(int64(len(message.GetEvents())))
		} else if message.GetSynced() {
			synced = true
			w.synced.Add(1)
		}
	}
	return err
}

func (w *watchers) await(ctx context.Context, counter *atomic.Int64, want int) error {
	return rig.Poll(ctx, 5*time.Minute, func(context.Context) (bool, error) { return counter.Load() >= int64(want), context.Cause(w.failed) })
}
