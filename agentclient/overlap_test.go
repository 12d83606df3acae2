package agentclient_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

// watchThrough sends a client's watches through a proxy of their own, so that they can stall while its calls go on.
func watchThrough(t *testing.T, proxy *servertest.Proxy) grpc.DialOption {
	t.Helper()
	detour := connect(t, proxy.Addr()).Conn()
	return grpc.WithChainStreamInterceptor(
		func(ctx context.Context, desc *grpc.StreamDesc, _ *grpc.ClientConn, method string, _ grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
			return detour.NewStream(ctx, desc, method, options...)
		})
}

// handover is one change of holder: what the test needs to bring it about.
type handover struct {
	*testing.T
	operator *agentclient.Client
	agent    string // the first holder's
	object   agentclient.Object
	holder   running
}

// workPeriod is a stretch of work under a context.
type workPeriod struct {
	token int64
	at    time.Time // when the first holder's ended, or the next one's began
	cause error
}

func (h handover) peer(priority int32) running {
	return start(h, h.operator, agentclient.MemberConfig{Agent: h.agent, Name: "pod-2", TTL: 10 * time.Minute, Priority: priority})
}

func (h handover) take(m running, options ...agentclient.AcquireOption) (agentclient.Object, workPeriod) {
	claim, err := m.Acquire(bounded(h), h.object, options...)
	must(h, err)
	return h.object, workPeriod{token: claim.Token(), at: time.Now()}
}

func (h handover) gain(m running) (agentclient.Object, workPeriod) {
	event := receive(h, holds(h, m))
	return object(event.Object.Name), workPeriod{token: event.Token, at: time.Now()}
}

// causes each take an object from its holder, and return when the next holder's context has begun.
var causes = map[string]struct {
	mode tenurev1.Agent_Mode
	why  tenurev1.Claim_Reason // unspecified if there is no drain
	move func(handover) (agentclient.Object, workPeriod)
}{
	"transfer": {why: tenurev1.Claim_TRANSFERRED, move: func(h handover) (agentclient.Object, workPeriod) {
		next := join(h, h.operator, h.agent+"-next")
		to := agentclient.Successor{Agent: h.agent + "-next", MemberUID: uidOf(h, next)}
		_, err := h.operator.Transfer(bounded(h), h.object, stored(h, h.operator, h.object.Name).GetEtag(), to)
		must(h, err)
		return h.gain(next)
	}},
	"revoke": {why: tenurev1.Claim_REVOKED, move: func(h handover) (agentclient.Object, workPeriod) {
		revoke(h, h.operator, h.object.Name)
		return h.take(join(h, h.operator, h.agent+"-next"), agentclient.Wait(waitLimit))
	}},
	"preempt": {why: tenurev1.Claim_PREEMPTED, move: func(h handover) (agentclient.Object, workPeriod) {
		return h.take(join(h, h.operator, h.agent+"-next"), agentclient.Preempt(), agentclient.Priority(1))
	}},
	"freeze": {why: tenurev1.Claim_PAUSED, move: func(h handover) (agentclient.Object, workPeriod) {
		_, err := h.operator.Freeze(bounded(h), h.agent, agentclient.Freeze{Duration: time.Hour, BelowPriority: new(int32(1))})
		must(h, err)
		return h.take(h.peer(1), agentclient.Wait(waitLimit))
	}},
	"rebalance": {mode: tenurev1.Agent_SHARDED, why: tenurev1.Claim_REBALANCED, move: func(h handover) (agentclient.Object, workPeriod) {
		return h.gain(h.peer(0))
	}},
	"evict": {move: func(h handover) (agentclient.Object, workPeriod) {
		must(h, h.operator.Evict(bounded(h), uidOf(h, h.holder)))
		return h.take(h.peer(0), agentclient.Wait(waitLimit))
	}},
	// What passes on here is the activation, and the next member does not wait for any object.
	"peering": {mode: tenurev1.Agent_SINGLE_ACTIVE, why: tenurev1.Claim_PAUSED, move: func(h handover) (_ agentclient.Object, next workPeriod) {
		must(h, h.peer(666).WhileActive(bounded(h), func(_ context.Context, token int64) error {
			next = workPeriod{token: token, at: time.Now()}
			return nil
		}))
		return activation, next
	}},
}

// activation stands for a member's being active, among the objects that it works on.
var activation = agentclient.Object{Name: "activation"}

