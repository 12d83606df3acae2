package workload

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/test/internal/check"
)

const (
	brief       = 15 * time.Millisecond
	longestRest = time.Second
	seldom      = 200 * time.Millisecond
)

// routines run side by side in each member. Each takes its steps in a random order.
var routines = [][]step{
	{{"batch", brief, (*worker).batch}},
	{
		{"acquire and update", 2 * brief, (*worker).update},
		{"atomic batch", 2 * brief, (*worker).atomicBatch},
		{"get and check", 2 * brief, (*worker).read},
		{"repeat a release", 2 * brief, (*worker).repeatRelease},
	},
	{
		{"sticky", 2 * brief, (*worker).sticky},
		{"wait", 2 * brief, (*worker).wait},
		{"preempt", 2 * brief, (*worker).preempt},
		{"transfer", 2 * brief, (*worker).transfer},
		{"do", 2 * brief, (*worker).doGoverned},
	},
	{
		{"revoke", seldom, (*worker).revoke},
		{"reassign", seldom, (*worker).reassign},
		{"report", seldom, (*worker).report},
		{"forget", seldom, (*worker).forget},
		{"apply a policy", seldom, (*worker).applyPolicy},
		{"freeze", seldom, (*worker).freeze},
	},
	{
		{"take a slot", brief, (*worker).takeSlot},
		{"try for a slot", brief, (*worker).tryForSlot},
		{"keep a slot for a while", brief, (*worker).keepSlot},
		{"wait for the whole", brief, (*worker).takeWhole},
	},
	{{"acquire while leaving", 2 * seldom, (*worker).acquireWhileLeaving}},
	{{"hold until lost", seldom, (*worker).holdPost}},
}

// Each member has one of these routines too.
var (
	leading  = []step{{"work while active", seldom, (*worker).whileActive}}
	resuming = []step{{"miss a deadline", seldom, (*worker).resume}}
)

func (w *worker) requests(n int) []agentclient.Request {
	requests := make([]agentclient.Request, n)
	for i := range requests {
		requests[i].Object = w.plain()
	}
	return requests
}

func (w *worker) batch(ctx context.Context) error {
	var claims []*agentclient.Claim
	var refusal error
	for _, result := range w.member.BatchAcquire(ctx, w.requests(48)) {
		refusal = result.Err
		if refusal == nil {
			claims = append(claims, result.Claim)
		}
	}
	if len(claims) == 0 {
		return refusal
	}
	return w.member.BatchRelease(ctx, claims)
}

func (w *worker) atomicBatch(ctx context.Context) error {
	claims, err := w.member.AcquireAtomic(ctx, w.requests(3))
	if err != nil {
		return err
	}
	return w.member.BatchRelease(ctx, claims)
}

// use acquires an object, works on it briefly, calls last if there is one, and releases.
func (w *worker) use(ctx context.Context, object agentclient.Object, last func(*agentclient.Claim) error, options ...agentclient.AcquireOption) error {
	claim, err := w.member.Acquire(ctx, object, options...)
	if err != nil {
		return err
	}
	w.hold(claim, brief)
	if last != nil {
		err = last(claim)
	}
	return errors.Join(err, claim.Release(ctx))
}

func (w *worker) update(ctx context.Context) error {
	return w.use(ctx, w.plain(), func(claim *agentclient.Claim) error {
		return claim.Update(ctx, agentclient.Update{Priority: new(w.random.Int32())})
	})
}

func (w *worker) read(ctx context.Context) error {
	object := w.plain()
	claim, err := w.client.GetClaim(ctx, object)
	if err != nil {
		return err
	}
	return errOf(w.client.Check(ctx, object, claim.GetToken()))
}

// repeatRelease sends a release again once its member holds the object anew, as a late retry would.
func (w *worker) repeatRelease(ctx context.Context) error {
	uid, err := w.member.WaitRegistered(ctx)
	if err != nil {
		return err
	}
	object := w.plain()
	release := &tenurev1.ReleaseRequest{MemberUid: uid, Object: object.Proto()}
	if err := w.use(ctx, object, func(claim *agentclient.Claim) error { release.Token = claim.Token(); return nil }); err != nil {
		return err
	}
	return w.use(ctx, object, func(*agentclient.Claim) error {
		return errOf(tenurev1.NewClaimServiceClient(w.client.Conn()).Release(ctx, release))
	})
}

func (w *worker) sticky(ctx context.Context) error {
	options := []agentclient.AcquireOption{agentclient.Sticky(), agentclient.Weight(1 + w.random.Int32N(10))}
	if w.Agent == shardedAgent {
		options = append(options, agentclient.ShardKey(fmt.Sprint("key-", w.random.IntN(4))))
	}
	return w.use(ctx, w.handed(), nil, options...)
}

func (w *worker) wait(ctx context.Context) error {
	return w.use(ctx, w.handed(), func(claim *agentclient.Claim) error {
		w.hold(claim, seldom) // long enough for a drain to find it at work
		return claim.Disown(ctx)
	}, agentclient.Wait(seldom))
}

