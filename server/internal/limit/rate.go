package limit

import (
	"context"
	"crypto/tls"
	"fmt"
	"hash/maphash"
	"math"
	"net"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/tenure-cp/tenure/api"
)

const maxCallers = 1 << 16

// rates gives each caller a token bucket, kept as the time at which it is full again. Unlike
// x/time/rate, a batch may overdraw it, so one that is larger than the burst can still pass.
type rates struct {
	rate  float64
	slack time.Duration // how far from full a bucket may be, and still have a token
	seed  maphash.Seed

	mu      sync.Mutex
	callers deadlines // until their buckets are full
	sources deadlines // until they may call again
}

func newRates(rate float64, burst int) *rates {
	r := &rates{rate: rate, seed: maphash.MakeSeed(), callers: deadlines{}, sources: deadlines{}}
	if burst == 0 {
		r.slack = r.timeFor(math.Ceil(rate) - 1)
	} else {
		r.slack = r.timeFor(float64(burst - 1))
	}
	return r
}

func (r *rates) timeFor(items float64) time.Duration {
	return time.Duration(min(items/r.rate*float64(time.Second), math.MaxInt64/4))
}

// charge takes items from a caller's bucket, or refuses if it is empty.
func (r *rates) charge(in lane, caller string, items int) *api.Error {
	key := key{in, maphash.String(r.seed, caller)}
	r.mu.Lock()
	defer r.mu.Unlock()
	untilFull := r.callers.left(key)
	if untilFull > r.slack {
		return r.refusal(untilFull - r.slack)
	}
	r.callers.set(key, untilFull+r.timeFor(float64(items)))
	return nil
}

// block notes that the caller behind a source has run out of its rate. Until d has passed,
// [rates.blockedRefusal] refuses calls from that source on their headers, before they are read or authenticated.
func (r *rates) block(in lane, from source, d time.Duration) {
	key := key{in, maphash.Comparable(r.seed, from)}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sources.set(key, d)
}

// blockedRefusal returns the refusal for a source that is blocked, or nil.
func (r *rates) blockedRefusal(in lane, from source) *api.Error {
	key := key{in, maphash.Comparable(r.seed, from)}
	r.mu.Lock()
	left := r.sources.left(key)
	r.mu.Unlock()
	if left == 0 {
		return nil
	}
	return r.refusal(left)
}

func (r *rates) refusal(wait time.Duration) *api.Error {
	wait = (wait + time.Millisecond - 1).Truncate(time.Millisecond)
	return &api.Error{Reason: api.ReasonRateLimited, RetryAfter: wait, Message: fmt.Sprintf(
		"this caller has passed its limit of %g calls or batch items a second; try again in %s, or have --caller-rate raised", r.rate, wait)}
}

// key holds a hash, so that it is small and keeps no token in memory.
type key struct {
	lane lane
	hash uint64
}

// deadlines holds at most maxCallers times. One that has passed is the same as none.
type deadlines map[key]time.Time

func (d deadlines) left(k key) time.Duration {
	if until, ok := d[k]; ok {
		return max(time.Until(until), 0)
	}
	return 0
}

func (d deadlines) set(k key, left time.Duration) {
	if _, known := d[k]; !known && len(d) >= maxCallers {
		delete(d, d.earliestOfSample())
	}
	d[k] = time.Now().Add(left)
}

// earliestOfSample returns the earliest of a few keys at random, whose caller gains the least from being forgotten.
func (d deadlines) earliestOfSample() (earliest key) {
	const sample = 8
	seen := 0
	for k, until := range d {
		if seen == 0 || until.Before(d[earliest]) {
			earliest = k
		}
		seen++
		if seen == sample {
			break
		}
	}
	return earliest
}

// source is all that decides who a call is from, and is known without authenticating it.
type source struct{ host, authorization, certificate string }

func newSource(addr string, authorization []string, state *tls.ConnectionState) source {
	s := source{authorization: strings.Join(authorization, "\n")}
	s.host, _, _ = net.SplitHostPort(addr) // empty for the gateway's connection
	if state != nil && len(state.PeerCertificates) > 0 {
		s.certificate = string(state.PeerCertificates[0].Signature)
	}
	return s
}

func sourceOfCall(ctx context.Context) source {
	p, ok := peer.FromContext(ctx)
	if !ok {
		return source{}
	}
	secure, _ := p.AuthInfo.(credentials.TLSInfo)
	return newSource(p.Addr.String(), metadata.ValueFromIncomingContext(ctx, "authorization"), &secure.State)
}
