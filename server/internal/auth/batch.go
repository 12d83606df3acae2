package auth

import (
	"context"

	"google.golang.org/grpc"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

func acquireAllowed(ctx context.Context, r *tenurev1.BatchAcquireRequest, check func(item) *api.Error, handler grpc.UnaryHandler) (any, error) {
	type result = tenurev1.BatchAcquireResponse_Result
	results, err := runAllowed(r.GetItems(), check,
		func(allowed []*tenurev1.BatchAcquireRequest_Item) ([]*result, error) {
			r.Items = allowed
			reply, err := handler(ctx, r)
			batch, _ := reply.(*tenurev1.BatchAcquireResponse)
			return batch.GetResults(), err
		},
		func(refusal *tenurev1.Error) *result {
			return &result{Result: &tenurev1.BatchAcquireResponse_Result_Error{Error: refusal}}
		})
	return &tenurev1.BatchAcquireResponse{Results: results}, err
}

func releaseAllowed(ctx context.Context, r *tenurev1.BatchReleaseRequest, check func(item) *api.Error, handler grpc.UnaryHandler) (any, error) {
	type result = tenurev1.BatchReleaseResponse_Result
	results, err := runAllowed(r.GetItems(), check,
		func(allowed []*tenurev1.BatchReleaseRequest_Item) ([]*result, error) {
			r.Items = allowed
			reply, err := handler(ctx, r)
			batch, _ := reply.(*tenurev1.BatchReleaseResponse)
			return batch.GetResults(), err
		},
		func(refusal *tenurev1.Error) *result {
			return &result{Result: &tenurev1.BatchReleaseResponse_Result_Error{Error: refusal}}
		})
	return &tenurev1.BatchReleaseResponse{Results: results}, err
}

// runAllowed runs the items of a batch that pass check, and refuses the others each
// in its place, because the library puts unrelated requests into one batch.
func runAllowed[I item, R any](items []I, check func(item) *api.Error, run func([]I) ([]R, error), refused func(*tenurev1.Error) R) ([]R, error) {
	results := make([]R, len(items))
	var allowed []I
	var places []int
	for i, it := range items {
		if refusal := check(it); refusal != nil {
			results[i] = refused(refusal.Proto())
		} else {
			allowed = append(allowed, it)
			places = append(places, i)
		}
	}
	if len(allowed) == 0 {
		return results, nil
	}
	ran, err := run(allowed)
	for i, result := range ran {
		results[places[i]] = result
	}
	return results, err
}
