package mirror

import (
	"slices"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure-cp/tenure/store/embedded"
	"github.com/tenure-cp/tenure/store/internal/backend"
	"github.com/tenure-cp/tenure/store/internal/etcd"
)

// must takes a call's results, and stops the test run on its error.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startEtcd(t *testing.T) (*clientv3.Client, etcd.Keyspace) {
	t.Helper()
	t.Parallel()
	server := must(embedded.Start(t.Context(), embedded.Config{Dir: t.TempDir(), UnsafeNoSync: true}))
	t.Cleanup(server.Close)
	return server.Client(), etcd.Keyspace{Etcd: must(backend.New(server.Client())), Prefix: "/tenure/"}
}

func TestFeedWaitsLongerOnlyForAWatchThatIsCatchingUp(t *testing.T) {
	_, keyspace := startEtcd(t)
	ctx := t.Context()
	f := startFeed(ctx, keyspace, feedOptions{after: 1})
	defer f.close()
	confirm := func() { must(f.accept(<-f.responses(), true)) }
	replacedAfter := func(silence time.Duration) bool {
		before := f.responses()
		f.lastHeard = time.Now().Add(-silence)
		f.replaceIfStalled(ctx, f.revision+1)
		return f.responses() != before
	}

	confirm()
	if replacedAfter(2*time.Second) || !replacedAfter(7*time.Second) {
		t.Error("a watch that is catching up must get 6 s")
	}
	confirm()
	if replacedAfter(7*time.Second) || !replacedAfter(13*time.Second) {
		t.Error("the next must get 12 s")
	}
	confirm()
	f.replaceIfStalled(ctx, f.revision)
	if !replacedAfter(time.Second) {
		t.Error("a watch that has caught up must be replaced within a second")
	}
	if !replacedAfter(time.Second) {
		t.Error("so must the next, if etcd does not confirm it")
	}
}

func TestFeedDropsEventsFromBeforeItsStart(t *testing.T) {
	client, keyspace := startEtcd(t)
	ctx := t.Context()
	first := must(client.Put(ctx, "/tenure/old", "")).Header.Revision
	must(client.Put(ctx, "/tenure/new", ""))
	f := startFeed(ctx, keyspace, feedOptions{after: first - 1})
	defer f.close()
	f.revision = first // as if etcd had begun too early

	var keys []string
	for f.revision == first {
		for _, event := range must(f.accept(<-f.responses(), true)) {
			keys = append(keys, string(event.Kv.Key))
		}
	}
	if !slices.Equal(keys, []string{"/tenure/new"}) {
		t.Errorf("got %q, want only the new key", keys)
	}
}
