package gateway

import (
	"context"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/mem"

	"github.com/tenure-cp/tenure/server/internal/limit"
)

// replyCopies is the memory that a reply takes while it is written, as a multiple of its JSON.
const replyCopies = 3

// trackedWriter tells the limiter for how long a reader keeps each reply, or each message of a stream, waiting.
type trackedWriter struct {
	http.ResponseWriter
	delivery *limit.RESTDelivery
	stream   bool
	// large is the encoded reply, if it was too large to decode at once.
	large    mem.BufferSlice
	isCutOff atomic.Bool
}

type writerKey struct{}

func writerFrom(ctx context.Context) (*trackedWriter, bool) {
	w, tracked := ctx.Value(writerKey{}).(*trackedWriter)
	return w, tracked
}

// trackReader puts a request under the limiter's budget for readers that are late.
func trackReader(limiter *limit.Limiter) runtime.Middleware {
	return func(next runtime.HandlerFunc) runtime.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request, params map[string]string) {
			if limit.Exempt(r) {
				next(w, r, params)
				return
			}
			tracked := &trackedWriter{ResponseWriter: w}
			tracked.delivery = limiter.TrackREST(tracked.cutOff)
			defer tracked.delivery.Close()
			defer func() { tracked.large.Free() }()
			next(tracked, r.WithContext(context.WithValue(r.Context(), writerKey{}, tracked)), params)
		}
	}
}

// cutOff fails the write that is under way, and all that follow.
func (w *trackedWriter) cutOff() {
	w.isCutOff.Store(true)
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Unix(1, 0)) // fails only if the caller has gone
}

func (w *trackedWriter) Write(text []byte) (int, error) {
	if w.isCutOff.Load() {
		return 0, os.ErrDeadlineExceeded
	}
	size := int64(len(text))
	switch {
	case w.stream:
		w.delivery.Wait(size, limit.WatchMemory(size))
	case w.large != nil:
		size = int64(w.large.Len())
		w.delivery.Wait(size, size)
	default:
		w.delivery.Wait(size, replyCopies*size)
	}
	defer w.delivery.Resume()
	return w.ResponseWriter.Write(text)
}

// FlushError ends a message of a stream.
func (w *trackedWriter) FlushError() error {
	w.delivery.Wait(0, 0)
	defer w.delivery.End()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Unwrap is for [http.ResponseController].
func (w *trackedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
