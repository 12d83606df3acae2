package holds

import (
	"time"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Effects is what the driver must do after an event, and before the next. Contexts must end
// first, since a release or a renewal lets the server believe that their work has been told to stop.
type Effects struct {
	Paused    bool     // end the context of the activation
	Ended     []Ending // end the contexts of these holds
	Activated bool     // begin a new activation
	Begun     []*Hold  // new, though one may be among Ended too

	RenewFrom     time.Time  // unless zero, count the lease from this time
	Releases      []*Release // send each until it is answered
	Cancellations []Key      // cancel the member's request to preempt each
	HeartbeatNow  bool       // do not wait until the next one is due
	RestartWatch  bool       // end the watch of claims, and open another
	WatchStalled  bool       // that is because it has fallen silent

	Resumed bool  // callers may use the machine from now on
	Changed []Key // a hold on each has begun or ended, or has a new config
	Wake    []Key // wake the callers that wait for each

	Next Next // for the caller whose event this was
}

// reset keeps the slices' room, so that the usual event allocates nothing.
func (e *Effects) reset() {
	*e = Effects{
		Begun:         emptied(e.Begun),
		Ended:         emptied(e.Ended),
		Releases:      emptied(e.Releases),
		Cancellations: emptied(e.Cancellations),
		Changed:       emptied(e.Changed),
		Wake:          emptied(e.Wake),
	}
}

func emptied[T any](items []T) []T {
	const mostKept = 2048 // One event can touch every hold, and that much room is rarely needed again.
	if cap(items) > mostKept {
		return nil
	}
	clear(items)
	return items[:0]
}

// Ending is the end of one hold. It was released by its user if no other field is set.
type Ending struct {
	Hold    *Hold
	Drain   *tenurev1.Claim // the server or a pause asks for it, with this reason, successor and deadline
	Stale   bool            // the server has ended it already
	Refusal error           // the server's words for that, if it was a refusal that told
}

// Next tells a caller how to go on.
type Next struct {
	Step    Step
	Key     Key      // with AwaitChange and AwaitUser
	Release *Release // with AwaitAnswer
	Hold    *Hold    // with Fail
}

// Step is the kind of a [Next].
type Step uint8

// The steps.
const (
	Return      Step = iota // nothing is left to do
	Ask                     // ask the server for [Acquire.Asks]
	AwaitChange             // wait until the key is in [Effects.Wake]
	AwaitUser               // the same, but no longer than the want may wait, since it takes a user's Release
	AwaitAnswer             // wait until the release is answered
	Run                     // call the user's function
	Fail                    // it is too late, since the hold has ended or work has stopped
)
