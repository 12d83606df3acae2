package check

import (
	"context"
	"sort"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Watcher follows all claims, and resumes from its cursor after a fault.
type Watcher struct {
	Client *agentclient.Client

	through   atomic.Int64
	cursor    string
	stretches []*stretch
	resumed   int
	expired   int
}

// stretch is what one stream brought: a snapshot, unless it resumed from a cursor, and the changes after that.
type stretch struct {
	snapshot      map[string]bool
	from, through int64
	changes       []change
}

// Through returns the revision up to which the watcher has been told everything.
func (w *Watcher) Through() int64 { return w.through.Load() }

// Follow watches until ctx ends.
func (w *Watcher) Follow(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if api.ReasonOf(w.stream(ctx)) == api.ReasonCursorExpired {
			w.cursor = ""
			w.expired++
		}
	}
}

func (w *Watcher) stream(ctx context.Context) error {
	stream, err := tenurev1.NewClaimServiceClient(w.Client.Conn()).WatchClaims(ctx, &tenurev1.WatchClaimsRequest{Cursor: w.cursor, WithSlots: true})
	if err != nil {
		return err
	}
	snapshot := map[string]bool{}
	for first := true; ; first = false {
		message, err := stream.Recv()
		if err != nil {
			return err
		}
		switch {
		case w.cursor == "":
			for _, event := range message.GetEvents() {
				snapshot[NameOf(event.GetClaim().GetObject())] = true
			}
			if !message.GetSynced() {
				continue
			}
			w.stretches = append(w.stretches, &stretch{snapshot: snapshot, from: message.GetRevision(), through: message.GetRevision()})
		case first:
			// A stream that broke within a revision repeats that revision.
			w.resumed++
			w.stretches = append(w.stretches, &stretch{from: w.Through()})
			fallthrough
		default:
			w.stretches[len(w.stretches)-1].take(message)
		}
		w.cursor = message.GetCursor()
		w.through.Store(message.GetRevision())
	}
}

func (s *stretch) take(message *tenurev1.WatchClaimsResponse) {
	for _, event := range message.GetEvents() {
		// An etag ends in its revision. That of a record that was removed gives 0.
		etag := event.GetClaim().GetEtag()
		revision, _ := strconv.ParseInt(etag[strings.LastIndex(etag, "-")+1:], 36, 64)
		s.changes = append(s.changes, change{object: NameOf(event.GetClaim().GetObject()), revision: revision})
	}
	s.through = message.GetRevision()
}

// checkStretch wants every hold in the snapshot, and then exactly etcd's changes, in etcd's order.
func (l *ledger) checkStretch(s *stretch, v Verdict) {
	for _, h := range l.holds {
		if s.snapshot != nil && h.began <= s.from && s.from < h.rewritten && s.from < l.ended(h) && !s.snapshot[h.object] {
			v.add(watchesComplete, h.object, "the snapshot at revision %d lacks %s", s.from, h)
		}
	}
	want := l.changes[sort.Search(len(l.changes), func(i int) bool { return l.changes[i].revision > s.from }):]
	for i, got := range s.changes {
		if i == len(want) || got != want[i].asWatched() {
			v.add(watchesComplete, got.object, "a watcher got %+v where etcd has %+v", got, want[i:min(i+1, len(want))])
			return
		}
	}
	if rest := want[len(s.changes):]; len(rest) > 0 && rest[0].revision <= s.through {
		v.add(watchesComplete, rest[0].object, "a watcher reached revision %d without %+v", s.through, rest[0])
	}
}
