package controllers

import (
	"fmt"
	"strings"

	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
)

// Report is the result of a run.
type Report struct {
	Machine  string    `json:"machine"`
	Objects  int       `json:"objects"`
	Alone    Figures   `json:"alone"`
	Replicas []Figures `json:"replicas"`
	// Ratios are each of the busiest replica to the lone controller.
	Ratios struct {
		CacheMemory float64 `json:"cacheMemory"`
		WatchBytes  float64 `json:"watchBytes"`
	} `json:"ratios"`
	// ExtraCalls are requests to the API server that the lone controller does not make.
	ExtraCalls struct {
		PerReconcile Calls `json:"perReconcile"`
		PerMove      Calls `json:"perMove"` // of an object and its child
	} `json:"extraCalls"`
	Moves int `json:"moves"`
}

// Figures describe one controller.
type Figures struct {
	Cached        int   `json:"cached"`
	CacheBytes    int64 `json:"cacheBytes"`    // live heap, above that of the same controller with no objects
	ReceivedBytes int64 `json:"receivedBytes"` // from the API server while every object changes once: watches and replies
}

// Calls are requests to the API server, by kind.
type Calls struct {
	Gets   float64 `json:"gets"`
	Lists  float64 `json:"lists"`
	Writes float64 `json:"writes"`
}

func callsPer(t traffic, n int64) Calls {
	return Calls{float64(t.Gets) / float64(n), float64(t.Lists) / float64(n), float64(t.Writes) / float64(n)}
}

func (c Calls) String() string {
	return fmt.Sprintf("%.2f gets, %.2f lists and %.2f writes", c.Gets, c.Lists, c.Writes)
}

func (r *Report) findRatios() {
	for _, replica := range r.Replicas {
		r.Ratios.CacheMemory = max(r.Ratios.CacheMemory, float64(replica.CacheBytes)/float64(r.Alone.CacheBytes))
		r.Ratios.WatchBytes = max(r.Ratios.WatchBytes, float64(replica.ReceivedBytes)/float64(r.Alone.ReceivedBytes))
	}
}

// String writes the report for people.
func (r *Report) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s; %d objects\n\n", r.Machine, r.Objects)
	row := func(name string, f Figures) {
		fmt.Fprintf(&b, "%-10s %7d objects %8.1f MiB of heap %8.1f MiB received\n", name, f.Cached, float64(f.CacheBytes)/(1<<20), float64(f.ReceivedBytes)/(1<<20))
	}
	row("alone", r.Alone)
	for i, replica := range r.Replicas {
		row(fmt.Sprint("replica ", i+1), replica)
	}
	fmt.Fprintf(&b, "\n%s\n", rig.Table([]rig.Target{
		rig.AtMost("cacheMemory", r.Ratios.CacheMemory, 0.40), rig.AtMost("watchBytes", r.Ratios.WatchBytes, 0.45),
	}))
	fmt.Fprintf(&b, "Extra calls for each reconcile: %s\nFor each of %d moves: %s\n", r.ExtraCalls.PerReconcile, r.Moves, r.ExtraCalls.PerMove)
	return b.String()
}
