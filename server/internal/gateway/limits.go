package gateway

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/server/internal/limit"
)

// limits applies the limits that the gRPC server would apply too late, after a body has been read and decoded.
type limits struct{ *limit.Limiter }

func (l limits) admit(next runtime.HandlerFunc) runtime.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request, params map[string]string) {
		if limit.Exempt(r) {
			next(w, r, params)
			return
		}
		body, refusal := l.Admit(r)
		if refusal != nil {
			refuseUnread(w, r, refusal)
			return
		}
		defer body.Close()
		r = r.WithContext(r.Context()) // a copy, since net/http goes on using the body that it made
		r.Body = body
		next(w, r, params)
	}
}

func (l limits) handleError(ctx context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, r *http.Request, err error) {
	if errors.Is(err, errAnswered) {
		return
	}
	refusal := withReason(err)
	l.NoteRefusal(r, refusal)
	copyWarnings(ctx, w)
	writeError(w, refusal)
}

// refuseUnread answers at once, and then drops the body as it comes.
func refuseUnread(w http.ResponseWriter, r *http.Request, refusal *api.Error) {
	// Each step can fail only if the caller has gone.
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	writeError(w, refusal)
	_ = control.Flush()
	if r.Header.Get("Expect") == "" { // otherwise no body is coming
		_, _ = io.CopyN(io.Discard, r.Body, discardBytes)
	}
}

// decodeSlots bounds how many large bodies are decoded at once, so that they cannot crowd out a heartbeat.
type decodeSlots chan struct{}

func (t decodeSlots) bind(ctx context.Context, request any) error {
	in, _ := ctx.Value(inputKey{}).(input)
	if len(in.body) > limit.SmallBodyBytes && !in.exempt {
		select {
		case t <- struct{}{}:
			defer func() { <-t }()
		case <-ctx.Done():
			return api.Errorf(api.ReasonStoreUnavailable, "the call ended while it waited for its turn (%v); try again", ctx.Err())
		}
	}
	return bind(ctx, request)
}
