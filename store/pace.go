package store

import (
	"context"
	"time"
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
	small, large chan struct{} // each holds the write whose turn it is to wait
}

func newPacer() pacer { return pacer{small: make(chan struct{}, 1), large: make(chan struct{}, 1)} }

// commitPaced commits transactions a megabyte at a time. They wait before they
// join the committer's queue, where they would hold up everyone else's.
func (s *Store) commitPaced(ctx context.Context, txs []*Tx) (results []Result) {
	for len(txs) > 0 {
		n, bytes := 0, 0
		for ; n < len(txs) && bytes < maxTxnBytes; n++ {
			if txs[n].puts() {
				bytes += txs[n].Size()
			}
		}
		space := s.Space()
		space.Used += s.gauge.written.Load() // a second time, since etcd's pages can be half empty
		s.pacer.wait(ctx, space, bytes)
		results = append(results, s.committer.commit(ctx, txs[:n])...)
		txs = txs[n:]
	}
	return results
}

func (p pacer) wait(ctx context.Context, space Space, bytes int) {
	if bytes == 0 || !space.Tight() || space.Alarmed {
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
	room := max(space.Quota-space.Used, space.Quota/20)
	sleep(ctx, min(reserveLasts*time.Duration(bytes)/time.Duration(room), maxWriteDelay))
}
