package shares

import (
	"context"
	"fmt"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const (
	// ttl is long, so that heartbeats add next to nothing to the cost of a join.
	ttl = 10 * time.Minute
	// calm is longer than the 2 s within which a rebalance starts.
	calm     = 2500 * time.Millisecond
	patience = 5 * time.Minute
)

// agent is a SHARDED agent, its library members, and what a watch has shown of its claims.
type agent struct {
	name   string
	client *agentclient.Client
	ledger ledger

	life    context.Context
	running sync.WaitGroup
	stops   []func() // of the live members, the oldest first
	joined  int
	objects int // that it should have
}

func startAgent(ctx context.Context, client *agentclient.Client, name string) (a *agent, stop func()) {
	life, end := context.WithCancel(ctx)
	a = &agent{name: name, client: client, life: life, ledger: ledger{claims: map[string]holding{}}}
	a.running.Go(func() { a.ledger.follow(life, client, name) })
	return a, func() {
		// With a grace, the members that stop last are not handed the shares of those that stop first.
		_ = a.apply(ctx, &tenurev1.Agent{RejoinGrace: durationpb.New(time.Hour)})
		end()
		a.running.Wait()
	}
}

func (a *agent) apply(ctx context.Context, settings *tenurev1.Agent) error {
	settings.Name, settings.Mode = a.name, tenurev1.Agent_SHARDED
	_, err := a.client.ApplyAgent(ctx, settings, agentclient.ApplyOptions{})
	return err
}

// join starts some members at once, and returns when they have registered. They let go of what is asked of them, and do nothing else.
func (a *agent) join(ctx context.Context, count int) error {
	members := make([]*agentclient.Member, count)
	for i := range members {
		a.joined++
		member, err := a.client.NewMember(agentclient.MemberConfig{
			Agent: a.name, Name: fmt.Sprint("pod-", a.joined), TTL: ttl, Mode: tenurev1.Agent_SHARDED,
		})
		if err != nil {
			return err
		}
		life, end := context.WithCancel(a.life)
		stopped := make(chan struct{})
		a.running.Go(func() {
			defer close(stopped)
			_ = member.Start(life) // If it fails, so does the wait below.
		})
		members[i] = member
		a.stops = append(a.stops, func() {
			end()
			<-stopped
		})
	}
	for _, member := range members {
		if _, err := member.WaitRegistered(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (a *agent) stopOldest() {
	a.stops[0]()
	a.stops = a.stops[1:]
}

// settle waits until every object is held, and nothing has changed for a while.
func (a *agent) settle(ctx context.Context) error {
	began := time.Now()
	err := rig.Poll(ctx, patience, func(context.Context) (bool, error) {
		calmNow, err := a.ledger.isCalm(a.objects)
		return calmNow && time.Since(began) >= calm, err
	})
	if err != nil {
		return fmt.Errorf("wait until the shares of %d members have settled: %w", len(a.stops), err)
	}
	return nil
}
