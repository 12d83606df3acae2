package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure-cp/tenure/store/internal/backend"
)

const (
	// stallTimeout is how long a watch that has caught up may be silent about a revision that etcd has reached.
	stallTimeout = 750 * time.Millisecond
	// transferAllowance multiplies the time for a watch that etcd has confirmed, and that is catching up.
	transferAllowance = 8
)

// feed delivers the store's changes in order, and replaces a watch that has died. The
// watch may be on a frozen etcd member, and a new one goes to another.
//
// Silence does not prove that a watch is dead. etcd sends up to 1,000 revisions in one message, and
// nothing of it shows until all has arrived. So no fixed time is enough on every link. A watch that has
// caught up is replaced soon, which costs little. One that is catching up gets longer, and each that
// replaces it twice as long again. Asking etcd for fragments would show progress, but etcd measures a
// fragment again after each event that it adds, which takes seconds for many small events.
type feed struct {
	revision int64 // every change up to here has been delivered

	etcd     keyspace
	previous bool // each event comes with the value that it replaced
	progress chan struct{}

	watch     <-chan clientv3.WatchResponse
	stopWatch context.CancelFunc
	confirmed bool // etcd has said that the watch exists
	caughtUp  bool // the watch has reached a revision that was expected of it
	patience  time.Duration
	heard     time.Time
}

// feed starts to deliver the changes after a revision. Each signal on progress asks etcd how far it has come.
func (k keyspace) feed(ctx context.Context, after int64, progress chan struct{}, previous bool) *feed {
	f := &feed{revision: after, etcd: k, previous: previous, progress: progress, patience: stallTimeout}
	f.startWatch(ctx)
	return f
}

func (f *feed) startWatch(ctx context.Context) {
	all := backend.Under(f.etcd.prefix)
	request := &etcdserverpb.WatchCreateRequest{Key: []byte(all.Key), RangeEnd: []byte(all.End), StartRevision: f.revision + 1, PrevKv: f.previous}
	ctx, f.stopWatch = context.WithCancel(ctx)
	f.watch = f.etcd.Watch(ctx, request, f.progress)
	f.confirmed, f.caughtUp, f.heard = false, false, time.Now()
}

// close returns once the present watch has ended.
func (f *feed) close() {
	f.stopWatch()
	for range f.watch { //nolint:revive // The backend closes the channel.
	}
}

// responses returns the present watch's channel. What comes from it goes to accept.
func (f *feed) responses() clientv3.WatchChan { return f.watch }

// accept returns the events of a response that are new.
func (f *feed) accept(resp clientv3.WatchResponse, open bool) ([]*clientv3.Event, error) {
	if !open {
		return nil, fmt.Errorf("%w: the watch has ended", ErrUnavailable)
	}
	if err := resp.Err(); err != nil {
		return nil, classify(err)
	}
	// Before etcd 3.6.2, a member that lags can send events from before the start of a watch.
	events := slices.DeleteFunc(resp.Events, func(event *clientv3.Event) bool { return event.Kv.ModRevision <= f.revision })
	if len(events) > 0 {
		// The header can be ahead of the events.
		f.revision = events[len(events)-1].Kv.ModRevision
	} else if resp.IsProgressNotify() {
		f.revision = max(f.revision, resp.Header.Revision)
	}
	f.confirmed, f.heard = true, time.Now()
	return events, nil
}

// expect is called every so often with a revision that etcd has reached. It replaces a watch that stays short of it.
func (f *feed) expect(ctx context.Context, revision int64) {
	if f.revision >= revision {
		f.caughtUp, f.patience, f.heard = true, stallTimeout, time.Now()
		return
	}
	signal(f.progress)
	limit := f.patience
	if f.confirmed && !f.caughtUp {
		limit *= transferAllowance
	}
	if time.Since(f.heard) <= limit {
		return
	}
	if !f.caughtUp {
		f.patience *= 2
	}
	f.close()
	f.startWatch(ctx)
}
