package agentclient

import (
	"log/slog"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// reporter knows whether the server has the member's latest report. Only the heartbeats use it.
type reporter struct {
	latest   *atomic.Pointer[tenurev1.Report] // which [Member.SetReport] replaces
	stored   *tenurev1.Report                 // what the server has, or nil if that is not known
	accepted *tenurev1.Report                 // the last that it took
}

func newReporter(latest *atomic.Pointer[tenurev1.Report], registered *tenurev1.Report) *reporter {
	return &reporter{latest: latest, stored: registered, accepted: registered}
}

// takeUnsent returns the report to send, or nil if the server has it.
func (r *reporter) takeUnsent() *tenurev1.Report {
	report := r.latest.Load()
	if report == r.stored {
		return nil
	}
	r.stored = nil // If the heartbeat gets no answer, the server may have either.
	return report
}

// noteResult follows a heartbeat that carried a report.
func (r *reporter) noteResult(log *slog.Logger, report *tenurev1.Report, err error) {
	reason := api.ReasonOf(err)
	switch {
	case err == nil:
		r.stored = report
		r.accepted = report
	case reason == api.ReasonInvalidArgument, reason == api.ReasonLimitExceeded:
		log.Error("the server refused the member's report; keeping the last one", "error", err)
		r.latest.CompareAndSwap(report, r.accepted)
	}
}

// markUnhealthy changes the latest report to say so, even if SetReport is replacing it.
func (r *reporter) markUnhealthy() {
	for {
		report := r.latest.Load()
		if report.GetUnhealthy() {
			return
		}
		unhealthy := proto.CloneOf(report)
		unhealthy.Unhealthy = true
		r.latest.CompareAndSwap(report, unhealthy)
	}
}
