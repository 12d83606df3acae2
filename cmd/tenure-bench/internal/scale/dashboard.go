package scale

import (
	"context"

	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// measureDashboard times the dashboard's dearest calls. A list that finds nothing has looked at every claim.
func (r *run) measureDashboard(ctx context.Context) error {
	const calls = 11
	list := func(request *tenurev1.ListClaimsRequest) func(context.Context, int) error {
		return func(ctx context.Context, _ int) error {
			_, err := r.claims.ListClaims(ctx, request)
			return err
		}
	}
	for _, c := range []struct {
		what string
		call func(context.Context, int) error
	}{
		{"the status", func(ctx context.Context, _ int) error {
			_, err := tenurev1.NewStoreServiceClient(r.server.Conn).GetStatus(ctx, &tenurev1.GetStatusRequest{})
			return err
		}},
		{"a search that finds nothing", list(&tenurev1.ListClaimsRequest{NameContains: "no such name"})},
		{"a list of a state that no claim is in", list(&tenurev1.ListClaimsRequest{State: tenurev1.Claim_DRAINING})},
	} {
		ms, err := rig.Latencies(ctx, rig.Times(calls), c.call)
		if err != nil {
			return err
		}
		r.addFigure("ms for "+c.what, rig.Median(ms))
	}
	return nil
}
