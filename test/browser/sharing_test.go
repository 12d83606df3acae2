//go:build browser

package browser

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

func TestSharesWaitsAndAspectsAreShown(t *testing.T) {
	w := newWorld(t)
	wait := durationpb.New(5*time.Hour + 30*time.Minute)
	w.must(w.agents.ApplyAgent(t.Context(), &tenurev1.ApplyAgentRequest{
		Agent: &tenurev1.Agent{Name: "dns", Mode: tenurev1.Agent_SHARDED, RebalanceDelay: wait, RejoinGrace: wait},
	}))
	first, aspect := w.join("dns", "dns-0"), object("Service", "web")
	aspect.Aspect = new("records")
	w.must(w.claims.Acquire(t.Context(), &tenurev1.AcquireRequest{MemberUid: first, Object: aspect, Sticky: true, ShardKey: "shop", Weight: 7000}))
	second := w.join("dns", "dns-1")

	p := w.open("#/agent?name=dns")
	p.see("1 7,000 100%", "dns-1 has joined, and may take from live members in 5h ", "Rebalance delay 5h 30m", "Rejoin grace 5h 30m")
	w.open("#/claims?aspect=records").see("prod/web Service, aspect records Held dns dns-0 key shop weight 7,000")
	w.open("#/claim?kind=Service&namespace=prod&name=web&aspect=records").see("Shard key shop", "Weight 7,000")
	w.leave(second)
	w.leave(first)
	w.open("#/agent?name=dns").see("dns-0 has left, and its share is handed on in 5h ")
}

func TestSlotsQueuesAndReservationsAreShown(t *testing.T) {
	w := newWorld(t)
	first, second := w.join("node-1", "kubelet"), w.join("node-2", "updater")
	request := func(uid string) *tenurev1.AcquireRequest {
		return &tenurev1.AcquireRequest{MemberUid: uid, Object: object("Pool", "reboots"), Slots: 1, ReserveFor: durationpb.New(330 * time.Minute), Wait: durationpb.New(time.Minute)}
	}
	w.must(w.claims.Acquire(t.Context(), request(first)))
	w.leave(first)
	go func() { _, _ = w.claims.Acquire(t.Context(), request(second)) }()

	w.open("#/claim?kind=Pool&namespace=prod&name=reboots").see("1 slot is taken", "See the 1 slot taken", "Queue of 1", "1 node-2 updater 0 1 of 1 slot")
	w.open("#/claims?kind=Pool").see("prod/reboots Pool, slot 1 Reserved node-1")
	w.open("#/claim?kind=Pool&namespace=prod&name=reboots&slot=1").see("The reservation runs out in 5h")
}
