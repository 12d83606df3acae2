package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/proto"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/internal/backend"
	"github.com/tenure-cp/tenure/store/internal/etcd"
	"github.com/tenure-cp/tenure/store/internal/format"
	"github.com/tenure-cp/tenure/store/internal/keys"
	"github.com/tenure-cp/tenure/store/internal/tables"
)

// minDefaultGrantDelay allows for members that registered after the backup was made.
const minDefaultGrantDelay = time.Minute

var (
	errNotEmpty  = errors.New("the store is not empty; restore into a new data directory, or under an unused etcd prefix")
	errOvertaken = errors.New("something else changed the store meanwhile; check that only one restore runs, and try again")
)

// Options say how a new epoch begins.
type Options struct {
	// GrantDelay is the length of the restore hold. Nil means the old members' longest TTL, and at least a minute.
	GrantDelay *time.Duration
	// Progress may be nil.
	Progress func(done, total int64)
}

func (o Options) grantDelay(longestTTL time.Duration) time.Duration {
	if o.GrantDelay != nil {
		return *o.GrantDelay
	}
	return max(longestTTL, minDefaultGrantDelay)
}

// Restore fills an empty store from a backup, and begins a new epoch.
//
// A backup takes many transactions, so Restore first marks the store's Meta as being restored. No server
// opens such a store. Every later write is guarded on that Meta, so of two restores at once only the
// later can finish. The last write replaces the mark with the new epoch.
func Restore(ctx context.Context, keyspace etcd.Keyspace, file io.ReadSeeker, opts Options) (grantDelay time.Duration, err error) {
	info, err := Verify(file)
	if err != nil {
		return 0, err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return 0, fmt.Errorf("read the backup a second time: %w", err)
	}
	r := &restorer{keyspace: keyspace}
	if err := r.begin(ctx); err != nil {
		return 0, err
	}

	begun := r.metaRevision
	var ops []*etcdserverpb.RequestOp
	var done int64
	var bytes int
	flush := func() error {
		_, err := r.commit(ctx, nil, ops)
		done += int64(len(ops))
		if opts.Progress != nil {
			opts.Progress(done, info.Keys)
		}
		ops = nil
		bytes = 0
		return err
	}
	if _, err := Read(file, func(item *storev1.BackupItem) error {
		size := len(item.Key) + len(item.Value)
		if len(ops) == etcd.MaxTxnOps || bytes+size > etcd.MaxTxnBytes {
			if err := flush(); err != nil {
				return err
			}
		}
		ops = append(ops, backend.Put(keyspace.Path(item.Key), item.Value, 0))
		bytes += size
		return nil
	}); err != nil {
		return 0, err
	}
	if err := flush(); err != nil {
		return 0, err
	}
	grantDelay = opts.grantDelay(info.longestTTL)
	return grantDelay, r.beginEpoch(ctx, tokenBase(info.lastToken, begun), grantDelay)
}

// NewEpoch begins a new epoch in a store that has its data already, given its tables at a revision.
func NewEpoch(ctx context.Context, keyspace etcd.Keyspace, stored *tables.Tables, revision int64, opts Options) (grantDelay time.Duration, err error) {
	r := &restorer{keyspace: keyspace, metaRevision: stored.MetaRevision}
	grantDelay = opts.grantDelay(stored.LongestTTL())
	return grantDelay, r.beginEpoch(ctx, tokenBase(stored.Token(revision), revision), grantDelay)
}

// restorer writes to a store for as long as nobody else replaces its Meta.
type restorer struct {
	keyspace     etcd.Keyspace
	metaRevision int64
}

