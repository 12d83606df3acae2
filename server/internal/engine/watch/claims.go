package watch

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine/decide"
	"github.com/tenure-cp/tenure/server/internal/engine/present"
	"github.com/tenure-cp/tenure/server/internal/engine/read"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store"
)

// A watch's messages are small, since a reader that has stopped leaves several in memory,
// and a member's calls wait while it acts on one.
const (
	messageBytes  = 128 << 10
	messageEvents = 250
)

var errCursorExpired = api.Errorf(api.ReasonCursorExpired, "the changes after this cursor are no longer kept; start the watch again without a cursor")

// Position is a point in a store's history.
type Position struct {
	Epoch    uint64
	Revision int64
}

// SendClaims completes one message of a watch with its position, which is nil within the snapshot, and sends it.
type SendClaims func(message *tenurev1.WatchClaimsResponse, at *Position) error

// ClaimsRequest is a request to watch claims.
type ClaimsRequest struct {
	Filter        read.Filter
	From          *Position // nil asks for a snapshot
	NumberConfigs bool      // as in WatchClaimsRequest
	Quiet         bool      // likewise
	WithMember    bool      // likewise
}

// Claims sends the claims that match a filter, or their changes since a
// position, and then their changes as they come. It returns only with an error.
func (h *Hub) Claims(ctx context.Context, decider *decide.Decider, request ClaimsRequest, send SendClaims) error {
	f, from := request.Filter, request.From
	fresh, err := decider.Fresh(ctx)
	if err != nil {
		return err
	}
	var holder *holderWatch
	if request.WithMember {
		holder = &holderWatch{filter: MemberFilter{UID: f.HolderUID}}
		if holder.sub, _, err = h.subscribe(nil, holder.filter.topics(fresh)...); err != nil {
			return err
		}
		defer h.unsubscribe(holder.sub)
	}
	sub, snapshot, err := h.subscribe(&f, topicOf(&f))
	if err != nil {
		return err
	}
	defer h.unsubscribe(sub)

	w := &claimWatch{hub: h, decider: decider, filter: &f, sub: sub, holder: holder, send: send, synced: from != nil}
	w.claims.NumberConfigs = request.NumberConfigs
	w.keepalive.quiet = request.Quiet
	if from == nil {
		err = w.sendSnapshot(ctx, snapshot)
	} else {
		err = w.resume(ctx, snapshot, *from)
	}
	check := time.NewTimer(w.keepalive.untilCheck())
	defer check.Stop()
	for err == nil {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-sub.wake:
		case <-holder.changed():
		case <-check.C:
		}
		_, err = w.sendQueue()
		check.Reset(w.keepalive.untilCheck())
	}
	return err
}

// claimWatch packs one watch's events into messages.
type claimWatch struct {
	hub     *Hub
	decider *decide.Decider
	filter  *read.Filter
	sub     *subscriber
	holder  *holderWatch
	send    SendClaims

	claims  present.Claims
	last    *store.Entry    // the latest that was decoded; those of one batch are often the same
	decoded *storev1.Record // its record

	synced bool
	events []*tenurev1.WatchClaimsResponse_Event
	bytes  int
	member *memberEvent

	keepalive keepalive
	changesAt int64 // the hub's count of changes when the last message was sent
}

// sendSnapshot sends the settled claims. A later change reaches the watcher only if
// the stored record passes the filter, so a claim that passes only once settled is
// stored first, and sent as that change. So is a handover that could yet be undone.
func (w *claimWatch) sendSnapshot(ctx context.Context, s *store.Snapshot) error {
	var unstored []store.Key
	now := time.Now()
	for entry := range w.filter.Candidates(s, "") {
		switch r := w.forSnapshot(s, entry, now); {
		case !w.filter.Admits(s, r.Summary()):
		case !w.filter.AdmitsStored(s, entry), rules.Tentative(r.Record):
			unstored = append(unstored, r.Key)
		default:
			if err := w.add(s, tenurev1.WatchClaimsResponse_Event_CHANGED, r, 0); err != nil {
				return err
			}
		}
	}
	for len(unstored) > 0 {
		n := min(len(unstored), api.MaxBatchItems)
		if err := w.decider.Rewrite(ctx, unstored[:n]); err != nil {
			return err
		}
		if _, err := w.decider.Fresh(ctx); err != nil {
			return err
		}
		var err error
		if s, err = w.sendQueue(); err != nil {
			return err
		}
		unstored = unstored[n:]
	}
	if len(w.events) > 0 {
		if err := w.flush(s, 0); err != nil {
			return err
		}
	}
	w.synced = true
	return w.flush(s, s.Revision)
}

