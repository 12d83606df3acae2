package space

import (
	"context"
	"time"

	"github.com/tenure-cp/tenure/store/internal/wait"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

const (
	// Writes to a tight store are slowed so that the room that is left would last this long.
	reserveLasts  = 8 * time.Second
	maxWriteDelay = time.Second
	// Writes of up to this size have a queue of their own, so that a release never waits behind large records.
	smallWriteBytes = 16 << 10
)

// pacer slows writes while etcd is short of room. A record that is rewritten takes room twice
// until the old version is compacted, a few seconds later. So one holder's lapsed claims,
// rewritten at full speed, would use up the reserve long before any of it came back.
type pacer struct {
	small, large chan struct{} // each is taken by the write whose turn it is to wait
}

func newPacer() pacer { return pacer{small: make(chan struct{}, 1), large: make(chan struct{}, 1)} }

// MayNeedPacing reports whether etcd is half full. Below that, writes need not go through [Gauge.Pace].
func (g *Gauge) MayNeedPacing() bool {
	usage := g.Estimate()
	return usage.Quota > 0 && usage.Used > usage.Quota/2
}

// Pace returns once so many bytes may be written, or ctx has ended.
func (g *Gauge) Pace(ctx context.Context, bytes int) {
	usage := g.Estimate()
	usage.Used += g.Unmeasured() // a second time, since etcd's pages can be half empty
	g.pacer.delay(ctx, usage, bytes)
}

func (p pacer) delay(ctx context.Context, usage storeinfo.Space, bytes int) {
	if bytes == 0 || !storeinfo.Tight(usage) || usage.Alarmed {
		return
	}
	turn := p.large
	if bytes <= smallWriteBytes {
		turn = p.small
	}
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return
	}
	room := max(usage.Quota-usage.Used, usage.Quota/20)
	wait.Sleep(ctx, min(reserveLasts*time.Duration(bytes)/time.Duration(room), maxWriteDelay))
}
