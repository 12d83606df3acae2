// Package workload is what the fault harness and the simulator both do to a cluster: the members'
// calls, the rounds of faults, and the last look at every claim.
package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/test/internal/check"
)

// Member is a controller: a member of the library, and a goroutine for each routine.
type Member struct {
	Agent, Name string
	Seed        uint64
	// Slowdown stretches the rests between steps, for a run that needs many faults and few operations. Zero means 1.
	Slowdown int
}

// Connect returns a client whose calls are recorded.
func Connect(config agentclient.Config, recorder *check.Recorder) (*agentclient.Client, error) {
	config.DialOptions = append(config.DialOptions, grpc.WithChainUnaryInterceptor(recorder.Intercept, interceptWhileDeaf))
	return agentclient.New(config)
}

// Run works through a client from [Connect] until ctx ends.
func (m Member) Run(ctx context.Context, client *agentclient.Client, recorder *check.Recorder) error {
	member, err := client.NewMember(agentclient.MemberConfig{Agent: m.Agent, Name: m.Name, TTL: TTL})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	deaf := &deafness{}
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancel()
	for i, routine := range m.ownRoutines() {
		w := &worker{Member: m, Recorder: recorder, lifetime: ctx, client: client, member: member, deaf: deaf, random: rand.New(rand.NewPCG(m.Seed, uint64(i)))}
		workers.Go(func() { w.repeat(routine) })
	}
	return member.Start(context.WithValue(ctx, deafnessKey{}, deaf))
}

// step is one thing that a controller or an operator does.
type step struct {
	name string
	rest time.Duration // afterwards
	do   func(*worker, context.Context) error
}

// worker takes steps, one at a time.
type worker struct {
	Member
	*check.Recorder
	lifetime context.Context
	client   *agentclient.Client
	member   *agentclient.Member
	deaf     *deafness
	random   *rand.Rand
}

// repeat ignores errors, which faults and rivals make common. The recorder has those that matter.
func (w *worker) repeat(routine []step) {
	for w.lifetime.Err() == nil {
		s := routine[w.random.IntN(len(routine))]
		ctx, cancel := context.WithTimeout(w.lifetime, TTL)
		if s.do(w, ctx) == nil {
			w.Tell(check.Entry{Worked: s.name})
		}
		cancel()
		Sleep(w.lifetime, min(s.rest*time.Duration(max(w.Slowdown, 1)), longestRest))
	}
}

// The kinds of object, by what is done to them. Those of [check.PlainKind] are only acquired and released.
const (
	handedKind   = "handed"   // sticky, preempted, transferred and revoked
	governedKind = "governed" // reported, and owned by policies
	postKind     = "post"     // held for as long as a lease lasts
)

// pick returns one of n objects, which all members share until the period is over. That
// makes them collide, and keeps each object's history short.
func (w *worker) pick(kind string, n int, period time.Duration) agentclient.Object {
	return agentclient.Object{Kind: kind, Name: fmt.Sprint(int64(w.Now())/int64(period), "-", w.random.IntN(n))}
}

func (w *worker) plain() agentclient.Object    { return w.pick(check.PlainKind, 192, time.Second) }
func (w *worker) handed() agentclient.Object   { return w.pick(handedKind, 8, 2*time.Second) }
func (w *worker) governed() agentclient.Object { return w.pick(governedKind, 16, time.Minute) }
func (w *worker) agent() string                { return agents[w.random.IntN(len(agents))].name }

// work stands for work under a context, for at most d, and tells when it last found the context
// live. It reads the clock first, so being frozen in between can only make that time earlier.
func (w *worker) work(ctx context.Context, s check.Span, d time.Duration) {
	until := w.Now() + check.Instant(d)
	for s.Live < until {
		at := w.Now()
		if ctx.Err() != nil || w.lifetime.Err() != nil {
			break
		}
		s.Live = at
		Sleep(ctx, min(d, 20*time.Millisecond))
	}
	if s.Live != 0 {
		w.Tell(check.Entry{Span: &s})
	}
}

func (w *worker) hold(claim *agentclient.Claim, d time.Duration) {
	w.work(claim.Context(), check.Span{Object: check.NameOf(claim.Object().Proto()), Token: claim.Token()}, d)
}
