package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/storage/datadir"
)

// scratchName holds, within a data directory, the data that is being made or removed.
const scratchName = "member.init"

// lockDir fails at once on a directory that is in use, where etcd would wait for ever.
func lockDir(dir string) (*fileutil.LockedFile, error) {
	if err := os.MkdirAll(dir, fileutil.PrivateDirMode); err != nil {
		return nil, fmt.Errorf("create data directory %s: %w", dir, err)
	}
	lock, err := fileutil.TryLockFile(filepath.Join(dir, "lock"), os.O_WRONLY|os.O_CREATE, fileutil.PrivateFileMode)
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, fmt.Errorf("data directory %s is in use by another server; stop that one, or choose another directory", dir)
	}
	if err != nil {
		return nil, fmt.Errorf("lock data directory %s: %w", dir, err)
	}
	return lock, nil
}

// initDir gives a new directory its first data. An etcd that is stopped during
// its first start leaves a log with no member in it, and never becomes ready
// again. So the first start happens to one side, and is moved into place whole.
func initDir(ctx context.Context, cfg Config) error {
	if _, err := os.Stat(datadir.ToMemberDir(cfg.Dir)); !errors.Is(err, fs.ErrNotExist) || cfg.UnsafeNoSync {
		return nil // etcd reports a directory that it cannot read
	}
	return createData(cfg.Dir, func(scratch string) error {
		first, err := launch(ctx, loneConfig(Config{Dir: scratch}), cfg.Logger)
		if err == nil {
			first.stop()
		}
		return err
	})
}

// createData has fill make a data directory to one side, and then moves its data into dir.
func createData(dir string, fill func(scratch string) error) error {
	scratch := filepath.Join(dir, scratchName)
	if err := os.RemoveAll(scratch); err != nil {
		return err
	}
	if err := os.MkdirAll(datadir.ToMemberDir(scratch), fileutil.PrivateDirMode); err != nil {
		return err
	}
	if err := fill(scratch); err != nil {
		return err
	}
	if err := renameDurably(datadir.ToMemberDir(scratch), datadir.ToMemberDir(dir)); err != nil {
		return err
	}
	return os.RemoveAll(scratch)
}

// discardData empties a data directory in one step, since a part of its data could pass for a store.
func discardData(dir string) error {
	scratch := filepath.Join(dir, scratchName)
	if err := os.RemoveAll(scratch); err != nil {
		return err
	}
	if err := renameDurably(datadir.ToMemberDir(dir), scratch); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(scratch)
}

func renameDurably(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	parent, err := fileutil.OpenDir(filepath.Dir(to))
	if err != nil {
		return err
	}
	return errors.Join(fileutil.Fsync(parent), parent.Close())
}
