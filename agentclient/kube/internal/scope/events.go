package scope

import (
	"context"
	"net/http"
)

type eventsKey struct{}

// PassEvents wraps a fenced transport, so that Events go through it unfenced. A recorder sends them later, with no claim.
func PassEvents(fenced http.RoundTripper) http.RoundTripper { return eventsPass{fenced} }

// EventsPass reports whether a request has come through [PassEvents].
func EventsPass(ctx context.Context) bool { return ctx.Value(eventsKey{}) != nil }

type eventsPass struct{ next http.RoundTripper }

func (t eventsPass) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.next.RoundTrip(req.WithContext(context.WithValue(req.Context(), eventsKey{}, true)))
}

// WrappedRoundTripper lets client-go reach the connections beneath.
func (t eventsPass) WrappedRoundTripper() http.RoundTripper { return t.next }
