package kopf

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strings"
	"time"

	"github.com/tenure-cp/tenure/api"
)

const (
	defaultLifetime = time.Minute
	// lastSeenLayout is what Python's isoformat writes.
	lastSeenLayout = "2006-01-02T15:04:05.000000-07:00"
)

// entry is one key of a peering object's status.
type entry struct {
	priority *big.Int
	lifetime time.Duration // whole seconds
	lastSeen time.Time
}

type wireEntry struct {
	Priority json.Number `json:"priority"`
	Lifetime json.Number `json:"lifetime"`
	LastSeen string      `json:"lastseen"`
}

// parseEntry reads an entry as Kopf does, for which one with no lastseen has just been seen.
func parseEntry(raw json.RawMessage, now time.Time) (entry, error) {
	var wire wireEntry
	if err := json.Unmarshal(raw, &wire); err != nil {
		return entry{}, errors.New("it should be an object with a numeric priority and lifetime, and a time as lastseen")
	}
	e := entry{priority: whole(cmp.Or(wire.Priority, "0")), lifetime: defaultLifetime, lastSeen: now}
	if wire.Lifetime != "" {
		e.lifetime = time.Duration(bounded(wire.Lifetime, math.MaxInt32)) * time.Second
	}
	if wire.LastSeen == "" {
		return e, nil
	}
	for _, offset := range []string{"Z07:00", "Z0700", ""} { // with none, Parse takes it for UTC
		if t, err := time.Parse("2006-01-02T15:04:05"+offset, strings.Replace(wire.LastSeen, " ", "T", 1)); err == nil {
			e.lastSeen = t
			return e, nil
		}
	}
	return entry{}, fmt.Errorf("its lastseen %q should be a time such as \"2026-01-01T10:00:00+00:00\"", wire.LastSeen)
}

// whole reads a number as exactly as the API server stores it: as an int64, or else as a float64.
func whole(n json.Number) *big.Int {
	if exact, err := n.Int64(); err == nil {
		return big.NewInt(exact)
	}
	near, _ := big.NewFloat(bounded(n, math.MaxFloat64)).Int(nil)
	return near
}

// bounded limits a number that Python does not.
func bounded(n json.Number, limit float64) float64 {
	f, _ := n.Float64() // It fails only on overflow, and then returns an infinity.
	return max(-limit, min(f, limit))
}

// MarshalJSON writes the entry as Kopf does.
func (e entry) MarshalJSON() ([]byte, error) {
	return fmt.Appendf(nil, `{"priority":%d,"lifetime":%d,"lastseen":%q}`,
		e.priority, e.lifetime/time.Second, e.lastSeen.UTC().Format(lastSeenLayout)), nil
}

func (e entry) deadline() time.Time { return e.lastSeen.Add(e.lifetime) }

// entries is a peering object's status, by identity.
type entries map[string]entry

// peers returns the live entries that no bridge wrote.
func (all entries) peers(now time.Time) entries {
	peers := entries{}
	for identity, e := range all {
		if now.Before(e.deadline()) && !strings.HasPrefix(identity, api.LabelPrefix) {
			peers[identity] = e
		}
	}
	return peers
}

// pause reports whether Kopf's own rule stops the peer with this identity.
func (all entries) pause(identity string, now time.Time) bool {
	self, listed := all[identity]
	for other, e := range all {
		if listed && other != identity && now.Before(e.deadline()) && e.priority.Cmp(self.priority) >= 0 {
			return true
		}
	}
	return false
}