// forSnapshot returns what the snapshot shows of a record. The end of a hold is sure to be stored. Any other
// change, such as a drain or a new config, is never stored if its cause passes first, and no event
// would then take it back. So the watcher hears of such a change only once it is stored.
func (w *claimWatch) forSnapshot(s *store.Snapshot, entry *store.Entry, now time.Time) read.Record {
	r := w.decider.Records.Settled(s, entry, now)
	if r.Unstored && r.HolderUid == entry.Summary().HolderUID {
		return w.decider.Records.AsStored(s, entry)
	}
	return r
}

func (w *claimWatch) resume(ctx context.Context, s *store.Snapshot, from Position) error {
	if from.Epoch != s.Epoch() || from.Revision > s.Revision {
		return errCursorExpired
	}
	err := w.decider.Store.Replay(ctx, from.Revision, s.Revision, func(changes []store.Change) error {
		if len(changes) == 0 {
			return nil
		}
		return w.sendChanges(s, changes, changes[len(changes)-1].Revision)
	})
	if errors.Is(err, store.ErrCompacted) {
		return errCursorExpired
	}
	if err != nil {
		return err
	}
	return w.sendChanges(s, nil, s.Revision)
}

// sendQueue sends what the hub has queued, and returns the snapshot that this leads to.
func (w *claimWatch) sendQueue() (*store.Snapshot, error) {
	changes, s, err := w.hub.take(w.sub)
	if err != nil {
		return nil, err
	}
	return s, w.sendChanges(s, changes, s.Revision)
}

// sendChanges sends the changes that concern the filter, or a keepalive if one is due.
func (w *claimWatch) sendChanges(s *store.Snapshot, changes []store.Change, through int64) error {
	for _, c := range changes {
		if !w.filter.Concerns(s, c) {
			continue
		}
		r, kind := w.changed(s, c), tenurev1.WatchClaimsResponse_Event_CHANGED
		if r.UnchangedSince != 0 {
			continue
		}
		if !w.filter.AdmitsStored(s, c.Next) {
			kind = tenurev1.WatchClaimsResponse_Event_REMOVED
		}
		r.Policies = w.decider.Records.Policies(s)
		// A message may end within a revision. Its cursor then repeats that revision instead of skipping the rest.
		if err := w.add(s, kind, r, c.Revision-1); err != nil {
			return err
		}
	}
	w.member = w.holder.next(s)
	if len(w.events) == 0 && w.member == nil && !w.keepalive.due(w.hub.changes.Load()-w.changesAt) {
		return nil
	}
	return w.flush(s, through)
}

// changed returns the record that a change left, for reading only.
func (w *claimWatch) changed(s *store.Snapshot, c store.Change) read.Record {
	if c.Next == nil {
		r := read.Decode(s, c.Key, c.Key.Object(), nil)
		r.Object.Kind = s.Decode(c.Prev).GetKind()
		return r
	}
	if !c.Next.Twin(w.last) {
		w.last, w.decoded = c.Next, s.Decode(c.Next)
	}
	return read.Record{Record: rules.NewRecord(c.Key.Object(), w.decoded), Key: c.Key, Revision: c.Next.Revision}
}

// add queues an event. If the message is full it is sent first, as complete up to before.
func (w *claimWatch) add(s *store.Snapshot, kind tenurev1.WatchClaimsResponse_Event_Type, r read.Record, before int64) error {
	if w.bytes > messageBytes || len(w.events) == messageEvents {
		if err := w.flush(s, before); err != nil {
			return err
		}
	}
	claim := w.claims.Next(s, r)
	w.events = append(w.events, &tenurev1.WatchClaimsResponse_Event{Type: kind, Claim: claim})
	w.bytes += proto.Size(claim)
	return nil
}

func (w *claimWatch) flush(s *store.Snapshot, through int64) error {
	var at *Position
	if w.synced {
		at = &Position{Epoch: s.Epoch(), Revision: through}
	}
	message := &tenurev1.WatchClaimsResponse{Events: w.events, Member: w.member}
	if message.Member == nil {
		message.Member = w.holder.next(s)
	}
	w.events, w.bytes, w.member = nil, 0, nil
	w.keepalive.lastSent = time.Now()
	w.changesAt = w.hub.changes.Load()
	return w.send(message, at)
}

// topicOf returns the narrowest topic that brings every change that Concerns the filter.
func topicOf(f *read.Filter) topic {
	switch {
	case f.HolderUID != "":
		return topic{holderUID: f.HolderUID}
	case f.Agent != "":
		return topic{agent: f.Agent}
	default:
		return topic{allClaims: true}
	}
}
