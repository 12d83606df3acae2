// Package store keeps Tenure's records in etcd, and knows nothing of the rules.
//
// Reads come from an immutable [Snapshot] of a mirror that one watch feeds.
// Writes go through a [Tx], which etcd commits only if everything that it read is
// unchanged. So a stale mirror can cost a retry, but never a wrong write.
package store

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/tenure-cp/tenure/store/internal/backend"
)

// DefaultPrefix is where in etcd the records live unless Config says otherwise.
const DefaultPrefix = "/tenure"

// Config says which etcd to use.
type Config struct {
	Client *clientv3.Client // required, and not closed by the store
	Prefix string           // DefaultPrefix if empty
	Logger *slog.Logger     // nil logs nothing

	// Backend replaces Client in Tenure's own tests, with an etcd in memory.
	Backend backend.Etcd
}

// Store is one replica's access to the records.
type Store struct {
	etcd      keyspace
	mirror    *mirror
	barrier   *barrier
	committer *committer
	gauge     *gauge
	pacer     pacer
	renewals  chan struct{} // one item for each that is under way
}

// keyspace is the part of etcd below one prefix.
type keyspace struct {
	backend.Etcd
	prefix string // ends in a slash
}

func (k keyspace) path(key Key) string { return k.prefix + string(key) }

func (k keyspace) only(key Key) backend.Span { return backend.Span{Key: k.path(key)} }

func (cfg Config) keyspace() (k keyspace, err error) {
	if cfg.Backend == nil && cfg.Client == nil {
		return keyspace{}, errors.New("store: Config.Client is required")
	}
	if cfg.Backend == nil {
		cfg.Backend, err = backend.New(cfg.Client)
	}
	if cfg.Prefix == "" {
		cfg.Prefix = DefaultPrefix
	}
	return keyspace{Etcd: cfg.Backend, prefix: strings.TrimRight(cfg.Prefix, "/") + "/"}, err
}

// Open checks the stored format, and sets up an empty store. Nothing can be read
// or written until [Store.Run] has made the store ready.
func Open(ctx context.Context, cfg Config) (*Store, error) {
	etcd, err := cfg.keyspace()
	if err != nil {
		return nil, err
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	if err := ensureMeta(ctx, etcd); err != nil {
		return nil, err
	}
	m := newMirror(etcd, cfg.Logger)
	g := newGauge(etcd, cfg.Logger)
	return &Store{
		etcd: etcd, mirror: m, barrier: newBarrier(etcd, m), committer: newCommitter(etcd, m, g), gauge: g, pacer: newPacer(),
		renewals: make(chan struct{}, maxRenewals),
	}, nil
}

// Run feeds the mirror and commits transactions until ctx ends. It rides out an
// unreachable etcd, and fails only if a newer release takes the store over.
func (s *Store) Run(ctx context.Context) error {
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return s.mirror.run(ctx) })
	g.Go(func() error { s.barrier.run(ctx); return nil })
	g.Go(func() error { s.barrier.probe(ctx); return nil })
	g.Go(func() error { s.committer.run(ctx); return nil })
	g.Go(func() error { s.gauge.run(ctx); return nil })
	return g.Wait()
}

// Ready reports whether the mirror is loaded and in touch with etcd.
func (s *Store) Ready() bool { return s.mirror.state.Load().ready }

// WaitReady blocks until the store is ready.
func (s *Store) WaitReady(ctx context.Context) error {
	_, err := s.mirror.await(ctx, 0)
	return err
}

// Snapshot returns what the mirror holds now, which may lag behind etcd. It waits
// for a store that is not ready, until ctx ends.
func (s *Store) Snapshot(ctx context.Context) (*Snapshot, error) { return s.mirror.await(ctx, 0) }

// Sync returns a snapshot that holds every write committed before the call.
func (s *Store) Sync(ctx context.Context) (*Snapshot, error) { return s.barrier.pass(ctx) }

// Term returns etcd's Raft term, which rises with every new leader, as of the latest [Store.Sync] or later.
// It is 0 for an etcd in this process, which never has another leader.
func (s *Store) Term() uint64 { return s.barrier.term.Load() }

// Subscribe has fn called with every update of the mirror, in order, until cancel
// is called. It is first called at once, without changes. It must not block.
func (s *Store) Subscribe(fn func(Update)) (cancel func()) { return s.mirror.subscribe(fn) }
