package holds

import tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"

// resumption is the state of a machine that has taken over from another, and has yet to see a snapshot.
//
// A member that misses its deadline stops, though the server may have kept its lease. If a later heartbeat is answered,
// a new machine takes over under the same uid. Two things set that apart from a new registration:
//
//   - The old machine's calls may commit at any time. So the new one watches all holds, and releases
//     every token that the old one knew, except those of its live holds.
//   - A drain may have begun and timed out meanwhile, and then no heartbeat tells of it. So a hold
//     goes on only once a snapshot that is newer than the answered heartbeat shows it.
type resumption struct {
	pending bool
	notice  int64 // of the answered heartbeat
}

// Resuming reports whether the machine still waits for its snapshot. No caller may use it until then.
func (m *Machine) Resuming() bool { return m.resumption.pending }

// MayResume reports whether a stopped member may go on, given its record in an answered heartbeat. It may not
// while it is active under a token that a WhileActive call has had, since the next call is promised a greater one.
func (m *Machine) MayResume(member *tenurev1.Member) bool {
	return member.GetActivity() != tenurev1.Member_ACTIVE || member.GetActiveToken() != m.activity.handedOut
}

func (m *Machine) takeOver(e *TakenOver) {
	member := e.Reply.GetMember()
	m.resumption = resumption{pending: !member.GetExternal(), notice: e.Reply.GetNoticeRevision()}
	m.sharded = e.From.sharded
	m.watch.all = true
	m.seeMember(member)

	neverPaused := m.activity.current != paused && member.GetActiveToken() == e.From.Member().GetActiveToken()
	for key, old := range e.From.slots {
		s := &slot{key: key, token: old.token, number: old.number, preempting: old.preempting}
		m.slots[key] = s
		if s.token != 0 {
			s.state = usable // so that it is released, unless it is inherited
			s.watched.owed = true
		}
		if neverPaused {
			s.inherited = old.resumable()
		}
		m.afterChange(s)
	}
}

// resumable returns the hold that may go on under the next machine, or nil. A hold that has been given up is no
// longer its slot's. The caller of an Acquire has been told to acquire again, and would never release the new hold.
func (s *slot) resumable() *Hold {
	switch {
	case s.hold == nil:
		return s.inherited
	case s.hold.userReleases, s.hold.offered:
		return nil
	default:
		return s.hold
	}
}

// resumeHold begins a hold in place of the inherited one, if the snapshot has just shown that as held.
func (m *Machine) resumeHold(s *slot, claim *tenurev1.Claim) {
	if s.inherited != nil && s.inherited.token == claim.GetToken() && s.mayHandOut(claim.GetToken()) {
		m.accept(s, s.inherited.Object(), claim)
	}
	s.inherited = nil
}

// finishResuming follows each complete snapshot. What the first one lacks has ended while the member was away.
func (m *Machine) finishResuming() {
	if !m.Resuming() || m.watch.actedOn < m.resumption.notice {
		return
	}
	m.resumption.pending = false
	m.effects.Resumed = true
	for _, s := range m.slots {
		if s.inherited != nil {
			s.inherited = nil
			m.expire(s)
		}
		s.watched.owed = false
		m.afterChange(s)
	}
}

// releaseInherited gives up a grant whose user has only the hold of an earlier machine.
func (m *Machine) releaseInherited(old *Hold) {
	s := m.slots[old.slot.key]
	if s == nil || s.token != old.token {
		return
	}
	if h := s.hold; h != nil {
		m.end(Ending{Hold: h})
		m.giveUp(h, Intent{})
	}
	s.inherited = nil
	m.afterChange(s)
}
