package holds

import (
	"cmp"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Hold is one grant under which callers may work. Once it has ended, it never comes back.
// Its object, token and reason never change, so any goroutine may read them.
type Hold struct {
	// Handle is the driver's own value for this hold. The machine does not look at it.
	Handle any

	slot       *slot
	written    Key // the object as its caller wrote it
	token      int64
	reason     tenurev1.Claim_Reason
	activation uint32 // in which it began

	terms         *terms // never changed in place
	configChanges uint32

	userReleases bool // an Acquire has returned it, so only a Release says that its work has stopped
	offered      bool // a transfer of its token was sent, and refused
	ended        bool
	release      *Release   // set once it is given up
	countdown    *countdown // set once it drains
}

type terms struct {
	source string
	config *structpb.Struct
	policy api.PolicyName
}

// noTerms is shared by the many holds that have none.
var noTerms = &terms{}

// Object returns the object, as it was written in the call that acquired it.
func (h *Hold) Object() api.Object { return h.written.Object() }

// Token returns the fencing token.
func (h *Hold) Token() int64 { return h.token }

// Reason says how the hold began.
func (h *Hold) Reason() tenurev1.Claim_Reason { return h.reason }

// Policy returns the policy that owns the object, or the zero value.
func (h *Hold) Policy() api.PolicyName { return h.terms.policy }

// Config returns the applied config. Nobody may change it.
func (h *Hold) Config() *structpb.Struct { return h.terms.config }

// ConfigChanges counts the changes of config.
func (h *Hold) ConfigChanges() uint32 { return h.configChanges }

// GivenUp reports whether a release of the hold has been decided on.
func (h *Hold) GivenUp() bool { return h.release != nil }

// direct reports whether no policy owns the object. A direct claim never becomes a policy's while its grant lasts.
func (h *Hold) direct() bool { return h.terms.policy == api.PolicyName{} }

// begin makes a hold of the slot's token, which must be usable.
func (m *Machine) begin(s *slot, object api.Object, reason tenurev1.Claim_Reason) {
	object.Slot = s.number
	s.hold = &Hold{slot: s, written: m.keys.asWritten(object), terms: noTerms, token: s.token, reason: reason, activation: m.activity.current}
	s.preempting = false
	m.effects.Begun = append(m.effects.Begun, s.hold)
	m.effects.Changed = append(m.effects.Changed, s.key)
}

// end takes a live hold out of its slot, and has its context ended.
func (m *Machine) end(ending Ending) {
	h := ending.Hold
	h.ended = true
	h.slot.hold = nil
	h.slot.spend(h.token)
	m.effects.Ended = append(m.effects.Ended, ending)
	m.effects.Changed = append(m.effects.Changed, h.slot.key)
}

// accept returns the hold for a grant that may be handed out, and begins one if there is none.
func (m *Machine) accept(s *slot, object api.Object, granted *tenurev1.Claim) *Hold {
	switch {
	case s.hold == nil:
		m.begin(s, object, granted.GetReason())
		m.setTerms(s.hold, granted)
		if !s.hold.direct() {
			m.watchAllHolds() // Only that watch tells of a policy's new config.
			m.followPolicy(s, s.earlyTerms)
		}
	case granted.GetPolicy() == nil:
		m.setTerms(s.hold, granted)
		s.preempting = false
	default:
		// The watch may be ahead of this reply, so the policy's config is left to it.
		kept := *s.hold.terms
		kept.source = cmp.Or(granted.GetSource(), kept.source)
		s.hold.terms = &kept
	}
	s.earlyTerms = nil
	return s.hold
}

// followPolicy takes in the watch's word on the terms of a policy's claim. Those of a direct
// claim come from replies alone, since only its holder changes them.
func (m *Machine) followPolicy(s *slot, claim *tenurev1.Claim) {
	switch {
	case s.hold == nil && claim.GetPolicy() != nil:
		s.earlyTerms = claim
	case s.hold != nil && s.hold.token == claim.GetToken() && !s.hold.direct():
		m.setTerms(s.hold, claim)
	}
}

func (m *Machine) setTerms(h *Hold, claim *tenurev1.Claim) {
	if claim.GetConfig() != h.terms.config && !h.ended {
		h.configChanges++
		m.effects.Changed = append(m.effects.Changed, h.slot.key)
	}
	next := terms{
		source: cmp.Or(claim.GetSource(), h.terms.source),
		config: claim.GetConfig(),
		policy: api.PolicyNameFromProto(claim.GetPolicy()),
	}
	if next != *h.terms {
		h.terms = new(next)
	}
}

func (m *Machine) tokenRefused(e *TokenRefused) {
	if !e.Hold.ended {
		m.end(Ending{Hold: e.Hold, Stale: true, Refusal: e.Refusal})
		m.afterChange(e.Hold.slot)
	}
}
