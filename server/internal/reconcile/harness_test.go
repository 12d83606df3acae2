package reconcile

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/test/memetcd"
)

// must takes a call's results, and stops the test run on its error.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// replica is a store and an engine on an etcd of their own. Its loops run once a test starts them.
type replica struct {
	Config
	t       *testing.T
	ctx     context.Context
	log     syncLog
	running sync.WaitGroup
	cancel  context.CancelFunc
}

// inVirtualTime calls test with a replica on an etcd in memory.
func inVirtualTime(t *testing.T, test func(t *testing.T, r *replica)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, startReplica(t, store.Config{Backend: cancellable{memetcd.New(memetcd.Config{})}}))
	})
}

// cancellable is an etcd in memory that refuses to compact once the context has ended, as etcd's client does.
type cancellable struct{ *memetcd.Etcd }

func (e cancellable) Compact(ctx context.Context, revision int64) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return e.Etcd.Compact(ctx, revision)
}

func startReplica(t *testing.T, etcd store.Config) *replica {
	ctx, cancel := context.WithCancel(t.Context())
	r := &replica{t: t, ctx: ctx, cancel: cancel}
	t.Cleanup(r.stop)
	st := must(store.Open(ctx, etcd))
	r.Config = Config{
		Store: st, Engine: engine.New(engine.Config{Store: st}), Logger: slog.New(slog.NewTextHandler(&r.log, nil)),
		Compaction: 5 * time.Minute, Sole: true,
	}
	r.run(st.Run)
	r.run(r.Engine.Run)
	r.await("etcd has said how full it is", func() bool { return st.Ready() && st.Space().Quota > 0 })
	return r
}

func (r *replica) stop() {
	r.cancel()
	r.running.Wait()
}

func (r *replica) run(part func(context.Context) error) {
	r.running.Go(func() {
		if err := part(r.ctx); err != nil {
			r.t.Error(err)
		}
	})
}

func (r *replica) startLoops() { r.run(New(r.Config).Run) }

func (r *replica) await(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting until %s, with %+v and the log:\n%s", what, r.Store.Space(), &r.log)
		}
	}
}

func (r *replica) snapshot() *store.Snapshot { return must(r.Store.Sync(r.ctx)) }

// write stores what no call could, such as a record from long ago.
func (r *replica) write(change func(*store.Tx)) {
	tx := r.snapshot().Begin()
	change(tx)
	must(0, r.Store.Commit(r.ctx, tx)[0].Err)
}

// stored returns an object's record as watchers know it, and not as a read would settle it.
func (r *replica) stored(i int) *storev1.Record {
	s := r.snapshot()
	return s.Decode(s.Entry(store.ObjectKey(object(i))))
}

func (r *replica) register(agent string, mode tenurev1.Agent_Mode) (uid string) {
	return must(r.Engine.Register(r.ctx, &storev1.Member{Agent: agent, TtlSeconds: 3600}, mode)).GetUid()
}

func (r *replica) acquire(uid string, i int, terms rules.Terms) (*tenurev1.Claim, error) {
	return r.Engine.Acquire(r.ctx, uid, engine.Want{Object: object(i), Terms: terms}, 0)
}

func object(i int) api.Object { return api.Object{Kind: "Job", Name: fmt.Sprint(i)} }

func configOf(bytes int) []byte { return fmt.Appendf(nil, `{"x":%q}`, strings.Repeat("x", bytes)) }

type syncLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *syncLog) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(data)
}

func (l *syncLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
