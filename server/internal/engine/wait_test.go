package engine_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/engine/enginetest"
	"github.com/tenure-cp/tenure/server/internal/rules"
)

// call is an acquire of web that waits.
type call struct {
	giveUp context.CancelFunc
	done   chan struct{}
	ticket engine.Ticket
	claim  *tenurev1.Claim
	err    error
}

// wait returns once the call is in the queue, or has its answer.
func wait(t *testing.T, r *enginetest.Replica, uid string, terms rules.Terms, ticket engine.Ticket) *call {
	c := &call{done: make(chan struct{})}
	var ctx context.Context
	ctx, c.giveUp = context.WithCancel(t.Context())
	t.Cleanup(func() { c.giveUp(); <-c.done })
	go func() {
		defer close(c.done)
		patience := engine.Patience{MaxWait: api.MaxWait, Ticket: ticket, Queued: func(got engine.Ticket) { c.ticket = got }}
		c.claim, c.err = r.Engine.Await(ctx, uid, engine.Want{Object: web, Terms: terms}, patience)
	}()
	settle()
	return c
}

// queue is wait for a new member of an agent.
func queue(t *testing.T, r *enginetest.Replica, agent string, terms rules.Terms) *call {
	return wait(t, r, r.Join(agent), terms, engine.Ticket{})
}

func settle() {
	time.Sleep(50 * time.Millisecond)
	synctest.Wait()
}

func (c *call) granted(t *testing.T) *tenurev1.Claim {
	t.Helper()
	settle()
	select {
	case <-c.done:
		must(t, c.err)
	default:
		t.Fatal("the call still waits")
	}
	return c.claim
}

// lose cuts a replica off, and has an elected one fence it. That fences the others too, whose calls then join again.
func lose(t *testing.T, r *enginetest.Replica) {
	r.Link.Cut(true)
	elected := r.Peer()
	must(t, elected.Engine.Fence(t.Context(), elected.Snapshot()))
	time.Sleep(time.Second)
}

func wantQueue(t *testing.T, r *enginetest.Replica, want string) {
	t.Helper()
	settle()
	claim := r.Get("web")
	var agents []string
	for _, w := range claim.GetWaiters() {
		agents = append(agents, w.GetAgent())
	}
	if got := strings.Join(agents, " "); got != want || int(claim.GetWaiterCount()) != len(agents) {
		t.Fatalf("%d wait: %q, want %q", claim.GetWaiterCount(), got, want)
	}
}

func TestWaitersAreServedByPriorityAndThenArrivalAcrossReplicas(t *testing.T) {
	// A waiter with a config makes its own grant. The release makes that of one without.
	for name, config := range map[string][]byte{"plain": nil, "with a config": {}} {
		t.Run(name, func(t *testing.T) {
			enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
				far := r.Peer()
				far.Link.DelayWatch(5 * time.Millisecond)
				first := r.Join("a")
				held := r.Acquire(first, "web", rules.Terms{})
				b, c := queue(t, far, "b", rules.Terms{Config: config}), queue(t, r, "c", rules.Terms{Config: config})
				d, e := queue(t, far, "d", rules.Terms{Config: config, Priority: 1}), queue(t, r, "e", rules.Terms{Config: config, Priority: -1})
				wantQueue(t, r, "d b c e")
				for i, next := range []*call{d, b, c, e} {
					r.Release(held)
					_, err := r.Engine.Acquire(t.Context(), first, engine.Want{Object: web, Terms: rules.Terms{Priority: 9}}, 0)
					wantReason(t, err, api.ReasonClaimHeld)
					if next.granted(t).GetToken() <= held.GetToken() {
						t.Fatalf("%v came after %v", next.claim, held)
					}
					held = next.claim
					if behind := 3 - i; len(held.GetWaiters()) != behind || int(held.GetWaiterCount()) != behind {
						t.Errorf("the grant shows the waiters %v, want the %d behind it", held.GetWaiters(), behind)
					}
				}
				wantQueue(t, r, "")
			})
		})
	}
}

func TestAClaimShowsTheFirstTenWaiters(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		r.Acquire(r.Join("a"), "web", rules.Terms{})
		for _, agent := range "bcdefghijklm" {
			queue(t, r, string(agent), rules.Terms{})
		}
		if claim := r.Get("web"); claim.GetWaiterCount() != 12 || len(claim.GetWaiters()) != 10 || claim.GetWaiters()[9].GetAgent() != "k" {
			t.Errorf("got %v", claim)
		}
	})
}

func TestAWaiterLeavesTheEtagAlone(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		held := r.Acquire(r.Join("a"), "web", rules.Terms{})
		queue(t, r, "b", rules.Terms{})
		queue(t, r, "c", rules.Terms{Priority: 1})
		if etag := r.Get("web").GetEtag(); etag != held.GetEtag() {
			t.Errorf("it went from %s to %s", held.GetEtag(), etag)
		}
		revoked, err := r.Engine.Revoke(t.Context(), "operator", web, held.GetEtag())
		if must(t, err); revoked.GetEtag() == held.GetEtag() {
			t.Error("a revocation left it alone too")
		}
	})
}

