package gateway

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"strconv"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/server/internal/limit"
)

// withReason gives a reason to the errors that come from gRPC or the runtime, and so lack one.
func withReason(err error) *api.Error {
	if e, ok := api.AsError(err); ok {
		return e
	}
	switch s := status.Convert(err); s.Code() {
	case codes.InvalidArgument:
		return api.Invalid("request", "is malformed: %s", s.Message())
	case codes.ResourceExhausted:
		return limit.ErrTooLarge
	case codes.Unavailable, codes.Canceled, codes.DeadlineExceeded:
		return api.Errorf(api.ReasonStoreUnavailable, "the call was cut short (%s) and may have taken effect; try again", s.Message())
	default:
		return api.Errorf(api.ReasonInternal, "%s", s.Message())
	}
}

func handleStreamError(_ context.Context, err error) *status.Status {
	return withReason(err).GRPCStatus()
}

func writeError(w http.ResponseWriter, e *api.Error) {
	writeStatus(w, runtime.HTTPStatusFromCode(e.Reason.Code()), e)
}

func writeStatus(w http.ResponseWriter, httpStatus int, e *api.Error) {
	body, err := replies.Marshal(e.GRPCStatus().Proto())
	if err != nil {
		writeError(w, api.Errorf(api.ReasonInternal, "an error could not be written as JSON: %+q", e.Message))
		return
	}
	if e.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(e.RetryAfter.Seconds()))))
	}
	if httpStatus == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(httpStatus)
	_, _ = w.Write(body) // fails only if the caller has gone
}

// clip keeps a caller's text short enough to quote in an error.
func clip(text string) string {
	start := fmt.Sprintf("%.100s", text)
	if start != text {
		return start + "…"
	}
	return text
}
