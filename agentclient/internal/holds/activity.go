package holds

import (
	"cmp"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// activity is whether the member may work.
//
// The server pauses a member in two steps. It marks the member PAUSING, and leaves it its holds.
// The member ends every context, waits until nothing is busy, and confirms the pause in a heartbeat.
// Then, or after a timeout, the server marks it PAUSED, which ends all of its holds at once.
type activity struct {
	member *tenurev1.Member // the newest record; never changed in place

	// An activation is one stretch of time in which the member may work. They are numbered from 1.
	current uint32 // the one that lasts, or paused
	last    uint32

	busy      int   // running calls, drained holds that await Release, and unanswered transfers and disowns
	confirmed int64 // the token of the last pause that the server knows to be confirmed
	handedOut int64 // the last token that a WhileActive call was given
}

// paused stands in place of an activation's number.
const paused = 0

// stoppingForPause reports whether a pause waits for work to stop.
func (a *activity) stoppingForPause() bool {
	return a.busy > 0 && a.member.GetActivity() == tenurev1.Member_PAUSING
}

// compareRecords orders two records of one member. Under each token it goes from ACTIVE through
// PAUSING to PAUSED, which is the order of their numbers, and never back.
func compareRecords(a, b *tenurev1.Member) int {
	return cmp.Or(cmp.Compare(a.GetActiveToken(), b.GetActiveToken()), cmp.Compare(a.GetActivity(), b.GetActivity()))
}

// seeMember acts on a record of the member, unless it is stale. Any number of steps may have been
// missed, so even a record that says ACTIVE means that there has been a pause, if its token is new.
func (m *Machine) seeMember(member *tenurev1.Member) {
	a := &m.activity
	before := a.member
	order := compareRecords(member, before)
	if order < 0 {
		return
	}
	a.member = member
	if order == 0 {
		return
	}

	m.effects.Paused = a.current != paused
	a.current = paused
	serverKeepsHolds := member.GetActivity() == tenurev1.Member_PAUSING && member.GetActiveToken() == before.GetActiveToken()
	pause := &tenurev1.Claim{Reason: tenurev1.Claim_PAUSED}
	for _, s := range m.slots {
		if s.hold != nil {
			m.drain(s.hold, pause)
		}
		s.inherited = nil
		if !serverKeepsHolds {
			m.stopAwaitingUser(s)
		}
		m.afterChange(s)
	}
	if member.GetActivity() == tenurev1.Member_ACTIVE {
		m.activate()
	}
	m.confirmPauseIfIdle()
}

func (m *Machine) activate() {
	m.activity.last++
	m.activity.current = m.activity.last
	m.effects.Activated = true
	if m.watch.all {
		// The old watch may yet show holds that ended with the pause, and may have shown new ones too early.
		m.restartWatch()
	}
}

func (m *Machine) startActiveWork(e *ActiveWorkStarted) {
	if !e.Tokenless {
		m.activity.handedOut = m.Member().GetActiveToken()
	}
	m.addBusy(1)
}

func (m *Machine) addBusy(n int) {
	m.activity.busy += n
	m.confirmPauseIfIdle()
}

func (m *Machine) confirmPauseIfIdle() {
	token := m.PauseToConfirm()
	if token != 0 && token != m.activity.confirmed {
		m.effects.HeartbeatNow = true
	}
}

// PauseToConfirm returns the token of the pause that a heartbeat may confirm, or 0.
func (m *Machine) PauseToConfirm() int64 {
	if m.activity.busy > 0 || m.Member().GetActivity() != tenurev1.Member_PAUSING {
		return 0
	}
	return m.Member().GetActiveToken()
}

// PausedError says that the member is paused, and by whom.
func (m *Machine) PausedError() error {
	by := ""
	if m.Member().GetPausedBy() != "" {
		by = " by " + m.Member().GetPausedBy()
	}
	return api.Errorf(api.ReasonMemberPaused, "member %q is paused%s; wait until it is active", m.Member().GetName(), by)
}
