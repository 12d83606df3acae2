package fleet

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
)

const (
	membersPerAgent = 10
	claimsInOutage  = 10 // for each member
	callers         = 64 // who set the fleet up
)

// half is half of the fleet. Every agent has members in both.
type half struct {
	first   int // the number of its first member
	members []*member
	clients []*agentclient.Client
	end     context.CancelFunc
	running sync.WaitGroup
}

// members is the whole fleet.
type members struct {
	Config
	cluster *cluster
	log     *slog.Logger

	halves     [2]*half
	claimsEach int
	lost       atomic.Int64
}

// object returns a member's i-th object.
func object(member, i int) agentclient.Object {
	return rig.Object("ConfigMap", member*claimsInOutage+i)
}

func (f *members) member(n int) *member {
	h := f.halves[n/(f.Members/2)]
	return h.members[n-h.first]
}

// startHalf starts one half, and returns once each of its members holds a claim.
func (f *members) startHalf(ctx context.Context, which int) error {
	life, end := context.WithCancel(ctx)
	h := &half{first: which * f.Members / 2, members: make([]*member, f.Members/2), end: end}
	f.halves[which] = h
	for n := h.first; n < h.first+len(h.members); n += f.MembersPerConnection {
		client, err := agentclient.New(agentclient.Config{Endpoints: f.cluster.endpoints(n / f.MembersPerConnection), Logger: f.log})
		if err != nil {
			return err
		}
		h.clients = append(h.clients, client)
	}
	agents := max(f.Members/membersPerAgent, 1)
	return drive(ctx, len(h.members), func(ctx context.Context, i int) error {
		n := h.first + i
		created, err := h.clients[i/f.MembersPerConnection].NewMember(agentclient.MemberConfig{
			Agent: fmt.Sprint("agent-", n%agents), Name: fmt.Sprint("pod-", n), TTL: f.TTL,
		})
		if err != nil {
			return err
		}
		m := &member{Member: created, life: life, lost: &f.lost, ended: make(chan agentclient.Object, claimsInOutage)}
		h.members[i] = m
		h.running.Go(func() { _ = m.Start(life) }) // If it fails, so does Do.
		h.running.Go(m.work)
		return m.use(ctx, object(n, 0))
	})
}

// kill ends the members as kill -9 would. Their connections close first, so none can deregister or release.
func (h *half) kill() {
	for _, m := range h.members {
		if m != nil {
			m.dead.Store(true)
		}
	}
	var closing sync.WaitGroup
	for _, client := range h.clients {
		closing.Go(func() { client.Close() })
	}
	closing.Wait()
	h.end()
}

// grow has each member hold this many claims.
func (f *members) grow(ctx context.Context, claimsEach int) error {
	had, more := f.claimsEach, claimsEach-f.claimsEach
	f.claimsEach = claimsEach
	return drive(ctx, f.Members*more, func(ctx context.Context, i int) error {
		return f.member(i/more).use(ctx, object(i/more, had+i%more))
	})
}

// awaitWorking waits until every member has a live context for each of its claims.
func (f *members) awaitWorking(ctx context.Context) error {
	return f.await(ctx, "hold their claims", f.working)
}

func (f *members) working(m *member) bool { return m.held.Load() == int64(f.claimsEach) }

// awaitRenewed also waits until every member has had the answer to a heartbeat that is yet to be sent.
// No earlier heartbeat makes a claim safe for a whole TTL from now.
func (f *members) awaitRenewed(ctx context.Context) error {
	beyond := time.Now().Add(f.TTL)
	return f.await(ctx, "renew their leases", func(m *member) bool { return f.working(m) && m.latest.Load().SafeUntil().After(beyond) })
}

// await waits until something is true of all members in one pass. Between passes it polls only the first that failed.
func (f *members) await(ctx context.Context, what string, holds func(*member) bool) error {
	laggard := 0
	err := rig.Poll(ctx, patience, func(context.Context) (bool, error) {
		for range f.Members {
			if !holds(f.member(laggard)) {
				return false, nil
			}
			laggard = (laggard + 1) % f.Members
		}
		return true, nil
	})
	if err != nil {
		return fmt.Errorf("wait until all members %s, with %d claims lost so far: %w", what, f.lost.Load(), err)
	}
	return nil
}

func (f *members) stop() {
	for _, h := range f.halves {
		if h != nil {
			h.kill()
			h.running.Wait()
		}
	}
}
