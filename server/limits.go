package server

import (
	"cmp"
	"errors"
	"iter"
	"math"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/server/internal/limit"
)

// The values that the empty fields of [Limits] stand for.
const (
	DefaultMaxInFlight = 8192
	DefaultMaxWatches  = 100_000
	DefaultMaxWaits    = 100_000
)

// Limits protect one replica from its callers. None applies to heartbeats, deregisters or health checks.
type Limits struct {
	// CallerRate is how many calls each caller may make in a second, a batch counting as its items. Zero means no limit.
	CallerRate float64
	// CallerBurst is how many of those may come at once. Zero means a second's worth.
	CallerBurst int
	// MaxInFlight is the work that runs at once, in items of a batch. Other calls queue.
	MaxInFlight int
	// MaxWatches and MaxWaits are how many watches, and acquires with a wait, may be open.
	MaxWatches int
	MaxWaits   int
}

func (l Limits) validate() error {
	switch {
	case l.CallerRate < 0 || math.IsNaN(l.CallerRate) || math.IsInf(l.CallerRate, 0):
		return errors.New("--caller-rate is not a rate; give a number of calls a second, or 0 for no limit")
	case min(l.CallerBurst, l.MaxInFlight, l.MaxWatches, l.MaxWaits) < 0:
		return errors.New("--caller-burst, --max-in-flight, --max-watches and --max-waits cannot be negative")
	case l.CallerBurst > 0 && l.CallerRate == 0:
		return errors.New("--caller-burst limits nothing by itself; give --caller-rate too")
	}
	return nil
}

func (l Limits) config(unread func(api.Reason), stored func(iter.Seq[api.Object]) limit.Stored) limit.Config {
	return limit.Config{
		Rate: l.CallerRate, Burst: l.CallerBurst, InFlight: cmp.Or(l.MaxInFlight, DefaultMaxInFlight),
		Watches: cmp.Or(l.MaxWatches, DefaultMaxWatches), Waits: cmp.Or(l.MaxWaits, DefaultMaxWaits), Unread: unread, Stored: stored,
	}
}