func TestAnAcquireThatNeedNotWaitWritesOnlyItsClaim(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		uid := r.Join("a")
		held := r.Acquire(uid, "web", rules.Terms{})
		want := r.Link.LastWrite()
		r.Release(held)
		before := r.Snapshot().Revision
		wait(t, r, uid, rules.Terms{}, engine.Ticket{}).granted(t)
		if got := r.Link.LastWrite(); !slices.Equal(got, want) || r.Snapshot().Revision != before+1 {
			t.Errorf("%d writes ended with %q, want one of %q", r.Snapshot().Revision-before, got, want)
		}
	})
}

func TestWhatTakesAWaiterOutOfTheQueue(t *testing.T) {
	for name, leave := range map[string]func(t *testing.T, at *enginetest.Replica, uid string, c *call){
		"the end of its call": func(_ *testing.T, _ *enginetest.Replica, _ string, c *call) { c.giveUp() },
		"the end of a call that cannot write": func(_ *testing.T, at *enginetest.Replica, _ string, c *call) {
			at.Link.LoseWrites(true)
			c.giveUp()
			<-c.done
			at.Link.LoseWrites(false)
			time.Sleep(time.Second)
		},
		"the end of its lease": func(t *testing.T, at *enginetest.Replica, uid string, _ *call) {
			must(t, at.Engine.Deregister(t.Context(), uid))
		},
		"the loss of its replica": func(t *testing.T, at *enginetest.Replica, _ string, _ *call) { lose(t, at) },
	} {
		t.Run(name, func(t *testing.T) {
			enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
				held, peer, b := r.Acquire(r.Join("a"), "web", rules.Terms{}), r.Peer(), r.Join("b")
				first, second := wait(t, peer, b, rules.Terms{}, engine.Ticket{}), queue(t, r, "c", rules.Terms{})
				leave(t, peer, b, first)
				wantQueue(t, r, "c")
				r.Release(held)
				second.granted(t)
				time.Sleep(time.Second)
				for key := range r.Snapshot().Waiters() {
					t.Errorf("%s is still stored", key)
				}
			})
		})
	}
}

func TestATicketGivesAPlaceBackUntilItIsSpent(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		held, peer, b := r.Acquire(r.Join("a"), "web", rules.Terms{}), r.Peer(), r.Join("b")
		lost := wait(t, peer, b, rules.Terms{}, engine.Ticket{})
		c := queue(t, r, "c", rules.Terms{})
		queue(t, r, "d", rules.Terms{})
		lose(t, peer)
		wantQueue(t, r, "c d")

		again := wait(t, r, b, rules.Terms{}, lost.ticket)
		wantQueue(t, r, "b c d")
		r.Release(held)
		r.Release(again.granted(t))
		c.granted(t)
		wait(t, r, b, rules.Terms{}, lost.ticket)
		wantQueue(t, r, "d b")
	})
}

func TestARivalDoesNotHoldUpTheAgentThatAClaimIsReservedFor(t *testing.T) {
	for name, terms := range map[string]rules.Terms{"the object": {Sticky: true}, "a slot": {Sticky: true, Slots: 1}} {
		t.Run(name, func(t *testing.T) {
			enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
				a := r.Join("a")
				held := r.Acquire(a, "web", terms)
				queue(t, r, "rival", rules.Terms{Priority: 9, Slots: terms.Slots})
				own := wait(t, r, r.Register("a", "a2", tenurev1.Agent_ALL_ACTIVE), terms, engine.Ticket{})
				r.Release(held)
				r.Release(own.granted(t))
				r.Acquire(a, "web", terms)
				wantQueue(t, r, "rival")
			})
		})
	}
}

func TestADrainsSuccessorComesBeforeTheQueue(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		held := r.Acquire(r.Join("a"), "web", rules.Terms{})
		waiter := queue(t, r, "b", rules.Terms{Priority: 9})
		preemptor := queue(t, r, "c", rules.Terms{Priority: 1, Preempt: true})
		r.Release(held)
		held = preemptor.granted(t)
		wantQueue(t, r, "b")
		r.Release(held)
		waiter.granted(t)
	})
}

func TestAWriterAmongReadersDoesNotStarve(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Replica) {
		reads, peer := rules.Terms{Slots: api.MaxSlots}, r.Peer()
		a, b := r.Acquire(r.Join("a"), "web", reads), r.Acquire(r.Join("b"), "web", reads)
		writer := queue(t, peer, "writer", rules.Terms{})
		c, d := queue(t, r, "c", reads), queue(t, peer, "d", reads)
		_, err := r.Engine.Acquire(t.Context(), r.Join("e"), engine.Want{Object: web, Terms: reads}, 0)
		wantReason(t, err, api.ReasonClaimHeld)

		r.Release(a)
		wantQueue(t, r, "writer c d")
		r.Release(b)
		held := writer.granted(t)
		wantQueue(t, r, "c d")
		r.Release(held)
		if first, second := c.granted(t).GetObject().GetSlot(), d.granted(t).GetObject().GetSlot(); first != 1 || second != 2 {
			t.Errorf("the readers got the slots %d and %d", first, second)
		}
	})
}
