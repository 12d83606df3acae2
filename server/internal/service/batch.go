package service

import (
	"context"
	"slices"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine"
)

// validateEach checks each item of a batch by itself, because the library puts unrelated
// callers' requests into one batch. It returns the valid items with their indexes,
// and passes the others to reject.
func validateEach[In, Out any](items []In, parse func(*check, In) Out, reject func(i int, err error)) (valid []Out, indexes []int) {
	valid, indexes = make([]Out, 0, len(items)), make([]int, 0, len(items))
	var c check
	for i, item := range items {
		c.err = nil
		out := parse(&c, item)
		if c.err != nil {
			reject(i, c.err)
		} else {
			valid = append(valid, out)
			indexes = append(indexes, i)
		}
	}
	return valid, indexes
}

func (s *claims) BatchAcquire(ctx context.Context, req *tenurev1.BatchAcquireRequest) (*tenurev1.BatchAcquireResponse, error) {
	var c check
	uid := c.uid(req.GetMemberUid())
	if req.GetAtomic() {
		c.count("items", len(req.GetItems()), api.MaxAtomicItems)
		if slices.ContainsFunc(req.GetItems(), (*tenurev1.BatchAcquireRequest_Item).GetPreempt) {
			c.add(api.Invalid("preempt", "cannot be part of an atomic batch, because a drain cannot be undone; preempt each object by itself"))
		}
		if slices.ContainsFunc(req.GetItems(), func(item *tenurev1.BatchAcquireRequest_Item) bool { return item.GetSlots() != 0 }) {
			c.add(api.Invalid("slots", "cannot be part of an atomic batch; ask for each slot by itself"))
		}
	}
	c.count("items", len(req.GetItems()), api.MaxBatchItems)
	if c.err != nil {
		return nil, c.err
	}

	grants := make([]engine.Grant, len(req.GetItems()))
	wants, indexes := validateEach(req.GetItems(),
		func(c *check, item *tenurev1.BatchAcquireRequest_Item) engine.Want { return c.want(item) },
		func(i int, err error) { grants[i].Err = err })
	batch := engine.Batch{UID: uid, Wants: wants, Brief: req.GetBrief(), NumberConfigs: req.GetNumberConfigs()}
	switch {
	case !req.GetAtomic():
		for j, grant := range s.engine.AcquireEach(ctx, batch) {
			grants[indexes[j]] = grant
		}
	case len(wants) < len(grants):
		grants = engine.AbortBatch(grants)
	default:
		var err error
		if grants, err = s.engine.AcquireAll(ctx, batch); err != nil {
			return nil, s.toStatus(ctx, err)
		}
	}

	results := make([]*tenurev1.BatchAcquireResponse_Result, len(grants))
	for i, grant := range grants {
		results[i] = &tenurev1.BatchAcquireResponse_Result{}
		if grant.Err != nil {
			results[i].Result = &tenurev1.BatchAcquireResponse_Result_Error{Error: s.translate(grant.Err).Proto()}
		} else {
			results[i].Result = &tenurev1.BatchAcquireResponse_Result_Claim{Claim: grant.Claim}
		}
	}
	return &tenurev1.BatchAcquireResponse{Results: results}, wholeCallError(results)
}

func (s *claims) BatchRelease(ctx context.Context, req *tenurev1.BatchReleaseRequest) (*tenurev1.BatchReleaseResponse, error) {
	var c check
	uid := c.uid(req.GetMemberUid())
	c.count("items", len(req.GetItems()), api.MaxBatchItems)
	if c.err != nil {
		return nil, c.err
	}

	results := make([]*tenurev1.BatchReleaseResponse_Result, len(req.GetItems()))
	fail := func(i int, err error) {
		results[i] = &tenurev1.BatchReleaseResponse_Result{Result: &tenurev1.BatchReleaseResponse_Result_Error{Error: s.translate(err).Proto()}}
	}
	holds, indexes := validateEach(req.GetItems(),
		func(c *check, item *tenurev1.BatchReleaseRequest_Item) engine.Hold { return c.hold(item) }, fail)
	for j, released := range s.engine.Release(ctx, uid, holds) {
		if released.Err != nil {
			fail(indexes[j], released.Err)
		} else {
			results[indexes[j]] = &tenurev1.BatchReleaseResponse_Result{Result: &tenurev1.BatchReleaseResponse_Result_Released{Released: released.OK}}
		}
	}
	return &tenurev1.BatchReleaseResponse{Results: results}, wholeCallError(results)
}

// wholeCallError returns the error of a batch in which every item failed for one
// cause that is not its own. The caller should then react as to a single call.
func wholeCallError[R interface{ GetError() *tenurev1.Error }](results []R) error {
	if len(results) == 0 {
		return nil
	}
	first := results[0].GetError()
	if reason := api.Reason(first.GetReason()); reason != api.ReasonLeaseEnded && reason != api.ReasonStoreUnavailable {
		return nil
	}
	for _, result := range results {
		if result.GetError().GetReason() != first.GetReason() {
			return nil
		}
	}
	return api.ErrorFromProto(first)
}
