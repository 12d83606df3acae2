package server

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/tenure-cp/tenure/store"
)

// RestoreOptions adjust [Restore] and [NewEpoch].
type RestoreOptions struct {
	// Hold is the restore hold: how long nothing is granted, so that the old members have
	// stopped by then. Nil means their longest TTL, and at least a minute.
	Hold *time.Duration
	// Progress, if set, is told how many of the backup's keys have been restored.
	Progress func(done, total int64)
}

func (o RestoreOptions) forStore() store.RestoreOptions {
	return store.RestoreOptions{Hold: o.Hold, Progress: o.Progress}
}

// Restore fills the empty store that cfg names from a backup, and begins a new epoch.
// It returns for how long a server on that store will grant nothing.
func Restore(ctx context.Context, cfg Config, backup io.ReadSeeker, opts RestoreOptions) (grantDelay time.Duration, err error) {
	// Starting the embedded etcd would create its directory, so a bad backup is refused first.
	if _, err := store.VerifyBackup(backup); err != nil {
		return 0, err
	}
	if _, err := backup.Seek(0, io.SeekStart); err != nil {
		return 0, err
	}
	return withStore(ctx, cfg, func(target store.Config) (time.Duration, error) {
		return store.Restore(ctx, target, backup, opts.forStore())
	})
}

// NewEpoch begins a new epoch in the store that cfg names, as is needed after etcd itself has
// been restored from a snapshot. It returns for how long a server on that store will grant nothing.
func NewEpoch(ctx context.Context, cfg Config, opts RestoreOptions) (grantDelay time.Duration, err error) {
	return withStore(ctx, cfg, func(target store.Config) (time.Duration, error) { return store.NewEpoch(ctx, target, opts.forStore()) })
}

func withStore(ctx context.Context, cfg Config, do func(store.Config) (time.Duration, error)) (time.Duration, error) {
	cfg = cfg.withDefaults()
	if err := cfg.validate(); err != nil {
		return 0, err
	}
	if cfg.isNode() {
		return 0, errors.New("a cluster cannot be restored in place; restore into one new data directory, and start the nodes from that")
	}
	etcd, err := openEtcd(ctx, cfg)
	if err != nil {
		return 0, err
	}
	defer etcd.close()
	return do(store.Config{Client: etcd.client, Prefix: cfg.EtcdPrefix, Logger: cfg.Logger})
}
