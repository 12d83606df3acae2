package mirror

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure-cp/tenure/store/internal/backend"
	"github.com/tenure-cp/tenure/store/internal/etcd"
	"github.com/tenure-cp/tenure/store/internal/wait"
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

	keyspace     etcd.Keyspace
	withPrevious bool
	askProgress  chan struct{}

	watch      <-chan clientv3.WatchResponse
	stopWatch  context.CancelFunc
	confirmed  bool          // etcd has said that the watch exists
	caughtUp   bool          // the watch has reached a revision that was expected of it
	maxSilence time.Duration // before the watch is replaced, not counting transferAllowance
	lastHeard  time.Time
}

type feedOptions struct {
	after        int64         // the revision that the changes follow
	withPrevious bool          // each event comes with the value that it replaced
	askProgress  chan struct{} // lets others, too, ask etcd how far the watch has come; it may be nil
}

func startFeed(ctx context.Context, keyspace etcd.Keyspace, opts feedOptions) *feed {
	if opts.askProgress == nil {
		opts.askProgress = make(chan struct{}, 1)
	}
	f := &feed{revision: opts.after, keyspace: keyspace, withPrevious: opts.withPrevious, askProgress: opts.askProgress, maxSilence: stallTimeout}
	f.startWatch(ctx)
	return f
}

func (f *feed) startWatch(ctx context.Context) {
	all := backend.Under(f.keyspace.Prefix)
	request := &etcdserverpb.WatchCreateRequest{Key: []byte(all.Key), RangeEnd: []byte(all.End), StartRevision: f.revision + 1, PrevKv: f.withPrevious}
	ctx, f.stopWatch = context.WithCancel(ctx)
	f.watch = f.keyspace.Watch(ctx, request, f.askProgress)
	f.confirmed = false
	f.caughtUp = false
	f.lastHeard = time.Now()
}

// close returns once the present watch has ended.
func (f *feed) close() {
	f.stopWatch()
	for range f.watch { // The backend closes the channel.
	}
}

// responses returns the present watch's channel. What comes from it goes to accept.
func (f *feed) responses() clientv3.WatchChan { return f.watch }

// accept returns the events of a response that are new.
func (f *feed) accept(resp clientv3.WatchResponse, open bool) ([]*clientv3.Event, error) {
	if !open {
		return nil, fmt.Errorf("%w: the watch has ended", etcd.ErrUnavailable)
	}
	if err := resp.Err(); err != nil {
		return nil, etcd.Classify(err)
	}
	// Before etcd 3.6.2, a member that lags can send events from before the start of a watch.
	events := slices.DeleteFunc(resp.Events, func(event *clientv3.Event) bool { return event.Kv.ModRevision <= f.revision })
	if len(events) > 0 {
		// The header can be ahead of the events.
		f.revision = events[len(events)-1].Kv.ModRevision
	} else if resp.IsProgressNotify() {
		f.revision = max(f.revision, resp.Header.Revision)
	}
	f.confirmed = true
	f.lastHeard = time.Now()
	return events, nil
}

// replaceIfStalled is called every so often with a revision that etcd has reached. It replaces a watch that stays short of it.
func (f *feed) replaceIfStalled(ctx context.Context, revision int64) {
	if f.revision >= revision {
		f.caughtUp = true
		f.maxSilence = stallTimeout
		f.lastHeard = time.Now()
		return
	}
	wait.Wake(f.askProgress)
	limit := f.maxSilence
	if f.confirmed && !f.caughtUp {
		limit *= transferAllowance
	}
	if time.Since(f.lastHeard) <= limit {
		return
	}
	if !f.caughtUp {
		f.maxSilence *= 2
	}
	f.close()
	f.startWatch(ctx)
}
