package holds

import "github.com/tenure-cp/tenure/api"

// Intent says what becomes of an object when its hold is given up. The zero value is a plain release.
type Intent struct {
	Disown bool
	To     *Successor // set for a transfer; each call of Transfer has its own
}

// Successor is who gets an object by a transfer.
type Successor struct{ Agent, MemberUID string }

// Plain reports whether any other end of the hold would do as well.
func (i Intent) Plain() bool { return i == Intent{} }

// Release is the giving up of one token. The driver repeats it until it is answered or the lease ends.
// Any goroutine may read what it asks for.
type Release struct {
	Intent
	Token int64
	Hold  *Hold // nil if no caller had the grant

	// Done and Err are the driver's own, for the callers that wait for the answer. The machine does not look at them.
	Done chan struct{}
	Err  error

	slot   *slot
	number int32
}

// Object returns the object in its canonical form.
func (r *Release) Object() api.Object {
	object := r.slot.key.Object()
	object.Slot = r.number
	return object
}

// newRelease spends a token, and returns its release, which must be sent.
func (s *slot) newRelease(token int64) *Release {
	s.spend(token)
	s.releasing++
	return &Release{Token: token, slot: s, number: s.number}
}

func (m *Machine) send(release *Release) { m.effects.Releases = append(m.effects.Releases, release) }

func (m *Machine) requestRelease(h *Hold, intent Intent) {
	s := h.slot
	// After a refused transfer the grant goes on as a new hold, and the user may release it through the old one.
	for _, newer := range []*Hold{s.hold, s.unreleased} {
		if newer != nil && newer.token == h.token {
			h = newer
		}
	}

	switch {
	case !h.ended:
		m.end(Ending{Hold: h})
		m.giveUp(h, intent)
	case h == s.unreleased:
		m.giveUp(h, Intent{Disown: intent.Disown}) // The drain has chosen the successor.
		m.stopAwaitingUser(s)
		m.wake(s)
	}

	switch {
	case !intent.Plain() && (h.release == nil || h.release.Intent != intent):
		m.effects.Next = Next{Step: Fail, Hold: h}
	case h.release == nil, h.release.To != intent.To:
		// The hold has ended in some other way, which is all that a plain release asks for.
	case h.release == s.deferred:
		// The caller may be the very Do call that the release waits for.
	default:
		m.effects.Next = Next{Step: AwaitAnswer, Release: h.release}
	}
}

// giveUp releases a hold that has ended, as soon as no Do call runs on its object.
func (m *Machine) giveUp(h *Hold, intent Intent) {
	s := h.slot
	h.release = s.newRelease(h.token)
	h.release.Intent = intent
	h.release.Hold = h
	if !intent.Plain() {
		m.addBusy(1) // Confirming a pause would end the hold in another way than the user asked for.
	}
	if s.working && s.deferred == nil {
		s.deferred = h.release
	} else {
		m.send(h.release)
	}
}

func (m *Machine) releaseAnswered(e *ReleaseAnswered) {
	release := e.Release
	if release.To != nil && e.Err != nil {
		m.transferRefused(e)
	}
	if !release.Plain() {
		m.addBusy(-1)
	}
	release.slot.releasing--
	m.afterChange(release.slot)
}

// transferRefused goes on with the grant as a new hold, if the refusal is sure to have left it as it was.
// Otherwise the grant may be over or wanted elsewhere, so no work may go on under it, and it is released.
func (m *Machine) transferRefused(e *ReleaseAnswered) {
	old := e.Release.Hold
	s := old.slot
	reason := api.ReasonOf(e.Err)
	serverKeepsIt := !e.Retried && reason != api.ReasonStaleToken && reason != api.ReasonClaimDraining
	noOtherNews := s.token == old.token && s.state != recalled
	mayWork := m.activity.current == old.activation && !m.stopped
	if !serverKeepsIt || !noOtherNews || !mayWork {
		m.send(s.newRelease(old.token))
		return
	}
	s.state = usable
	m.begin(s, old.Object(), old.reason)
	s.hold.terms = old.terms
	s.hold.offered = true
	m.followPolicy(s, s.earlyTerms)
}
