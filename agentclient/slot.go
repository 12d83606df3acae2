package agentclient

import (
	"cmp"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// slot is what a registration knows of one object. It exists while the object is held or a
// call about it is under way. Everything in this file needs the registration's lock.
type slot struct {
	key   objectKey
	claim *Claim // the live grant, if any

	// spent is the highest token given up. The server repeats a holder's token until the
	// release arrives, so a reply with this token or a lower one must not become a Claim.
	spent int64
	// seen is the highest token that the server has shown this member to hold.
	seen int64
	// drained is the highest token that the server has asked for, or taken.
	drained int64
	// watched is the token that the member's watch shows as held, in that snapshot, or 0.
	watched  int64
	snapshot int
	// early is a policy's claim as the watch showed it before the reply that grants it came.
	early *tenurev1.Claim
	// echo is a handed token whose end the watch has yet to show. The slot stays until it has, since
	// otherwise a late message about a hold that has been released would look like a gain.
	echo int64
	// aheadOfWatch keeps the slot for the same reason, after a drain that the watch has yet to show.
	aheadOfWatch bool

	acquiring  int      // calls that may yet receive a grant
	releasing  int      // releases, transfers and cancellations that have not been answered
	working    bool     // a Do call is running
	deferred   *release // leaves when that call returns
	lingering  *Claim   // drained, and waiting for its user's Release
	preempting bool     // a request to preempt may stand at the server

	changed signal
	parted  signal // a claim was given up
}

func (r *registration) slot(object Object) *slot {
	key := keyOf(object)
	s := r.slots[key]
	if s == nil {
		s = &slot{key: key}
		r.slots[key] = s
	}
	return s
}

// settle follows every change to a slot. It wakes waiters, gives back a request or
// a grant that nobody is left to receive, and drops the slot once it is idle.
func (r *registration) settle(s *slot) {
	s.changed.fire()
	if s.acquiring > 0 || s.working || s.claim != nil {
		return
	}
	if s.preempting && s.releasing == 0 {
		r.withdraw(s)
	}
	if s.seen > s.spent {
		r.dispatch(s.giveUp(s.seen))
	}
	if s.releasing == 0 && s.lingering == nil && !s.aheadOfWatch && (s.echo == 0 || !r.audit.wide) {
		delete(r.slots, s.key)
	}
}

// learn takes in the server's word, from a reply or the watch, that this member holds a claim.
func (r *registration) learn(s *slot, held *tenurev1.Claim) {
	token := held.GetToken()
	s.seen = max(s.seen, token)
	r.expire(s, token-1)
	if held.GetState() == tenurev1.Claim_DRAINING {
		r.heedDrain(s, held)
	} else if handed(held) && token > s.spent {
		s.echo = max(s.echo, token)
	}
}

// expire ends the grants up to a token, which the server no longer honours.
func (r *registration) expire(s *slot, token int64) {
	if s.claim != nil && s.claim.token <= token {
		s.claim.end(ErrStaleToken)
	}
	if s.lingering != nil && s.lingering.token <= token {
		r.stopLingering(s)
	}
}

// current reports whether a grant with this token may be handed to a caller.
func (s *slot) current(token int64) bool { return token > s.spent && token >= s.seen }

// adopt returns the Claim for a grant whose token is current.
func (r *registration) adopt(s *slot, object Object, granted *tenurev1.Claim) *Claim {
	switch {
	case s.claim == nil:
		r.hold(s, object, granted.GetToken(), granted.GetReason())
		s.claim.setTerms(granted)
		if !s.claim.direct() {
			r.audit.widen() // only the watch tells of a new config
			s.followPolicy(s.early)
		}
	case granted.GetPolicy() == nil:
		s.claim.setTerms(granted)
		s.preempting = false
	default: // the watch may be ahead of this reply
		s.claim.source = cmp.Or(granted.GetSource(), s.claim.source)
	}
	s.early = nil
	return s.claim
}

// followPolicy takes in the watch's word on the terms of a policy's claim. Those of a direct
// claim come from replies alone, since only its holder changes them.
func (s *slot) followPolicy(held *tenurev1.Claim) {
	if s.claim == nil && held.GetPolicy() != nil {
		s.early = held
	} else if s.claim != nil && s.claim.token == held.GetToken() && !s.claim.direct() {
		s.claim.setTerms(held)
	}
}

func (r *registration) hold(s *slot, object Object, token int64, reason tenurev1.Claim_Reason) {
	s.claim = &Claim{registration: r, activation: r.active, slot: s, spelling: spelling(object), token: token, reason: reason}
	s.preempting = false
	r.noteHold(s.key)
}

// giveUp returns the release of a token, which the caller must dispatch.
func (s *slot) giveUp(token int64) *release {
	s.spent = max(s.spent, token)
	s.releasing++
	return &release{slot: s, token: token, done: make(chan struct{})}
}
