package mirror

import (
	"context"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/tenure-cp/tenure/store/internal/backend"
	"github.com/tenure-cp/tenure/store/internal/etcd"
	"github.com/tenure-cp/tenure/store/internal/format"
	"github.com/tenure-cp/tenure/store/internal/keys"
)

// etcd counts the whole rest of a range for each page, so pages should be large.
// They grow from a size that is safe for the largest records, towards pageBytes.
const (
	minPageKeys = 256
	maxPageKeys = 100_000
	pageBytes   = 32 << 20
)

// Load returns one snapshot of the store, for a caller that has no mirror running.
func Load[S, C any](ctx context.Context, keyspace etcd.Keyspace, model Model[S, C]) (*S, error) {
	working, err := load(ctx, keyspace, model, 0)
	if err != nil {
		return nil, err
	}
	return working.Freeze(working.revision), nil
}

// load reads the whole store as of one recent revision. It refuses a store that is in rewoundEpoch.
//
// etcd may keep less history than a load takes, so no page asks for an old revision. Each is
// read as it stands, while a watch collects what changes. Those changes are then applied in
// order, which leaves every key as it was at the last of them, whenever its page was read.
func load[S, C any](ctx context.Context, keyspace etcd.Keyspace, model Model[S, C], rewoundEpoch uint64) (*workingCopy[S, C], error) {
	var meta *etcdserverpb.RangeResponse
	if err := etcd.Retry(ctx, func(ctx context.Context) (err error) {
		meta, err = keyspace.Range(ctx, keyspace.Only(keys.Meta).Read())
		return err
	}); err != nil {
		return nil, err
	}
	if meta.Count == 0 {
		return nil, format.ErrMetaGone
	}
	working := &workingCopy[S, C]{Draft: model.NewDraft(), revision: meta.Header.Revision}
	take := func(kv *mvccpb.KeyValue) error {
		_, err := working.Apply(keyspace.KeyOf(kv), kv)
		return err
	}
	if err := take(meta.Kvs[0]); err != nil {
		return nil, err
	}
	if rewoundEpoch != 0 && working.Epoch() == rewoundEpoch {
		return nil, ErrRewound
	}
	changes := startFeed(ctx, keyspace, feedOptions{after: working.revision})
	defer changes.close()
	if err := readAll(ctx, keyspace, take); err != nil {
		return nil, fmt.Errorf("load the store: %w", err)
	}
	// The first round makes the draft consistent. The second takes in what happened
	// during the first, so that the watch that follows does not start far back.
	for range 2 {
		if err := changes.catchUp(ctx, take); err != nil {
			return nil, fmt.Errorf("load the store's latest changes: %w", err)
		}
	}
	working.revision = changes.revision
	working.Loaded(working.revision)
	return working, nil
}

// catchUp passes the feed's changes to take, until it has reached the revision that etcd is at.
func (f *feed) catchUp(ctx context.Context, take func(*mvccpb.KeyValue) error) error {
	target, err := f.keyspace.Position(ctx)
	if err != nil {
		return err
	}
	stallCheck := time.NewTicker(etcd.RetryPause)
	defer stallCheck.Stop()
	for f.revision < target.Revision {
		select {
		case <-stallCheck.C:
			f.replaceIfStalled(ctx, target.Revision)
		case resp, open := <-f.responses():
			events, err := f.accept(resp, open)
			if err != nil {
				return err
			}
			for _, event := range events {
				if err := take(event.Kv); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// readAll passes every key of the store to take, in order. Its pages may be of different revisions.
func readAll(ctx context.Context, keyspace etcd.Keyspace, take func(*mvccpb.KeyValue) error) error {
	rest := backend.Under(keyspace.Prefix)
	limit := minPageKeys
	for {
		began := time.Now()
		try, cancel := context.WithTimeout(ctx, etcd.LargeCallTimeout)
		request := rest.Read()
		request.Limit = int64(limit)
		page, err := keyspace.Range(try, request)
		cancel()
		if err != nil {
			return etcd.Classify(err)
		}
		took := time.Since(began)
		size := 1 // nextPageKeys divides by it
		for _, kv := range page.Kvs {
			size += len(kv.Key) + len(kv.Value)
			if err := take(kv); err != nil {
				return err
			}
		}
		if !page.More {
			return nil
		}
		rest.Key = string(page.Kvs[len(page.Kvs)-1].Key) + "\x00"
		limit = nextPageKeys(limit, size, took)
	}
}

// nextPageKeys sizes a page by the one before. On a slow link it must arrive well within its timeout.
func nextPageKeys(count, bytes int, took time.Duration) int {
	inTime := int(time.Duration(count) * (etcd.LargeCallTimeout / 4) / max(took, time.Millisecond))
	return max(minPageKeys, min(count*pageBytes/bytes, inTime, count*16, maxPageKeys))
}
