package audit

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// A burst of denials gets a line each. After that, one does in each interval.
	denialBurst    = 200
	denialInterval = time.Minute

	// The rest are summed up at each summaryInterval, by caller for the first few callers.
	summaryInterval = time.Minute
	summedCallers   = 5
)

// denials keeps the lines for denied calls within an allowance, and counts the calls that get none.
type denials struct {
	allowance *rate.Limiter

	mu     sync.Mutex
	sums   []Line
	others int // the calls that fit none of the sums
}

func newDenials() *denials {
	return &denials{allowance: rate.NewLimiter(rate.Every(denialInterval), denialBurst)}
}

func (d *denials) count(line Line) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for i := range d.sums {
		if sum := &d.sums[i]; sum.Identity == line.Identity && sum.Host == line.Host {
			sum.count++
			return
		}
	}
	if len(d.sums) == summedCallers {
		d.others++
		return
	}
	d.sums = append(d.sums, Line{Event: Denial, Identity: line.Identity, Host: line.Host, Outcome: line.Outcome, count: 1})
}

// takeSums returns the lines that sum up the calls since it was last called.
func (d *denials) takeSums() []Line {
	d.mu.Lock()
	defer d.mu.Unlock()
	sums := d.sums
	if d.others > 0 {
		sums = append(sums, Line{Event: Denial, Outcome: sums[0].Outcome, count: d.others})
	}
	d.sums, d.others = nil, 0
	return sums
}

// Denied adds a line for a denied call or, in a flood of them, counts the call for [Log.Run] to sum up.
func (l *Log) Denied(ctx context.Context, line Line) {
	if l == nil {
		return
	}
	line.Event = Denial
	d := l.known
	if line.Identity == "" {
		d = l.strangers
	}
	if d.allowance.Allow() {
		l.Write(ctx, line)
	} else {
		d.count(line)
	}
}

// Run sums up the denied calls that got no line, now and then and when ctx ends.
func (l *Log) Run(ctx context.Context) {
	for running := l != nil; running; {
		select {
		case <-ctx.Done():
			running = false
		case <-time.After(summaryInterval):
		}
		for _, sum := range append(l.known.takeSums(), l.strangers.takeSums()...) {
			l.Write(ctx, sum)
		}
	}
}