// begin marks the store as being restored. It must have no data, or only that of a restore that was interrupted.
func (r *restorer) begin(ctx context.Context) error {
	reading, cancel := context.WithTimeout(ctx, etcd.LargeCallTimeout)
	defer cancel()
	stored, err := r.keyspace.Range(reading, r.keyspace.Only(keys.Meta).Read())
	if err != nil {
		return etcd.Classify(err)
	}
	var interrupted bool
	for _, kv := range stored.Kvs {
		_, err := format.DecodeMeta(kv.Value)
		interrupted = errors.Is(err, format.ErrRestoring)
		if err != nil && !interrupted {
			return err
		}
		r.metaRevision = kv.ModRevision
	}
	// A server that was started on an empty store has left its Meta, its candidacy and its record as a replica, and nothing else.
	var empty []*etcdserverpb.Compare
	var ops []*etcdserverpb.RequestOp
	all := backend.Under(r.keyspace.Prefix)
	election := backend.Under(r.keyspace.Path(keys.ElectionDir))
	replicas := backend.Under(r.keyspace.Path(keys.ReplicaDir))
	meta := r.keyspace.Path(keys.Meta)
	for _, span := range []backend.Span{
		{Key: all.Key, End: election.Key}, {Key: election.End, End: replicas.Key}, {Key: replicas.End, End: meta}, {Key: meta + "\x00", End: all.End},
	} {
		if interrupted {
			ops = append(ops, span.Delete())
		} else {
			empty = append(empty, span.WrittenAt(0))
		}
	}
	err = r.writeMeta(ctx, &storev1.Meta{Format: format.Version, Restoring: true}, empty, ops...)
	if errors.Is(err, errOvertaken) && !interrupted {
		return errNotEmpty
	}
	return err
}

// tokenBase puts the tokens that follow a revision above lastToken, and above any that the
// old store issued later: the clock in microseconds rises faster than revisions can.
// The revision is taken off because an etcd that is old, shared or bumped would
// otherwise carry tokens ahead of the clock, and so past those of the next restore.
func tokenBase(lastToken, revision int64) int64 {
	return max(lastToken, time.Now().UnixMicro()) - revision
}

// beginEpoch ends every member, starts the restore hold, and lets the store be served.
func (r *restorer) beginEpoch(ctx context.Context, base int64, grantDelay time.Duration) error {
	ops := []*etcdserverpb.RequestOp{
		backend.Under(r.keyspace.Path(keys.LeaseDir)).Delete(),
		backend.Under(r.keyspace.Path(keys.ReplicaDir)).Delete(),
	}
	if grantDelay > 0 {
		granting, cancel := context.WithTimeout(ctx, etcd.LargeCallTimeout)
		defer cancel()
		lease, err := r.keyspace.Grant(granting, 0, time.Duration(math.Ceil(grantDelay.Seconds()))*time.Second)
		if err != nil {
			return etcd.Classify(err)
		}
		ops = append(ops, backend.Put(r.keyspace.Path(keys.RestoreHold), nil, lease))
	}
	return r.writeMeta(ctx, &storev1.Meta{Format: format.Version, Epoch: rand.Uint64(), TokenBase: base}, nil, ops...)
}

func (r *restorer) writeMeta(ctx context.Context, meta *storev1.Meta, guards []*etcdserverpb.Compare, ops ...*etcdserverpb.RequestOp) error {
	value, err := proto.Marshal(meta)
	if err != nil {
		return err
	}
	resp, err := r.commit(ctx, guards, append(ops, backend.Put(r.keyspace.Path(keys.Meta), value, 0)))
	if err == nil {
		r.metaRevision = resp.Header.Revision
	}
	return err
}

func (r *restorer) commit(ctx context.Context, guards []*etcdserverpb.Compare, ops []*etcdserverpb.RequestOp) (*etcdserverpb.TxnResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, etcd.LargeCallTimeout)
	defer cancel()
	own := r.keyspace.Only(keys.Meta).WrittenAt(r.metaRevision)
	resp, err := r.keyspace.Txn(ctx, &etcdserverpb.TxnRequest{Compare: append(guards, own), Success: ops})
	if err == nil && !resp.Succeeded {
		return nil, errOvertaken
	}
	return resp, etcd.Classify(err)
}
