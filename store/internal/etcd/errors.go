package etcd

import (
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// The kinds of error. The package store exports them, and says what each means.
var (
	ErrConflict    = errors.New("a record changed after it was read")
	ErrUnavailable = errors.New("etcd is unavailable")
	ErrFull        = errors.New("etcd is out of space")
	ErrTooLarge    = errors.New("the transaction is too large for etcd")
	ErrLeaseEnded  = errors.New("the lease has ended")
	ErrCompacted   = errors.New("the revision has been compacted")
)

// Classify turns an error of etcd's client into one of this package's.
func Classify(err error) error {
	known := rpctypes.Error(err)
	switch {
	case err == nil:
		return nil
	case errors.Is(known, rpctypes.ErrNoSpace):
		return ErrFull
	case errors.Is(known, rpctypes.ErrRequestTooLarge), errors.Is(known, rpctypes.ErrTooManyOps):
		return ErrTooLarge
	case errors.Is(known, rpctypes.ErrLeaseNotFound):
		return ErrLeaseEnded
	case errors.Is(known, rpctypes.ErrCompacted):
		return ErrCompacted
	default:
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
}
