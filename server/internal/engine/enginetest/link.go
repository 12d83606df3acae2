package enginetest

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/test/memetcd"
)

// Link is one replica's way to etcd, on which a test can cause faults.
type Link struct {
	*memetcd.Etcd

	beforeWrite      atomic.Pointer[func() error]
	lastWrite        atomic.Pointer[etcdserverpb.TxnRequest]
	watchDelay       atomic.Int64
	cut, readOnly    atomic.Bool
	reads, readDelay atomic.Int64
}

var errNoAnswer = errors.New("etcd gave no answer")

// Cut makes every read and write fail, until it is called with false.
func (l *Link) Cut(cut bool) { l.cut.Store(cut) }

// LoseWrites makes every write fail, until it is called with false.
func (l *Link) LoseWrites(lose bool) { l.readOnly.Store(lose) }

// LoseWritesFromNext keeps the next write back and fails it, and loses all that follow. The
// function that it returns lets that one reach etcd, however late, and reports whether it committed.
func (l *Link) LoseWritesFromNext() (deliver func() bool) {
	var kept atomic.Pointer[etcdserverpb.TxnRequest]
	l.BeforeNextWrite(func() error {
		kept.Store(l.lastWrite.Load())
		l.LoseWrites(true)
		return errNoAnswer
	})
	return func() bool {
		if kept.Load() == nil {
			panic("there was no write to keep back")
		}
		reply, err := l.Etcd.Txn(context.Background(), kept.Load())
		return err == nil && reply.Succeeded
	}
}

// DelayReads makes each read take this long.
func (l *Link) DelayReads(d time.Duration) { l.readDelay.Store(int64(d)) }

// Reads returns how many reads have been sent.
func (l *Link) Reads() int64 { return l.reads.Load() }

// Range passes a read on to etcd.
func (l *Link) Range(ctx context.Context, request *etcdserverpb.RangeRequest) (*etcdserverpb.RangeResponse, error) {
	l.reads.Add(1)
	time.Sleep(time.Duration(l.readDelay.Load()))
	if l.cut.Load() {
		return nil, errNoAnswer
	}
	return l.Etcd.Range(ctx, request)
}

// BeforeNextWrite has f called once, just before the next transaction reaches etcd. If it returns an error, that never does.
func (l *Link) BeforeNextWrite(f func() error) { l.beforeWrite.Store(&f) }

// LastWrite returns the keys that the latest transaction put, without the store's prefix.
func (l *Link) LastWrite() (keys []string) {
	for _, op := range l.lastWrite.Load().GetSuccess() {
		if put := op.GetRequestPut(); put != nil {
			keys = append(keys, strings.TrimPrefix(string(put.GetKey()), store.DefaultPrefix+"/"))
		}
	}
	return keys
}

// DelayWatch makes each message to the mirror take this long, so that the mirror lags behind etcd.
func (l *Link) DelayWatch(d time.Duration) { l.watchDelay.Store(int64(d)) }

// Txn passes a transaction on to etcd.
func (l *Link) Txn(ctx context.Context, request *etcdserverpb.TxnRequest) (*etcdserverpb.TxnResponse, error) {
	if l.cut.Load() || l.readOnly.Load() {
		return nil, errNoAnswer
	}
	l.lastWrite.Store(proto.CloneOf(request))
	if before := l.beforeWrite.Swap(nil); before != nil {
		if err := (*before)(); err != nil {
			return nil, err
		}
	}
	return l.Etcd.Txn(ctx, request)
}

// Watch passes etcd's changes on to the mirror.
func (l *Link) Watch(ctx context.Context, request *etcdserverpb.WatchCreateRequest, progress <-chan struct{}) <-chan clientv3.WatchResponse {
	prompt, delayed := l.Etcd.Watch(ctx, request, progress), make(chan clientv3.WatchResponse)
	go func() {
		defer close(delayed)
		for response := range prompt {
			select {
			case <-time.After(time.Duration(l.watchDelay.Load())):
			case <-ctx.Done():
			}
			select {
			case delayed <- response:
			case <-ctx.Done():
			}
		}
	}()
	return delayed
}
