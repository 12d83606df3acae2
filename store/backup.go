package store

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/tenure-cp/tenure/store/internal/backup"
	"github.com/tenure-cp/tenure/store/internal/format"
	"github.com/tenure-cp/tenure/store/internal/mirror"
)

// loadTimeout bounds how long [NewEpoch] reads the store.
const loadTimeout = 10 * time.Minute

// Progress is told how many of a number of keys are done.
type Progress func(done, total int64)

// Backup writes the store as it was at a snapshot, with the stored bytes, whether or not this
// release knows their fields. It needs etcd's history only for one read at its start, so out
// may be as slow as it likes. If that read finds the snapshot too old, it returns
// [ErrCompacted] and has written nothing.
func (s *Store) Backup(ctx context.Context, at *Snapshot, out io.Writer, progress Progress) error {
	objects := func(yield func(string, []byte) bool) {
		at.objects.all.Scan(func(e *Entry) bool { return yield(string(e.Key), e.value.Bytes()) })
	}
	source := backup.Source{Revision: at.Revision, Tables: &at.tables, Objects: objects, ObjectCount: at.objects.all.Len()}
	return backup.Write(ctx, s.keyspace, source, out, progress)
}

// BackupInfo describes a backup that is whole.
type BackupInfo struct {
	Keys int64
}

// VerifyBackup reads a whole backup, and returns an error unless it can be restored.
func VerifyBackup(r io.Reader) (BackupInfo, error) {
	info, err := backup.Verify(r)
	return BackupInfo{Keys: info.Keys}, err
}

// RestoreOptions say how a new epoch begins.
type RestoreOptions struct {
	// Hold is the restore hold: how long nothing is granted, so that the old members have
	// stopped by then. Nil means their longest TTL, and at least a minute.
	Hold *time.Duration
	// Progress may be nil.
	Progress Progress
}

// Restore fills an empty store from a backup and begins a new epoch. It returns the length of the
// restore hold. It changes nothing unless the backup is whole. If it is interrupted, the store
// refuses to open until a restore has been run again.
func Restore(ctx context.Context, cfg Config, file io.ReadSeeker, opts RestoreOptions) (time.Duration, error) {
	keyspace, err := cfg.keyspace()
	if err != nil {
		return 0, err
	}
	return backup.Restore(ctx, keyspace, file, backup.Options{GrantDelay: opts.Hold, Progress: opts.Progress})
}

// NewEpoch does for a store whose etcd was restored from a snapshot what [Restore]
// does last: it ends every member, and makes tokens rise above all earlier ones.
func NewEpoch(ctx context.Context, cfg Config, opts RestoreOptions) (time.Duration, error) {
	keyspace, err := cfg.keyspace()
	if err != nil {
		return 0, err
	}
	loading, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	at, err := mirror.Load(loading, keyspace, model{})
	if errors.Is(err, format.ErrMetaGone) {
		return 0, errors.New("there is no store here to begin a new epoch in; check the data directory or the etcd prefix")
	}
	if err != nil {
		return 0, err
	}
	return backup.NewEpoch(ctx, keyspace, &at.tables, at.Revision, backup.Options{GrantDelay: opts.Hold})
}