func (w *worker) preempt(ctx context.Context) error {
	object := w.handed()
	if w.random.IntN(4) == 0 {
		object = w.governed()
	}
	return w.use(ctx, object, nil, agentclient.Preempt(), agentclient.Priority(w.random.Int32N(10)), agentclient.Wait(seldom))
}

func (w *worker) transfer(ctx context.Context) error {
	return w.use(ctx, w.handed(), func(claim *agentclient.Claim) error {
		return claim.Transfer(ctx, agentclient.Successor{Agent: w.agent()})
	})
}

func (w *worker) doGoverned(ctx context.Context) error {
	return w.member.Do(ctx, w.governed(), func(_ context.Context, claim *agentclient.Claim) error {
		w.hold(claim, seldom)
		return nil
	})
}

func (w *worker) revoke(ctx context.Context) error {
	object := w.handed()
	if w.random.IntN(2) == 0 {
		object = w.governed() // Do keeps what it finds free, and policies get it only then
	}
	return w.revokeObject(ctx, object)
}

func (w *worker) revokeObject(ctx context.Context, object agentclient.Object) error {
	claim, err := w.client.GetClaim(ctx, object)
	if err != nil {
		return err
	}
	return errOf(w.client.Revoke(ctx, object, claim.GetEtag()))
}

func (w *worker) reassign(ctx context.Context) error {
	object := w.handed()
	claim, err := w.client.GetClaim(ctx, object)
	if err != nil {
		return err
	}
	return errOf(w.client.Transfer(ctx, object, claim.GetEtag(), agentclient.Successor{Agent: w.agent()}))
}

func (w *worker) labels() map[string]string {
	return map[string]string{"team": fmt.Sprint(w.random.IntN(3))}
}

func (w *worker) report(ctx context.Context) error {
	return w.client.ReportObjects(ctx, []agentclient.Facts{{Object: w.governed(), Labels: w.labels()}, {Object: w.governed(), Labels: w.labels()}})
}

func (w *worker) forget(ctx context.Context) error {
	return w.client.ForgetObjects(ctx, []agentclient.Gone{{Object: w.governed()}})
}

func (w *worker) applyPolicy(ctx context.Context) error {
	return errOf(w.client.ApplyPolicies(ctx, []*tenurev1.Policy{{
		Name: fmt.Sprint("policy-", w.random.IntN(3)), Agent: w.agent(), Priority: w.random.Int32N(3), Preemption: tenurev1.Policy_ALWAYS,
		Selectors: []*tenurev1.Selector{{Kind: governedKind, LabelSelector: &tenurev1.LabelSelector{MatchLabels: w.labels()}}},
	}}, agentclient.ApplyOptions{}))
}

// freeze mostly resumes, since a cluster that is always paused tests little.
func (w *worker) freeze(ctx context.Context) error {
	agent := w.agent()
	if w.random.IntN(4) != 0 || agent == steadyAgent {
		return errOf(w.client.Resume(ctx, agent))
	}
	return errOf(w.client.Freeze(ctx, agent, agentclient.Freeze{Duration: time.Second}))
}

// acquireWhileLeaving races acquires against the end of their member's lease, which the library never does.
func (w *worker) acquireWhileLeaving(ctx context.Context) error {
	members, claims := tenurev1.NewMemberServiceClient(w.client.Conn()), tenurev1.NewClaimServiceClient(w.client.Conn())
	registered, err := members.Register(ctx, &tenurev1.RegisterRequest{Agent: "leaver", Name: w.Name, Ttl: durationpb.New(TTL)})
	if err != nil {
		return err
	}
	uid := registered.GetMember().GetUid()
	var acquires sync.WaitGroup
	defer acquires.Wait()
	for i := range 4 {
		request := &tenurev1.AcquireRequest{MemberUid: uid, Object: w.plain().Proto()}
		acquires.Go(func() {
			time.Sleep(time.Duration(i*i) * time.Millisecond) // so that one is in flight, however long leaving takes
			_, _ = claims.Acquire(ctx, request)
		})
	}
	return errOf(members.Deregister(ctx, &tenurev1.DeregisterRequest{MemberUid: uid}))
}

// holdPost makes sure that whatever befalls a member finds it at work.
func (w *worker) holdPost(ctx context.Context) error {
	claim, err := w.member.Acquire(ctx, agentclient.Object{Kind: postKind, Name: w.Name})
	if err != nil {
		return err
	}
	w.hold(claim, time.Hour)
	return claim.Release(w.lifetime)
}

func (w *worker) whileActive(context.Context) error {
	return w.member.WhileActive(w.lifetime, func(ctx context.Context, token int64) error {
		uid, err := w.member.WaitRegistered(ctx)
		if err == nil {
			w.work(ctx, check.Span{Member: uid, Token: token}, time.Hour)
			w.Tell(check.Entry{Worked: "work while active"})
		}
		return err
	})
}
