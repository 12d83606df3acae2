package holds

import (
	"time"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// watch is the state of the member's watch of its own claims.
type watch struct {
	// all is set, for good, once the member needs to see all of its holds. Until then it watches
	// only those that drain, which spares both ends a message for every grant. One reason is an
	// unanswered acquire: it can commit at any later time, and its grant must then be given back.
	all bool

	open      bool      // false from a restart until the next watch opens
	lastHeard time.Time // when it last opened or brought a message
	snapshot  uint32    // counts snapshots
	synced    bool      // the last snapshot is complete

	actedOn int64   // the member has acted on every drain up to this revision
	fetched []*slot // those with a drain that was fetched before the watch showed it
}

// watchedSlot is how the watch stands to what else is known of one object.
type watchedSlot struct {
	// snapshot is the one during or after which the watch last showed the object as held, or 0 if it shows no hold.
	snapshot uint32
	// newest says that this was with the slot's token. The message that ends a hold does not name its
	// token, and a reply may have brought a later grant meanwhile, which that message must not end.
	newest bool

	// These say that the watch has more to show.
	unaskedByReply bool // a reply brought an unasked grant, and the watch has yet to show the slot's token
	unaskedShown   bool // the watch has got as far as an unasked grant, and has yet to show its end
	drainFetched   bool // a drain was fetched, and the watch has yet to reach its revision
	owed           bool // an earlier machine knew the slot's token, and the first snapshot has yet to show it or to end
}

// mayShowStale reports whether the watch may yet show a grant of the object that is over. If that grant
// came unasked, it would look like a gain, and only the slot's token tells that it is not. So the slot must stay.
func (w *watch) mayShowStale(s *slot) bool {
	return s.watched.drainFetched || s.watched.owed || w.all && (s.watched.unaskedByReply || s.watched.unaskedShown)
}

// unasked reports whether the server handed a hold to the member of its own accord, as it does with a
// share or a transfer. The member keeps such a hold even if no caller wants it, and gives any other back.
func unasked(claim *tenurev1.Claim) bool {
	reason := claim.GetReason()
	return claim.GetState() == tenurev1.Claim_HELD && reason != tenurev1.Claim_ACQUIRED && reason != tenurev1.Claim_PREEMPTED
}

// learnFromReply is learn for a claim that the watch may not have shown yet.
func (m *Machine) learnFromReply(s *slot, claim *tenurev1.Claim) {
	m.learn(s, claim)
	if unasked(claim) && s.state == usable && !s.watched.newest {
		s.watched.unaskedByReply = true
	}
}

// WatchesAll reports whether the watch must show all of the member's holds, and not only those that drain.
func (m *Machine) WatchesAll() bool { return m.watch.all }

func (m *Machine) watchAllHolds() {
	if !m.watch.all {
		m.watch.all = true
		m.restartWatch()
	}
}

// restartWatch makes the watch start over with a snapshot. No further message of the old one is acted on.
func (m *Machine) restartWatch() {
	m.watch.open = false
	m.effects.RestartWatch = true
}

func (m *Machine) watchDelivered(e *WatchDelivered) {
	w := &m.watch
	if !w.open {
		return
	}
	w.lastHeard = e.Now
	if e.Fresh {
		w.snapshot++
		w.synced = false
	}
	for _, event := range e.Message.GetEvents() {
		object := api.ObjectFromProto(event.GetClaim().GetObject())
		if event.GetType() == tenurev1.WatchClaimsResponse_Event_CHANGED {
			m.watchShowedHold(object, event.GetClaim())
		} else if s := m.slots[m.keys.of(object)]; s != nil {
			m.watchShowedEnd(s)
		}
	}
	if !e.Message.GetSynced() {
		return
	}
	if !w.synced {
		w.synced = true
		m.endWhatSnapshotLacks()
	}
	if e.Message.GetRevision() >= w.actedOn {
		w.actedOn = e.Message.GetRevision()
		m.watchCaughtUp()
	}
	m.finishResuming()
	m.countHeartbeats(e.Now)
}

func (m *Machine) watchShowedHold(object api.Object, claim *tenurev1.Claim) {
	token := claim.GetToken()
	if unasked(claim) && m.activity.current == paused {
		return // Either the pause ends this hold, or the next activation's snapshot shows it again.
	}
	if claim.GetReason() == tenurev1.Claim_ASSIGNED {
		m.sharded = true
	}
	if unasked(claim) && m.stopped {
		known := m.slots[m.keys.of(object)]
		if known == nil || token > known.token {
			return // Deregistering ends this hold, whereas a share that is released may come straight back.
		}
	}

	s := m.slotFor(object)
	m.learn(s, claim)
	s.watched.snapshot = m.watch.snapshot
	s.watched.newest = token == s.token
	if unasked(claim) && s.state == usable {
		s.watched.unaskedShown = true
	}
	if s.watched.newest && (s.watched.unaskedByReply || s.watched.owed) {
		s.watched.unaskedByReply = false
		s.watched.owed = false
		s.watched.unaskedShown = true
	}
	m.followPolicy(s, claim)
	m.resumeHold(s, claim)
	// While a preemption may stand, the grant is left to the reply, which has the terms that it asked for.
	if unasked(claim) && s.hold == nil && s.mayHandOut(token) && !s.preempting && !m.stopped {
		m.accept(s, object, claim)
	}
	m.afterChange(s)
}

// watchShowedEnd ends the grant that the watch showed last. A later one that a reply has brought stands.
func (m *Machine) watchShowedEnd(s *slot) {
	if s.watched.newest {
		m.expire(s)
	}
	s.watched.snapshot = 0
	s.watched.newest = false
	s.watched.unaskedShown = false
	m.afterChange(s)
}

// endWhatSnapshotLacks ends the grants that an earlier watch showed, and that ended while none was open.
func (m *Machine) endWhatSnapshotLacks() {
	for _, s := range m.slots {
		if s.watched.snapshot != 0 && s.watched.snapshot != m.watch.snapshot {
			m.watchShowedEnd(s)
		}
	}
}

// drainsFetched acts on drains ahead of the watch.
//
// In the watch of all holds, a drain can queue behind any number of grants and changes of config, for
// longer than the lease lasts. So while a heartbeat waits for that watch, the driver fetches the drains by
// themselves. The watch may then show as held what has drained, so those slots stay until it has caught up.
func (m *Machine) drainsFetched(e *DrainsFetched) {
	if e.Revision <= m.watch.actedOn {
		return
	}
	for _, claim := range e.Claims {
		s := m.slotFor(api.ObjectFromProto(claim.GetObject()))
		if !s.watched.drainFetched {
			s.watched.drainFetched = true
			m.watch.fetched = append(m.watch.fetched, s)
		}
		m.learn(s, claim)
		m.afterChange(s)
	}
	m.watch.actedOn = e.Revision
	m.countHeartbeats(e.Now)
}

func (m *Machine) watchCaughtUp() {
	for _, s := range m.watch.fetched {
		s.watched.drainFetched = false
		m.afterChange(s)
	}
	m.watch.fetched = nil
}
