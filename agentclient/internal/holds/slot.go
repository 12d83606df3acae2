package holds

import (
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// slot is what the member knows of one object. It exists while the object is held, a call about
// it is under way, or the watch may yet bring stale news of it.
//
// A slot keeps one token, the highest that the server has shown this member to hold. An object's
// tokens only rise, so a higher one proves that every lower grant is over, and news of a lower one is
// stale. All else that the slot knows of grants is about that newest one.
type slot struct {
	key    Key
	token  int64
	state  tokenState
	number int32 // of the object's slot that the token is for, if it is for one

	hold       *Hold // the newest grant, while callers may work under it
	unreleased *Hold // the newest grant, once it has drained and until its user calls Release
	inherited  *Hold // the newest grant as an earlier machine held it, until a snapshot says whether it lasts

	// earlyTerms is a policy's claim as the watch showed it before the reply that grants it came.
	// That reply may carry an older config, and the watch does not repeat itself.
	earlyTerms *tenurev1.Claim
	watched    watchedSlot

	acquiring  int32    // wants that may yet receive a grant
	releasing  int32    // releases, transfers and cancellations that have not been answered
	deferred   *Release // leaves when the running Do call returns
	working    bool     // a Do call is running
	preempting bool     // a request to preempt may stand at the server
	awaited    bool     // a caller waits for the slot to change
}

// tokenState says what may still be done with a slot's token.
type tokenState uint8

const (
	// spent means that the member has ended the grant, or has had none. The server repeats a
	// holder's token until the release arrives, so a slow reply can carry a spent token. Work
	// under it would overlap with that of whoever gets the object next.
	spent tokenState = iota
	// usable means that the grant has a live hold, or may be given one.
	usable
	// recalled is like spent, and the server has also asked for the grant or taken it. The two differ
	// when a transfer is refused: a spent token then becomes usable again, and a recalled one must
	// not, since the news of its drain has come and gone.
	recalled
)

// mayHandOut reports whether a grant with this token may be given to a caller.
func (s *slot) mayHandOut(token int64) bool { return token == s.token && s.state == usable }

// spend keeps a token from being handed out. A lower one than the slot's never is.
func (s *slot) spend(token int64) {
	if s.mayHandOut(token) {
		s.state = spent
	}
}

func (m *Machine) slotFor(object api.Object) *slot {
	key := m.keys.of(object)
	s := m.slots[key]
	if s == nil {
		s = &slot{key: key}
		m.slots[key] = s
	}
	return s
}

// learn takes in the server's word, from a reply or a watch, that this member holds a claim.
func (m *Machine) learn(s *slot, claim *tenurev1.Claim) {
	token := claim.GetToken()
	if token > s.token {
		m.expire(s)
		s.token, s.number = token, claim.GetObject().GetSlot()
		s.state = usable
		s.watched.newest = false
	}
	if token == s.token && claim.GetState() == tenurev1.Claim_DRAINING {
		m.drainRequested(s, claim)
	}
}

// expire ends the slot's grant, which the server has ended already.
func (m *Machine) expire(s *slot) {
	if s.hold != nil {
		m.end(Ending{Hold: s.hold, Stale: true})
	}
	m.stopAwaitingUser(s)
	s.state = recalled
}

// afterChange follows every change to a slot. It wakes callers, gives back a request or a
// grant that nobody is left to receive, and forgets the slot once nothing needs it.
func (m *Machine) afterChange(s *slot) {
	m.wake(s)
	if s.acquiring > 0 || s.working || s.hold != nil || s.inherited != nil {
		return
	}
	if s.preempting && s.releasing == 0 {
		// This counts as a release, so that acquires wait for it. It would cancel their requests too.
		s.releasing++
		m.effects.Cancellations = append(m.effects.Cancellations, s.key)
	}
	if s.state == usable {
		m.send(s.newRelease(s.token))
	}
	if s.releasing == 0 && s.unreleased == nil && !m.watch.mayShowStale(s) {
		delete(m.slots, s.key)
	}
}

// await tells the caller to wait for the slot's next change.
func (m *Machine) await(s *slot, step Step) {
	s.awaited = true
	m.effects.Next = Next{Step: step, Key: s.key}
}

func (m *Machine) wake(s *slot) {
	if s.awaited {
		s.awaited = false
		m.effects.Wake = append(m.effects.Wake, s.key)
	}
}
