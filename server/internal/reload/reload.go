// Package reload keeps a value that is made from files in step with them.
//
// It compares contents, so it notices a file that is rewritten, renamed into
// place, or behind a symbolic link that has moved, as in a Kubernetes volume.
package reload

import (
	"context"
	"crypto/sha256"
	"log/slog"
	"maps"
	"os"
	"sync/atomic"
	"time"
)

const pollInterval = 500 * time.Millisecond

// ReadFunc reads a file, and has it watched from then on.
type ReadFunc func(path string) ([]byte, error)

// Value is the last value that loaded without an error.
type Value[T any] struct {
	load    func(ReadFunc) (*T, error)
	current atomic.Pointer[T]

	loaded contents // at the last load, whether or not it worked
	seen   contents // at the last poll
}

// contents holds files' digests. An unreadable file counts as empty.
type contents map[string][sha256.Size]byte

// New loads the first value.
func New[T any](load func(ReadFunc) (*T, error)) (*Value[T], error) {
	v := &Value[T]{load: load}
	if err := v.reload(); err != nil {
		return nil, err
	}
	return v, nil
}

// Get returns the current value.
func (v *Value[T]) Get() *T { return v.current.Load() }

// Run follows the files until ctx ends. what names them in the log.
func (v *Value[T]) Run(ctx context.Context, logger *slog.Logger, what string) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if !v.poll() {
			continue
		}
		if err := v.reload(); err != nil {
			logger.Error("changed files are unusable, so the former ones stay in force", "what", what, "error", err)
		} else {
			logger.Info("reloaded", "what", what)
		}
	}
}

// poll reports whether the files have changed and then stayed the same from one poll to
// the next. A file that is half written may be valid, and yet mean something other than the whole.
func (v *Value[T]) poll() bool {
	before := v.seen
	v.seen = contents{}
	for path := range v.loaded {
		_, _ = v.seen.read(path) // reload reports the error
	}
	return !maps.Equal(v.seen, v.loaded) && maps.Equal(v.seen, before)
}

func (v *Value[T]) reload() error {
	v.loaded = contents{}
	next, err := v.load(v.loaded.read)
	if err == nil {
		v.current.Store(next)
	}
	return err
}

func (c contents) read(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	c[path] = sha256.Sum256(data)
	return data, err
}
