package holds

import (
	"iter"
	"maps"
	"time"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Config describes the registration that a [Machine] belongs to.
type Config struct {
	Sharded    bool          // the member asked for a SHARDED agent
	TTL        time.Duration // of its lease
	Term       time.Duration // how long after sending a heartbeat the member relies on it
	Registered time.Time     // when the register or the heartbeat that began the first term was sent
}

// Machine is the state of one registration. It is not safe for concurrent use, and neither are
// the holds and releases that it returns, except where they say so.
type Machine struct {
	slots      map[Key]*slot
	keys       keyMaker
	activity   activity
	watch      watch
	heartbeats heartbeats
	resumption resumption

	sharded bool // the agent is known to be SHARDED
	stopped bool // no more work may begin

	effects Effects // of the event that is being applied
}

// New returns a machine that holds nothing, and is paused until a [MemberSeen] or a [TakenOver] says otherwise.
func New(config Config) *Machine {
	return &Machine{
		slots:      map[Key]*slot{},
		watch:      watch{all: config.Sharded},
		heartbeats: heartbeats{ttl: config.TTL, term: config.Term, renewed: config.Registered},
		sharded:    config.Sharded,
	}
}

// Apply takes one event. The slices in its result are valid until the next call.
func (m *Machine) Apply(event Event) Effects {
	m.effects.reset()
	// Pointers and a switch keep events on their callers' stacks. Values, or a method of Event, would move them to the heap.
	switch e := event.(type) {
	case *AcquireStarted:
		m.startAcquire(e.Call)
	case *AcquireWoken:
		m.wakeAcquire(e)
	case *AcquireAnswered:
		m.takeAnswers(e.Call)
		m.plan(e.Call)
	case *AcquireAbandoned:
		m.finishAcquire(e.Call)
	case *PreemptionCancelled:
		m.preemptionCancelled(e)
	case *UpdateAnswered:
		if e.Hold.direct() { // A policy's config is left to the watch, which may be ahead of this reply.
			m.setTerms(e.Hold, e.Claim)
		}
	case *TokenRefused:
		m.tokenRefused(e)
	case *ReleaseRequested:
		m.requestRelease(e.Hold, e.Intent)
	case *ReleaseAnswered:
		m.releaseAnswered(e)
	case *WorkRequested:
		m.requestWork(e.Hold)
	case *WorkReturned:
		m.workReturned(e.Hold)
	case *ActiveWorkStarted:
		m.startActiveWork(e)
	case *ActiveWorkReturned:
		m.addBusy(-1)
	case *WorkStopped:
		m.stopped = true
	case *TakenOver:
		m.takeOver(e)
	case *InheritedReleased:
		m.releaseInherited(e.Hold)
	case *MemberSeen:
		m.seeMember(e.Member)
	case *HeartbeatAnswered:
		m.heartbeatAnswered(e)
	case *AllHoldsNeeded:
		m.watchAllHolds()
	case *WatchOpened:
		m.watch.open = true
		m.watch.lastHeard = e.Now
	case *WatchDelivered:
		m.watchDelivered(e)
	case *DrainsFetched:
		m.drainsFetched(e)
	}
	return m.effects
}

// Hold returns the live hold on an object, or nil.
func (m *Machine) Hold(key Key) *Hold {
	if s := m.slots[key]; s != nil {
		return s.hold
	}
	return nil
}

// Keys yields every object of which the machine remembers anything.
func (m *Machine) Keys() iter.Seq[Key] { return maps.Keys(m.slots) }

// Unreleased returns the holds that Acquire has returned, and whose users have yet to release them.
func (m *Machine) Unreleased() []*Hold {
	var unreleased []*Hold
	for _, s := range m.slots {
		if s.unreleased != nil {
			unreleased = append(unreleased, s.unreleased)
		} else if s.hold != nil && s.hold.userReleases {
			unreleased = append(unreleased, s.hold)
		}
	}
	return unreleased
}

// Member returns the newest record of the member. Nobody may change it.
func (m *Machine) Member() *tenurev1.Member { return m.activity.member }

// Stopped reports whether [WorkStopped] has been applied.
func (m *Machine) Stopped() bool { return m.stopped }

// BusyInShares reports whether the member belongs to a SHARDED agent, and has work that has yet to stop.
func (m *Machine) BusyInShares() bool { return m.sharded && m.activity.busy > 0 }
