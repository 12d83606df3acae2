package holds

// requestWork lets one Do call at a time run on an object.
func (m *Machine) requestWork(h *Hold) {
	switch s := h.slot; {
	case h.ended || m.stopped:
		m.effects.Next = Next{Step: Fail, Hold: h}
	case s.working:
		m.await(s, AwaitChange)
	default:
		s.working = true
		m.addBusy(1)
		m.effects.Next.Step = Run
	}
}

// workReturned sends the release that was asked for while the call ran, if there was one.
func (m *Machine) workReturned(h *Hold) {
	s := h.slot
	s.working = false
	if s.deferred != nil {
		m.send(s.deferred)
		m.effects.Next = Next{Step: AwaitAnswer, Release: s.deferred}
		s.deferred = nil
	}
	m.addBusy(-1)
	m.afterChange(s)
}
