package store

import (
	"context"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/tenure-cp/tenure/store/internal/backend"
)

// etcd counts the whole rest of a range for each page, so pages should be large.
// They grow from a size that is safe for the largest records, towards pageBytes.
const (
	minPageKeys = 256
	maxPageKeys = 100_000
	pageBytes   = 32 << 20
	pageTimeout = 30 * time.Second
)

// load reads the whole store as of one recent revision. It refuses the poisoned epoch.
//
// etcd may keep less history than a load takes, so no page asks for an old revision. Each is
// read as it stands, while a watch collects what changes. Those changes are then applied in
// order, which leaves every key as it was at the last of them, whenever its page was read.
func (m *mirror) load(ctx context.Context, poisoned uint64) (*draft, error) {
	var head *etcdserverpb.RangeResponse
	if err := retry(ctx, func(ctx context.Context) (err error) {
		head, err = m.etcd.Range(ctx, m.etcd.only(metaKey).Read())
		return err
	}); err != nil {
		return nil, err
	}
	if head.Count == 0 {
		return nil, errMetaGone
	}
	d := newDraft()
	d.Revision = head.Header.Revision
	take := func(kv *mvccpb.KeyValue) error {
		_, err := d.apply(m.etcd.key(kv), kv)
		return err
	}
	if err := take(head.Kvs[0]); err != nil {
		return nil, err
	}
	if poisoned != 0 && d.Epoch() == poisoned {
		return nil, errRewound
	}
	changes := m.etcd.feed(ctx, d.Revision, make(chan struct{}, 1), false)
	defer changes.close()
	if err := m.etcd.readAll(ctx, take); err != nil {
		return nil, fmt.Errorf("load the store: %w", err)
	}
	// The first round makes the draft consistent. The second takes in what happened
	// during the first, so that the watch that follows does not start far back.
	for range 2 {
		if err := m.etcd.catchUp(ctx, d, changes); err != nil {
			return nil, fmt.Errorf("load the store's latest changes: %w", err)
		}
	}
	d.RosterRevision = d.Revision
	m.recent.reset(d.Revision)
	return d, nil
}

// catchUp applies a feed's changes to d, until d has reached the revision that etcd is at.
func (k keyspace) catchUp(ctx context.Context, d *draft, changes *feed) error {
	var target int64
	if err := retry(ctx, func(ctx context.Context) (err error) {
		target, _, err = k.position(ctx)
		return err
	}); err != nil {
		return err
	}
	nudge := time.NewTicker(retryPause)
	defer nudge.Stop()
	for d.Revision < target {
		select {
		case <-nudge.C:
			changes.expect(ctx, target)
		case resp, open := <-changes.responses():
			events, err := changes.accept(resp, open)
			if err != nil {
				return err
			}
			for _, event := range events {
				if _, err := d.apply(k.key(event.Kv), event.Kv); err != nil {
					return err
				}
			}
			d.Revision = changes.revision
		}
	}
	return nil
}

// readAll passes every key of the store to take, in order. Its pages may be of different revisions.
func (k keyspace) readAll(ctx context.Context, take func(*mvccpb.KeyValue) error) error {
	rest := backend.Under(k.prefix)
	for limit := minPageKeys; ; {
		began := time.Now()
		try, cancel := context.WithTimeout(ctx, pageTimeout)
		request := rest.Read()
		request.Limit = int64(limit)
		page, err := k.Range(try, request)
		cancel()
		if err != nil {
			return classify(err)
		}
		size, took := 1, time.Since(began)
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
func nextPageKeys(keys, bytes int, took time.Duration) int {
	inTime := int(time.Duration(keys) * (pageTimeout / 4) / max(took, time.Millisecond))
	return max(minPageKeys, min(keys*pageBytes/bytes, inTime, keys*16, maxPageKeys))
}

func (k keyspace) key(kv *mvccpb.KeyValue) Key { return Key(kv.Key[len(k.prefix):]) }

// position returns etcd's revision and Raft term, by a linearizable read.
func (k keyspace) position(ctx context.Context) (revision int64, term uint64, err error) {
	request := k.only(metaKey).Read()
	request.CountOnly = true
	resp, err := k.Range(ctx, request)
	if err != nil {
		return 0, 0, err
	}
	return resp.Header.Revision, resp.Header.RaftTerm, nil
}
