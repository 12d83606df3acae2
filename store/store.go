package store

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/tenure-cp/tenure/store/internal/backend"
	"github.com/tenure-cp/tenure/store/internal/commit"
	"github.com/tenure-cp/tenure/store/internal/etcd"
	"github.com/tenure-cp/tenure/store/internal/lease"
	"github.com/tenure-cp/tenure/store/internal/mirror"
	"github.com/tenure-cp/tenure/store/internal/space"
)

// DefaultPrefix is where in etcd the records live unless Config says otherwise.
const DefaultPrefix = "/tenure"

// Config says which etcd to use.
type Config struct {
	Client *clientv3.Client // required, and not closed by the store
	Prefix string           // DefaultPrefix if empty
	Logger *slog.Logger     // nil logs nothing

	// Sole says that there can be no other replica. This one then has the same ID at every start, and Open raises the format.
	Sole bool
	// KeepFormat leaves a store of format 1 in that format, and starts an empty one in it.
	KeepFormat bool

	// Backend replaces Client in Tenure's own tests, with an etcd in memory.
	Backend backend.Etcd
}

// Store is one replica's access to the records.
type Store struct {
	id           string
	newestFormat int32 // that this replica agrees to

	keyspace  etcd.Keyspace
	mirror    *mirror.Mirror[Snapshot, Change]
	committer *commit.Committer
	leases    *lease.Client
	gauge     *space.Gauge
}

func (cfg Config) keyspace() (k etcd.Keyspace, err error) {
	if cfg.Backend == nil && cfg.Client == nil {
		return etcd.Keyspace{}, errors.New("store: Config.Client is required")
	}
	if cfg.Backend == nil {
		cfg.Backend, err = backend.New(cfg.Client)
	}
	if cfg.Prefix == "" {
		cfg.Prefix = DefaultPrefix
	}
	return etcd.Keyspace{Etcd: cfg.Backend, Prefix: strings.TrimRight(cfg.Prefix, "/") + "/"}, err
}

// Open checks the stored format, and sets up an empty store. Nothing can be read
// or written until [Store.Run] has made the store ready.
func Open(ctx context.Context, cfg Config) (*Store, error) {
	keyspace, err := cfg.keyspace()
	if err != nil {
		return nil, err
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	s := &Store{
		id:           cfg.replicaID(),
		newestFormat: cfg.newestFormat(),
		keyspace:     keyspace,
		mirror:       mirror.New(keyspace, model{}, cfg.Logger),
		leases:       lease.NewClient(keyspace),
		gauge:        space.NewGauge(keyspace, cfg.Logger),
	}
	s.committer = commit.New(commit.Config{Keyspace: keyspace, Gauge: s.gauge, IsStale: s.isStale, AwaitMirror: s.awaitCommit})
	if err := s.openFormat(ctx, cfg); err != nil {
		return nil, err
	}
	return s, nil
}

// Run feeds the mirror and commits transactions until ctx ends. It rides out an
// unreachable etcd, and fails only if a newer release takes the store over.
func (s *Store) Run(ctx context.Context) error {
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return s.mirror.Run(ctx) })
	g.Go(func() error { s.committer.Run(ctx); return nil })
	g.Go(func() error { s.gauge.Run(ctx); return nil })
	return g.Wait()
}

// Ready reports whether the mirror is loaded and in touch with etcd.
func (s *Store) Ready() bool { return s.mirror.Latest() != nil }

// WaitReady blocks until the store is ready.
func (s *Store) WaitReady(ctx context.Context) error {
	_, err := s.mirror.Await(ctx, 0)
	return err
}

// Snapshot returns what the mirror has now, which may lag behind etcd. It waits
// for a store that is not ready, until ctx ends.
func (s *Store) Snapshot(ctx context.Context) (*Snapshot, error) {
	s.committer.AwaitAnswered(ctx)
	return s.mirror.Await(ctx, 0)
}

// Sync returns a snapshot that has every write committed before the call.
func (s *Store) Sync(ctx context.Context) (*Snapshot, error) { return s.mirror.Sync(ctx) }

// SyncWithin is [Store.Sync], but lets its question to etcd wait for up to delay, so that more callers share it.
func (s *Store) SyncWithin(ctx context.Context, delay time.Duration) (*Snapshot, error) {
	return s.mirror.SyncWithin(ctx, delay)
}

// Term returns etcd's Raft term, which rises with every new leader, as of the latest [Store.Sync] or later.
// It is 0 for an etcd in this process, which never has another leader.
func (s *Store) Term() uint64 { return s.mirror.EtcdTerm() }

// Lag returns how many revisions a snapshot is behind the newest that etcd is known to have.
func (s *Store) Lag(snapshot *Snapshot) int64 {
	return max(s.mirror.EtcdRevision()-snapshot.Revision, 0)
}
