package holds

import (
	"time"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Event is a pointer to one of the types in this file. The machine does not keep it. Equal configs in the claims of events
// must be one value, since the machine compares configs by their pointers.
type Event interface{ isEvent() }

// What callers do.
type (
	// AcquireStarted begins a call. [Effects.Next] says how it goes on, as it does after the next two events.
	AcquireStarted struct{ Call *Acquire }
	// AcquireWoken follows the steps [AwaitChange] and [AwaitUser].
	AcquireWoken struct {
		Call     *Acquire
		TimedOut bool // the want has waited as long as it may
	}
	// AcquireAnswered follows the step [Ask], once each want that was asked for has its [Answer].
	AcquireAnswered struct{ Call *Acquire }
	// AcquireAbandoned ends a call whose caller or registration ended first.
	AcquireAbandoned struct{ Call *Acquire }

	// ReleaseRequested is a user's Release, Disown or Transfer. Its next step is [Return], [AwaitAnswer] or [Fail].
	ReleaseRequested struct {
		Hold   *Hold
		Intent Intent
	}

	// WorkRequested asks to run a Do call. Its next step is [Run], [AwaitChange] and then this event again, or [Fail].
	WorkRequested struct{ Hold *Hold }
	// WorkReturned follows the step [Run]. Its next step is [Return] or [AwaitAnswer].
	WorkReturned struct{ Hold *Hold }
	// ActiveWorkStarted says that a WhileActive call runs.
	ActiveWorkStarted struct {
		Tokenless bool // it makes no use of the activation's token
	}
	// ActiveWorkReturned says that it has returned.
	ActiveWorkReturned struct{}
	// WorkStopped says that the lease has ended or the member is stopping, and that the driver has
	// ended every context. The machine remembers its holds, so that they can still be released.
	WorkStopped struct{}
	// TakenOver is the first event of a machine that goes on under the uid of a stopped one, whose calls have returned.
	// Reply answers a heartbeat that was sent after that one had stopped. Any watch must open after this event.
	TakenOver struct {
		From  *Machine
		Reply *tenurev1.HeartbeatResponse
	}
	// InheritedReleased says that a user has given up a hold of an earlier machine.
	InheritedReleased struct{ Hold *Hold }

	// AllHoldsNeeded says that watching the drains is not enough, as when an acquire got no answer.
	AllHoldsNeeded struct{}
)

// What the server replies.
type (
	// ReleaseAnswered is the server's verdict on one of [Effects.Releases].
	ReleaseAnswered struct {
		Release *Release
		Err     error
		Retried bool // a transfer was sent more than once, so an earlier try may yet commit
	}
	// PreemptionCancelled is the end of one of [Effects.Cancellations].
	PreemptionCancelled struct {
		Key     Key
		Granted *tenurev1.Claim // set if the member got the object first
	}
	// UpdateAnswered brings a hold's new terms.
	UpdateAnswered struct {
		Hold  *Hold
		Claim *tenurev1.Claim
	}
	// TokenRefused says that the server called a hold's token stale.
	TokenRefused struct {
		Hold    *Hold
		Refusal error
	}
	// HeartbeatAnswered is a heartbeat that the server has acknowledged.
	HeartbeatAnswered struct {
		Sent, Now    time.Time
		Known        *tenurev1.Member // [Machine.Member] when it was sent
		StoppedToken int64            // the pause that it confirmed, or 0
		Reply        *tenurev1.HeartbeatResponse
	}
)

// What the watches bring.
type (
	// MemberSeen is a record of the member, which may be stale.
	MemberSeen struct{ Member *tenurev1.Member }
	// WatchOpened says that a new watch of the member's claims starts, with the filter that [Machine.WatchesAll] names.
	WatchOpened struct{ Now time.Time }
	// WatchDelivered is one message of that watch.
	WatchDelivered struct {
		Now     time.Time
		Message *tenurev1.WatchClaimsResponse
		Fresh   bool // it is the first of a snapshot
	}
	// DrainsFetched is all of the member's draining claims at one revision, read apart from the watch.
	DrainsFetched struct {
		Now      time.Time
		Claims   []*tenurev1.Claim
		Revision int64
	}
)

func (*AcquireStarted) isEvent()      {}
func (*AcquireWoken) isEvent()        {}
func (*AcquireAnswered) isEvent()     {}
func (*AcquireAbandoned) isEvent()    {}
func (*ReleaseRequested) isEvent()    {}
func (*WorkRequested) isEvent()       {}
func (*WorkReturned) isEvent()        {}
func (*ActiveWorkStarted) isEvent()   {}
func (*ActiveWorkReturned) isEvent()  {}
func (*WorkStopped) isEvent()         {}
func (*TakenOver) isEvent()           {}
func (*InheritedReleased) isEvent()   {}
func (*AllHoldsNeeded) isEvent()      {}
func (*ReleaseAnswered) isEvent()     {}
func (*PreemptionCancelled) isEvent() {}
func (*UpdateAnswered) isEvent()      {}
func (*TokenRefused) isEvent()        {}
func (*HeartbeatAnswered) isEvent()   {}
func (*MemberSeen) isEvent()          {}
func (*WatchOpened) isEvent()         {}
func (*WatchDelivered) isEvent()      {}
func (*DrainsFetched) isEvent()       {}
