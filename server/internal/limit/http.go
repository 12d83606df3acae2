package limit

import (
	"io"
	"net/http"
	"strings"

	"github.com/tenure-cp/tenure/api"
)

const (
	// maxBodiesBytes bounds all REST bodies together. The gate cannot: the gateway decodes a
	// body before the gate can weigh it, and keeps it in memory until its call ends.
	maxBodiesBytes = 64 << 20
	// SmallBodyBytes is the size of body that costs less than the connection that it came on.
	SmallBodyBytes = 4 << 10
)

func laneOfRequest(r *http.Request) lane {
	switch path := r.URL.Path; {
	case !strings.HasPrefix(path, "/v1/"):
		return exempt
	case strings.HasPrefix(path, "/v1/members") && (strings.HasSuffix(path, ":heartbeat") || strings.HasSuffix(path, ":deregister")):
		return exempt
	case strings.HasSuffix(path, ":watch") || strings.HasSuffix(path, ":backup"):
		return streams
	default:
		return calls
	}
}

// Exempt reports whether a request is one of those that no limit may delay.
func Exempt(r *http.Request) bool { return laneOfRequest(r) == exempt }

func sourceOfRequest(r *http.Request) source {
	return newSource(r.RemoteAddr, r.Header.Values("Authorization"), r.TLS)
}

// Admit does for a REST request what [Limiter.Tap] does for a call. Unless it refuses, it returns the
// body to read, which fails with an [*api.Error] once too many are in memory, and counts until it is closed.
func (l *Limiter) Admit(r *http.Request) (io.ReadCloser, *api.Error) {
	if refusal := l.refuseOnHeaders(laneOfRequest(r), func() source { return sourceOfRequest(r) }); refusal != nil {
		return nil, refusal
	}
	if r.ContentLength > SmallBodyBytes && l.bodies.Load()+min(r.ContentLength, api.MaxRequestBytes) > maxBodiesBytes {
		l.countUnread(errBusy)
		return nil, errBusy
	}
	return &body{Reader: r.Body, limiter: l}, nil
}

// NoteRefusal takes the error that a REST request got, so that the next ones from its caller can be refused unread.
func (l *Limiter) NoteRefusal(r *http.Request, refusal *api.Error) {
	if l.rates != nil && refusal.Reason == api.ReasonRateLimited && refusal.Message != errBusy.Message && refusal.Message != errNoRoom.Message {
		l.rates.block(laneOfRequest(r), sourceOfRequest(r), refusal.RetryAfter)
	}
}

// body counts bytes as they come. A length that is only announced takes nothing from other callers.
type body struct {
	io.Reader
	limiter       *Limiter
	read, counted int64
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	b.read += int64(n)
	// A small body is not counted. Nor is the rest of an oversized one, which is dropped as it is read.
	if b.read <= SmallBodyBytes || b.counted > api.MaxRequestBytes {
		return n, err
	}
	total := b.limiter.bodies.Add(b.read - b.counted)
	b.counted = b.read
	if total > maxBodiesBytes {
		b.limiter.countUnread(errBusy)
		return n, errBusy
	}
	return n, err
}

func (b *body) Close() error {
	b.limiter.bodies.Add(-b.counted)
	b.counted = 0
	return nil
}
