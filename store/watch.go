package store

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/metadata"
)

// watch is an etcd watch on the whole store.
type watch struct {
	responses clientv3.WatchChan
	close     func()
}

// watch starts a watch at revision. Each signal on progress asks etcd to say which
// revision the watch has reached.
func (k keyspace) watch(ctx context.Context, revision int64, progress <-chan struct{}, opts ...clientv3.OpOption) watch {
	// Without RequireLeader a watch hangs silently on a partitioned member. Distinct
	// metadata gives it a stream of its own, so that no other can hold up its progress.
	ctx = metadata.NewOutgoingContext(ctx, metadata.Pairs("tenure-watch", rand.Text()))
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	responses := make(chan clientv3.WatchResponse)
	var wg sync.WaitGroup
	wg.Go(func() {
		defer close(responses)
		// This blocks until etcd answers, which the reader must be free to give up on.
		from := k.Watch(ctx, k.prefix, append(opts, clientv3.WithPrefix(), clientv3.WithRev(revision), clientv3.WithCreatedNotify())...)
		wg.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case <-progress:
					_ = k.RequestProgress(ctx) // Whoever waits asks again.
				}
			}
		})
		for resp := range from {
			select {
			case responses <- resp:
			case <-ctx.Done():
			}
		}
	})
	return watch{responses: responses, close: func() { cancel(); wg.Wait() }}
}

func watchError(resp clientv3.WatchResponse, open bool) error {
	if !open {
		return fmt.Errorf("%w: the watch has ended", ErrUnavailable)
	}
	return classify(resp.Err())
}
