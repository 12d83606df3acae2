package agentclient

import (
	"context"
	"errors"
	"time"

	"github.com/tenure-cp/tenure/agentclient/internal/batch"
	"github.com/tenure-cp/tenure/agentclient/internal/holds"
	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// releaser is the tracker's outbox. It makes the calls that give something back, and
// repeats each until it is answered or the lease ends, whether or not any caller still waits.
type releaser struct {
	tracker        *tracker
	releases       *batch.Queue[queuedRelease]
	unbatchedCalls *batch.Queue[unbatchedCall]
}

type queuedRelease struct{ *holds.Release }

// Size is at least the room that the release takes in a request.
func (q queuedRelease) Size() int {
	const framing = 48
	o := q.Object()
	return framing + len(o.Cluster) + len(o.Group) + len(o.Kind) + len(o.Namespace) + len(o.Name)
}

// unbatchedCall is a call that has no batch form. Its queue only bounds how many run at once.
type unbatchedCall func()

// Size is zero, since such calls leave one by one.
func (unbatchedCall) Size() int { return 0 }

func newReleaser(t *tracker) *releaser {
	r := &releaser{tracker: t}
	r.releases = batch.New(batchLimits, r.sendReleases)
	r.unbatchedCalls = batch.New(batch.Limits{InFlight: 32, Items: 1}, func(calls []unbatchedCall) { calls[0]() })
	return r
}

// close drops what is queued, and returns once no call is under way.
func (r *releaser) close() {
	r.unbatchedCalls.Close()
	r.releases.Close()
}

func (r *releaser) release(release *holds.Release) {
	if release.To == nil {
		r.releases.Add(queuedRelease{release})
	} else {
		r.unbatchedCalls.Add(func() { r.sendTransfer(release) })
	}
}

func (r *releaser) cancelPreemption(key holds.Key) {
	r.unbatchedCalls.Add(func() { r.sendCancellation(key) })
}

// answered passes a verdict to the machine and to those who wait for it. It needs the tracker's lock.
func (r *releaser) answered(answer *holds.ReleaseAnswered) {
	r.tracker.applyLocked(answer)
	answer.Release.Err = answer.Err
	close(answer.Release.Done)
}

// sendReleases sends one batch, and queues again whatever was not answered.
func (r *releaser) sendReleases(releases []queuedRelease) {
	t := r.tracker
	errs := r.batchRelease(releases)
	for _, err := range errs {
		t.lease.endIfFatal(err)
	}
	var again []queuedRelease
	t.mu.Lock()
	for i, err := range errs {
		if retry.Transient(err) || errors.Is(err, ErrClosed) || api.ReasonOf(err) == api.ReasonLeaseEnded {
			again = append(again, releases[i])
		} else {
			r.answered(&holds.ReleaseAnswered{Release: releases[i].Release, Err: translate(t.lease.ctx, err)})
		}
	}
	t.mu.Unlock()
	const pause = 100 * time.Millisecond
	if len(again) > 0 && retry.Sleep(t.lease.ctx, retry.Jitter(pause)) {
		r.releases.Add(again...)
	}
}

// batchRelease returns the result of each release.
func (r *releaser) batchRelease(releases []queuedRelease) []error {
	t := r.tracker
	ctx, cancel := context.WithTimeout(t.lease.ctx, callTimeout)
	defer cancel()
	request := &tenurev1.BatchReleaseRequest{MemberUid: t.uid, Items: make([]*tenurev1.BatchReleaseRequest_Item, len(releases))}
	for i, release := range releases {
		request.Items[i] = &tenurev1.BatchReleaseRequest_Item{Object: release.Object().Proto(), Token: release.Token, Disown: release.Disown}
	}
	reply, err := t.client.claims.BatchRelease(ctx, request)
	results := reply.GetResults()
	if err == nil && len(results) != len(releases) {
		err = wrongResultCount(len(results), len(releases))
	}
	errs := make([]error, len(releases))
	for i, release := range releases {
		switch {
		case err != nil:
			errs[i] = err
		case results[i].GetError() != nil:
			errs[i] = api.ErrorFromProto(results[i].GetError())
		case release.Disown && !results[i].GetReleased():
			errs[i] = r.checkDisowned(ctx, release.Object())
		}
	}
	return errs
}

// checkDisowned finds out why a disown changed nothing: either an earlier try did the work, or the hold had ended.
func (r *releaser) checkDisowned(ctx context.Context, object Object) error {
	reply, err := r.tracker.client.claims.GetClaim(ctx, &tenurev1.GetClaimRequest{Object: object.Proto()})
	if err != nil || reply.GetClaim().GetAgent() != r.tracker.agent || reply.GetClaim().GetPolicy() != nil {
		return err
	}
	return api.Errorf(api.ReasonStaleToken, "the hold on %s had ended, and the agent still owns it; acquire it again to disown it", object)
}

func (r *releaser) sendTransfer(release *holds.Release) {
	t := r.tracker
	request := &tenurev1.TransferRequest{
		Object: release.Hold.Object().Proto(), MemberUid: t.uid, Token: release.Token, ToAgent: release.To.Agent, ToMemberUid: release.To.MemberUID,
	}
	tries := 0
	err := t.retryUntilAnswered(func(ctx context.Context) error {
		tries++
		_, err := t.client.claims.Transfer(ctx, request)
		if tries == 1 || api.ReasonOf(err) != api.ReasonStaleToken {
			return err
		}
		// An earlier try may be what made the token stale.
		current, readErr := t.client.claims.GetClaim(ctx, &tenurev1.GetClaimRequest{Object: request.GetObject()})
		if readErr != nil || current.GetClaim().GetAgent() == release.To.Agent {
			return readErr
		}
		return err
	})
	if err != nil && t.lease.ctx.Err() != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	r.answered(&holds.ReleaseAnswered{Release: release, Err: err, Retried: tries > 1})
}

// sendCancellation takes back a request to preempt that no caller waits for any more.
func (r *releaser) sendCancellation(key holds.Key) {
	t := r.tracker
	request := &tenurev1.CancelPreemptionRequest{MemberUid: t.uid, Object: key.Object().Proto()}
	var reply *tenurev1.CancelPreemptionResponse
	err := t.retryUntilAnswered(func(ctx context.Context) (err error) {
		reply, err = t.client.claims.CancelPreemption(ctx, request)
		return err
	})
	if err != nil && t.lease.ctx.Err() != nil {
		return // The request may still stand, so a member that resumes must cancel it.
	}
	if err != nil {
		t.log.Warn("cannot cancel a preemption; its grant will be released", "object", key.Object(), "error", err)
		t.apply(&holds.AllHoldsNeeded{})
	}
	cancelled := &holds.PreemptionCancelled{Key: key}
	if reply.GetClaim().GetMemberUid() == t.uid {
		cancelled.Granted = reply.GetClaim()
	}
	t.apply(cancelled)
}
