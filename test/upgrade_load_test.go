package test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
)

// load is library members that each keep one claim and compete for others, while more members come and go.
type load struct {
	t       *testing.T
	ctx     context.Context
	running sync.WaitGroup

	holders []*holder
	tokens  [4]atomic.Int64 // the latest of each object that they compete for
	visits  atomic.Int64    // of members that registered, acquired and left
}

// holder is a member that must last.
type holder struct {
	*agentclient.Member
	client *agentclient.Client
	uid    string
	kept   *agentclient.Claim
	grants atomic.Int64
}

func startLoad(t *testing.T, endpoints []string) *load {
	t.Helper()
	const holders = 12
	ctx, stop := context.WithCancel(t.Context())
	l := &load{t: t, ctx: ctx}
	var clients []*agentclient.Client
	for i := range holders + 1 {
		first := i % len(endpoints)
		client, err := agentclient.New(agentclient.Config{Endpoints: slices.Concat(endpoints[first:], endpoints[:first])})
		must(t, err)
		t.Cleanup(func() { client.Close() })
		clients = append(clients, client)
	}
	t.Cleanup(func() { stop(); l.running.Wait() })
	for i, client := range clients[1:] {
		l.addHolder(client, fmt.Sprint("holder-", i))
	}
	l.repeat(func() error { return l.visit(clients[0]) })
	return l
}

func (l *load) addHolder(client *agentclient.Client, name string) {
	l.t.Helper()
	member, err := client.NewMember(agentclient.MemberConfig{Agent: name})
	must(l.t, err)
	l.running.Go(func() { _ = member.Start(l.ctx) }) // If it fails, so does the next call.
	h := &holder{Member: member, client: client}
	h.uid, err = member.WaitRegistered(l.ctx)
	must(l.t, err)
	h.kept, err = member.Acquire(l.ctx, api.Object{Kind: "Job", Name: name})
	must(l.t, err)
	contested := len(l.holders) % len(l.tokens)
	l.holders = append(l.holders, h)
	l.repeat(func() error { return l.compete(h, contested) })
}

// repeat takes a step again and again. No step may fail.
func (l *load) repeat(step func() error) {
	l.running.Go(func() {
		for ; l.ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			if err := step(); err != nil && l.ctx.Err() == nil {
				l.t.Error(err)
				return
			}
		}
	})
}

func (l *load) compete(h *holder, contested int) error {
	claim, err := h.Acquire(l.ctx, api.Object{Kind: "Job", Name: fmt.Sprint("contested-", contested)}, agentclient.Wait(waitLimit))
	if err != nil {
		return fmt.Errorf("acquire: %w", err)
	}
	if previous := l.tokens[contested].Swap(claim.Token()); previous >= claim.Token() {
		return fmt.Errorf("the token of %s went from %d to %d", claim.Object(), previous, claim.Token())
	}
	h.grants.Add(1)
	return claim.Release(l.ctx)
}

func (l *load) visit(client *agentclient.Client) error {
	member, err := client.NewMember(agentclient.MemberConfig{Agent: "visitor"})
	if err != nil {
		return err
	}
	ctx, leave := context.WithCancel(l.ctx)
	left := make(chan error, 1)
	go func() { left <- member.Start(ctx) }()
	_, err = member.Acquire(ctx, api.Object{Kind: "Job", Name: fmt.Sprint("visit-", l.visits.Load())})
	leave()
	l.visits.Add(1)
	return errors.Join(err, <-left)
}

// carriesOn waits until every member has renewed its lease and done more work. Each must have its first uid and token.
func (l *load) carriesOn(when string) {
	l.t.Helper()
	visits, grants := l.visits.Load(), make([]int64, len(l.holders))
	for i, h := range l.holders {
		grants[i] = h.grants.Load()
	}
	// The library relies on a heartbeat for nine tenths of a TTL, so only one that is yet to be sent reaches past this.
	renewed := time.Now().Add(api.DefaultTTL * 9 / 10)
	for i, h := range l.holders {
		eventually(l.t, "a member works "+when, func() bool {
			if lost := context.Cause(h.kept.Context()); lost != nil {
				l.t.Fatalf("%s was lost %s: %v", h.kept.Object(), when, lost)
			}
			return h.kept.SafeUntil().After(renewed) && h.grants.Load() > grants[i]
		})
		stored, err := h.client.GetClaim(l.ctx, h.kept.Object())
		if err != nil || stored.GetMemberUid() != h.uid || stored.GetToken() != h.kept.Token() {
			l.t.Fatalf("%s, the claim is %v (%v), want uid %s and token %d", when, stored, err, h.uid, h.kept.Token())
		}
	}
	eventually(l.t, "a new member comes and goes "+when, func() bool { return l.visits.Load() > visits+1 })
}
