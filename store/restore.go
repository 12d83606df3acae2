package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/proto"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/store/internal/backend"
)

// minDefaultHold allows for members that registered after the backup was made.
const minDefaultHold = time.Minute

var (
	errNotEmpty  = errors.New("the store is not empty; restore into a new data directory, or under an unused etcd prefix")
	errOvertaken = errors.New("something else changed the store meanwhile; check that only one restore runs, and try again")
)

// RestoreOptions say how a new epoch begins.
type RestoreOptions struct {
	// Hold is how long nothing is granted, so that the old members have stopped by then.
	// Nil means their longest TTL, and at least a minute.
	Hold *time.Duration
	// Progress may be nil.
	Progress Progress
}

func (o RestoreOptions) hold(longestTTL time.Duration) time.Duration {
	if o.Hold != nil {
		return *o.Hold
	}
	return max(longestTTL, minDefaultHold)
}

// Restore fills an empty store from a backup and begins a new epoch, whose hold it returns.
// It changes nothing unless the backup is whole. If it is interrupted, the store
// refuses to open until a restore has been run again.
func Restore(ctx context.Context, cfg Config, backup io.ReadSeeker, opts RestoreOptions) (hold time.Duration, err error) {
	etcd, err := cfg.keyspace()
	if err != nil {
		return 0, err
	}
	info, err := VerifyBackup(backup)
	if err != nil {
		return 0, err
	}
	if _, err := backup.Seek(0, io.SeekStart); err != nil {
		return 0, fmt.Errorf("read the backup a second time: %w", err)
	}
	r := &restorer{etcd: etcd}
	if err := r.begin(ctx); err != nil {
		return 0, err
	}

	begun := r.metaRevision
	var ops []*etcdserverpb.RequestOp
	var done int64
	var bytes int
	flush := func() error {
		_, err := r.commit(ctx, nil, ops)
		if done += int64(len(ops)); opts.Progress != nil {
			opts.Progress(done, info.Keys)
		}
		ops, bytes = nil, 0
		return err
	}
	if _, err := readBackup(backup, func(item *storev1.BackupItem) (err error) {
		size := len(item.Key) + len(item.Value)
		if len(ops) == maxTxnOps || bytes+size > maxTxnBytes {
			err = flush()
		}
		ops, bytes = append(ops, backend.Put(etcd.path(Key(item.Key)), item.Value, 0)), bytes+size
		return err
	}); err != nil {
		return 0, err
	}
	if err := flush(); err != nil {
		return 0, err
	}
	hold = opts.hold(info.longestTTL)
	return hold, r.beginEpoch(ctx, tokenBase(info.lastToken, begun), hold)
}

// NewEpoch does for a store whose etcd was restored from a snapshot what [Restore]
// does last: it ends every member, and makes tokens rise above all earlier ones.
func NewEpoch(ctx context.Context, cfg Config, opts RestoreOptions) (hold time.Duration, err error) {
	etcd, err := cfg.keyspace()
	if err != nil {
		return 0, err
	}
	loading, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	d, err := newMirror(etcd, slog.New(slog.DiscardHandler)).load(loading, 0)
	if errors.Is(err, errMetaGone) {
		return 0, errors.New("there is no store here to begin a new epoch in; check the data directory or the etcd prefix")
	}
	if err != nil {
		return 0, err
	}
	r := &restorer{etcd: etcd, metaRevision: d.revisionOf(metaKey)}
	hold = opts.hold(time.Duration(d.longestTTL()) * time.Second)
	return hold, r.beginEpoch(ctx, tokenBase(d.token(d.Revision), d.Revision), hold)
}

// restorer writes to a store for as long as nobody else replaces its Meta.
type restorer struct {
	etcd         keyspace
	metaRevision int64
}

// begin marks the store as being restored. It must hold no data, or only that of a restore that was interrupted.
func (r *restorer) begin(ctx context.Context) error {
	reading, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	stored, err := r.etcd.Range(reading, r.etcd.only(metaKey).Read())
	if err != nil {
		return classify(err)
	}
	var interrupted bool
	for _, kv := range stored.Kvs {
		_, err := decodeMeta(kv.Value)
		if interrupted = errors.Is(err, errRestoring); err != nil && !interrupted {
			return err
		}
		r.metaRevision = kv.ModRevision
	}
	// A server that was started on an empty store has left its Meta and its candidacy, and nothing else.
	var empty []*etcdserverpb.Compare
	var ops []*etcdserverpb.RequestOp
	all, election, meta := backend.Under(r.etcd.prefix), backend.Under(r.etcd.path(electionDir)), r.etcd.path(metaKey)
	for _, span := range []backend.Span{{Key: all.Key, End: election.Key}, {Key: election.End, End: meta}, {Key: meta + "\x00", End: all.End}} {
		if interrupted {
			ops = append(ops, span.Delete())
		} else {
			empty = append(empty, span.WrittenAt(0))
		}
	}
	err = r.writeMeta(ctx, &storev1.Meta{Format: formatVersion, Restoring: true}, empty, ops...)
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

// beginEpoch ends every member, starts the hold, and lets the store be served.
func (r *restorer) beginEpoch(ctx context.Context, base int64, hold time.Duration) error {
	ops := []*etcdserverpb.RequestOp{backend.Under(r.etcd.path(leaseDir)).Delete()}
	if hold > 0 {
		granting, cancel := context.WithTimeout(ctx, pageTimeout)
		defer cancel()
		lease, err := r.etcd.Grant(granting, 0, time.Duration(math.Ceil(hold.Seconds()))*time.Second)
		if err != nil {
			return classify(err)
		}
		ops = append(ops, backend.Put(r.etcd.path(holdKey), nil, lease))
	}
	return r.writeMeta(ctx, &storev1.Meta{Format: formatVersion, Epoch: rand.Uint64(), TokenBase: base}, nil, ops...)
}

func (r *restorer) writeMeta(ctx context.Context, meta *storev1.Meta, guards []*etcdserverpb.Compare, ops ...*etcdserverpb.RequestOp) error {
	value, err := proto.Marshal(meta)
	if err != nil {
		return err
	}
	resp, err := r.commit(ctx, guards, append(ops, backend.Put(r.etcd.path(metaKey), value, 0)))
	if err == nil {
		r.metaRevision = resp.Header.Revision
	}
	return err
}

func (r *restorer) commit(ctx context.Context, guards []*etcdserverpb.Compare, ops []*etcdserverpb.RequestOp) (*etcdserverpb.TxnResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	own := r.etcd.only(metaKey).WrittenAt(r.metaRevision)
	resp, err := r.etcd.Txn(ctx, &etcdserverpb.TxnRequest{Compare: append(guards, own), Success: ops})
	if err == nil && !resp.Succeeded {
		return nil, errOvertaken
	}
	return resp, classify(err)
}
