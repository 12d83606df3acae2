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

// replyCopies is how many times its JSON a reply holds while it is written.
const replyCopies = 3

// followedWriter tells the limiter for how long a reader keeps each reply, or each message of a stream, waiting.
type followedWriter struct {
	http.ResponseWriter
	delivery *limit.RESTDelivery
	stream   bool
	// large is the encoded reply, if it was too large to decode at once.
	large mem.BufferSlice
	isCut atomic.Bool
}

type writerKey struct{}

func writerFrom(ctx context.Context) (*followedWriter, bool) {
	w, followed := ctx.Value(writerKey{}).(*followedWriter)
	return w, followed
}

// followReader puts a request under the limiter's budget for readers that are late.
func followReader(limiter *limit.Limiter) runtime.Middleware {
	return func(next runtime.HandlerFunc) runtime.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request, params map[string]string) {
			if limit.Exempt(r) {
				next(w, r, params)
				return
			}
			followed := &followedWriter{ResponseWriter: w}
			followed.delivery = limiter.FollowREST(followed.cut)
			defer followed.delivery.Close()
			defer func() { followed.large.Free() }()
			next(followed, r.WithContext(context.WithValue(r.Context(), writerKey{}, followed)), params)
		}
	}
}

// cut fails the write that is under way, and all that follow.
func (w *followedWriter) cut() {
	w.isCut.Store(true)
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Unix(1, 0)) // fails only if the caller has gone
}

func (w *followedWriter) Write(text []byte) (int, error) {
	if w.isCut.Load() {
		return 0, os.ErrDeadlineExceeded
	}
	switch size := int64(len(text)); {
	case w.stream:
		w.delivery.Wait(size, limit.WatchHolds(size))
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
func (w *followedWriter) FlushError() error {
	w.delivery.Wait(0, 0)
	defer w.delivery.End()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Unwrap is for [http.ResponseController].
func (w *followedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
