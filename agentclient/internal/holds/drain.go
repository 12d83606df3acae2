package holds

import tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"

// drainRequested acts on the server's word that the slot's newest grant is draining.
func (m *Machine) drainRequested(s *slot, draining *tenurev1.Claim) {
	switch {
	case s.hold != nil:
		m.drain(s.hold, draining)
	case s.state == usable:
		// No caller has this grant. Spending its token keeps a reply that is still on its way from handing it out.
		m.send(s.newRelease(s.token))
	}
	s.state = recalled
}

// drain ends a live hold, and gives it up once its work has stopped. The machine sees a Do call
// return. Of the work under a hold that Acquire returned it knows nothing, so there it waits for the user's Release.
func (m *Machine) drain(h *Hold, draining *tenurev1.Claim) {
	m.end(Ending{Hold: h, Drain: draining})
	m.heartbeats.startCountdown(h)
	if h.userReleases {
		h.slot.unreleased = h
		m.addBusy(1)
	} else {
		m.giveUp(h, Intent{})
	}
}

// stopAwaitingUser ends the wait for a drained hold's Release, which has come or has ceased to matter.
func (m *Machine) stopAwaitingUser(s *slot) {
	if s.unreleased != nil {
		s.unreleased = nil
		m.addBusy(-1)
	}
}
