package holds

import (
	"errors"
	"slices"
	"time"

	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Acquire is one caller's call for any number of objects. It goes in rounds: the machine
// plans what to ask, the driver asks, and the machine takes the answers, until every want is decided.
type Acquire struct {
	Wants  []*Want // those that have an error at the start are left alone
	Atomic bool    // they are granted together or not at all

	// Asks are the wants to ask the server for in this round.
	Asks []*Want

	planned    int    // how many wants this round has looked at
	woken      bool   // the next of them has been waiting
	timedOut   bool   // it may wait for a user no longer
	activation uint32 // in which this round was planned
}

// Want is a caller's wish for one object, and what came of it.
type Want struct {
	Object       api.Object
	Item         tenurev1.BatchAcquireRequest_Item
	Until        time.Time // how long to wait for another's object, or zero
	UserReleases bool      // the caller gets the hold, and must release it

	// Ticket is the driver's own. It keeps the want's place in the queue from one round to the next.
	Ticket string
	// Answer is set by the driver in each round that asks for the want.
	Answer Answer
	// AwaitsDrain says that its preemption stands at the server, and waits for the holder to drain.
	AwaitsDrain bool

	// One of these decides the want.
	Hold *Hold
	Err  error

	slot *slot
}

// Answer is what came of asking the server once.
type Answer struct {
	Granted *tenurev1.Claim
	Err     error
}

// ErrKeepWaiting is the answer to a want that has waited as long as one request may, and may wait longer.
var ErrKeepWaiting = errors.New("the wait goes on")

// Decided reports whether the want has a hold or an error.
func (w *Want) Decided() bool { return w.Hold != nil || w.Err != nil }

func (w *Want) grant(h *Hold) {
	w.Hold = h
	if w.UserReleases {
		h.userReleases = true
	}
}

// satisfiedBy reports whether asking the server would only return the hold as it is.
func (w *Want) satisfiedBy(h *Hold) bool {
	source := w.Item.GetSource()
	return (source == "" || source == h.terms.source) && (h.direct() || !w.Item.GetPreempt())
}

func (m *Machine) startAcquire(call *Acquire) {
	for _, w := range call.Wants {
		if !w.Decided() {
			object := w.Object
			if w.Item.GetSlots() != 0 {
				object.Slot = anySlot
			}
			w.slot = m.slotFor(object)
			w.slot.acquiring++
		}
	}
	m.plan(call)
}

func (m *Machine) wakeAcquire(e *AcquireWoken) {
	e.Call.woken = true
	e.Call.timedOut = e.TimedOut
	m.plan(e.Call)
}

// plan decides the wants that need no server, and puts the others in call.Asks. It stops
// at a want whose object the member is letting go of, and goes on from there when that is woken.
func (m *Machine) plan(call *Acquire) {
	for ; call.planned < len(call.Wants); call.planned++ {
		w := call.Wants[call.planned]
		if w.Decided() {
			continue
		}
		// Once all work has stopped, the question goes to the server, which may know that the pause is over.
		if !call.woken && m.activity.stoppingForPause() {
			m.failAcquire(call, m.PausedError())
			return
		}
		call.woken = false

		s := w.slot
		switch {
		case s.unreleased != nil && !w.Until.IsZero() && !call.timedOut:
			m.await(s, AwaitUser)
			return
		case s.releasing > 0 && s.hold == nil:
			// Until the release arrives, the server would only repeat the spent token.
			m.await(s, AwaitChange)
			return
		case s.unreleased != nil:
			w.Err = m.unreleasedError(w.Object)
			if call.Atomic {
				m.failAcquire(call, errAborted)
				return
			}
		case s.hold != nil && w.satisfiedBy(s.hold) && !call.Atomic && !m.stopped:
			w.grant(s.hold)
		default:
			if w.Item.GetPreempt() && (s.hold == nil || !s.hold.direct()) {
				s.preempting = true
			}
			call.Asks = append(call.Asks, w)
		}
	}
	if len(call.Asks) == 0 {
		m.finishAcquire(call)
		return
	}
	call.activation = m.activity.current
	m.effects.Next.Step = Ask
}

var errAborted = api.Errorf(api.ReasonBatchAborted, "another object of the atomic batch was refused")

// unreleasedError refuses an acquire that only this process's own Release can make way for.
func (m *Machine) unreleasedError(object api.Object) error {
	refusal := api.Errorf(api.ReasonClaimDraining, "%s is draining, and this member has not let go; call Release on the claim that has ended", object)
	refusal.Agent = m.Member().GetAgent()
	refusal.MemberName = m.Member().GetName()
	return refusal
}

// takeAnswers decides the wants whose answers stand, and begins a new round for the rest.
func (m *Machine) takeAnswers(call *Acquire) {
	for _, w := range call.Asks {
		m.noteAnswer(w)
	}
	// A pause ends every hold, so a grant counts only within the activation that asked for it.
	sameActivation := call.activation != paused && call.activation == m.activity.current
	askAgain := func(w *Want) bool {
		if err := w.Answer.Err; err != nil {
			_, postponed := retry.Postponed(err)
			return postponed || retry.Unanswered(err) || errors.Is(err, ErrKeepWaiting)
		}
		return !sameActivation || m.stopped || !w.slot.mayHandOut(w.Answer.Granted.GetToken())
	}
	if !call.Atomic || !slices.ContainsFunc(call.Asks, askAgain) {
		for _, w := range call.Asks {
			switch {
			case askAgain(w):
			case w.Answer.Err != nil:
				w.Err = w.Answer.Err
			default:
				w.grant(m.accept(w.slot, w.Object, w.Answer.Granted))
			}
		}
	}
	call.Asks = call.Asks[:0]
	call.planned = 0
	call.timedOut = false
}

// noteAnswer takes in what an answer tells, whether or not it decides its want.
func (m *Machine) noteAnswer(w *Want) {
	switch {
	case w.Answer.Granted != nil:
		m.learnFromReply(w.slot, w.Answer.Granted)
		if m.activity.current == paused {
			m.effects.HeartbeatNow = true // The server knows of an activation that the member has yet to hear of.
		}
	case w.Item.GetPreempt() && w.Until.IsZero() && api.ReasonOf(w.Answer.Err) == api.ReasonClaimDraining:
		w.AwaitsDrain = true
		w.Answer.Err = ErrKeepWaiting
	}
}

func (m *Machine) failAcquire(call *Acquire, err error) {
	for _, w := range call.Wants {
		if !w.Decided() {
			w.Err = err
		}
	}
	m.finishAcquire(call)
}

// finishAcquire lets go of the call's slots, which releases the grants that no want has received.
func (m *Machine) finishAcquire(call *Acquire) {
	for _, w := range call.Wants {
		if w.slot != nil {
			w.slot.acquiring--
			m.afterChange(w.slot)
		}
	}
}

func (m *Machine) preemptionCancelled(e *PreemptionCancelled) {
	s := m.slots[e.Key]
	if e.Granted != nil {
		m.learnFromReply(s, e.Granted)
	}
	s.preempting = false
	s.releasing--
	m.afterChange(s)
}