func TestHoldersNeverOverlap(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t)
	var all sync.WaitGroup // these only wait, so they need not count against the limit on parallel tests
	defer all.Wait()
	for fault, inject := range map[string]func(calls, watches *servertest.Proxy){
		"none":    func(_, _ *servertest.Proxy) {},
		"delay":   func(calls, watches *servertest.Proxy) { calls.Delay(time.Second / 5); watches.Delay(time.Second) },
		"drop":    func(calls, watches *servertest.Proxy) { calls.Drop(); watches.Drop() },
		"deaf":    func(calls, watches *servertest.Proxy) { calls.DropReplies(); watches.DropReplies() },
		"stalled": func(_, watches *servertest.Proxy) { watches.Drop() },
	} {
		for name, cause := range causes {
			all.Go(func() {
				t.Run(name+"-"+fault, func(t *testing.T) {
					h := handover{T: t, operator: connect(t, server.GRPCAddr()), agent: name + "-" + fault}
					// The shortest drain timeout, which is the TTL, leaves the library the least room.
					_, err := h.operator.ApplyAgent(bounded(t), &tenurev1.Agent{Name: h.agent, Mode: cause.mode, DrainTimeout: durationpb.New(time.Second)}, agentclient.ApplyOptions{})
					must(t, err)
					calls, watches := servertest.NewProxy(t, server.GRPCAddr()), servertest.NewProxy(t, server.GRPCAddr())
					h.holder = start(t, connect(t, calls.Addr(), watchThrough(t, watches)), agentclient.MemberConfig{Agent: h.agent, Name: "pod-1", TTL: 6 * time.Second})
					h.object = object(h.agent + "-0")
					ends := h.work(cause.mode)

					inject(calls, watches)
					moved, next := cause.move(h)
					last := receive(t, ends[moved])
					calls.Heal()
					t.Logf("the next context began %s after the last ended: %v", next.at.Sub(last.at), last.cause)
					if !last.at.Before(next.at) || last.token >= next.token {
						t.Errorf("token %d ended at %s, and token %d began at %s", last.token, last.at, next.token, next.at)
					}
					if fault == "none" {
						wantCause(t, last.cause, cause.why)
					}
				})
			})
		}
	}
}

// work sets the holder working, and returns for each object where the end of that will be told.
func (h handover) work(mode tenurev1.Agent_Mode) map[agentclient.Object]chan workPeriod {
	objects := 1
	if mode == tenurev1.Agent_SHARDED {
		objects = 32 // some of which are all but sure to move
	}
	ends, began := map[agentclient.Object]chan workPeriod{}, make(chan error, objects+1)
	workUntilEnd := func(ctx context.Context, token int64, end chan<- workPeriod) error {
		began <- nil
		<-ctx.Done()
		end <- workPeriod{token: token, at: time.Now(), cause: context.Cause(ctx)}
		return nil
	}
	for i := range objects {
		o, end := object(fmt.Sprint(h.agent, "-", i)), make(chan workPeriod, 1)
		ends[o] = end
		go func() {
			began <- h.holder.Do(h.Context(), o, func(ctx context.Context, claim *agentclient.Claim) error {
				return workUntilEnd(ctx, claim.Token(), end)
			}, agentclient.Sticky())
		}()
		must(h, receive(h, began))
	}
	end := make(chan workPeriod, 1)
	ends[activation] = end
	once, stop := context.WithCancel(h.Context())
	go func() {
		_ = h.holder.WhileActive(once, func(ctx context.Context, token int64) error {
			defer stop()
			return workUntilEnd(ctx, token, end)
		})
	}()
	must(h, receive(h, began))
	return ends
}

func wantCause(t *testing.T, cause error, why tenurev1.Claim_Reason) {
	t.Helper()
	switch drain, _ := errors.AsType[*agentclient.DrainError](cause); why {
	case tenurev1.Claim_REASON_UNSPECIFIED:
		wantError(t, cause, agentclient.ErrLeaseEnded)
	case tenurev1.Claim_PAUSED:
		wantError(t, cause, agentclient.ErrMemberPaused)
	default:
		wantError(t, cause, agentclient.ErrDrained)
		if drain.Reason != why || !strings.Contains(cause.Error(), strings.ToLower(why.String())) {
			t.Errorf("the cause is %q, want one that says %s", cause, why)
		}
	}
}
