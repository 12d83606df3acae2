package check

import (
	"maps"
	"slices"
	"sync"
)

// verb is what an operation says about an object's holder.
type verb string

const (
	verbAcquire  verb = "acquire"  // OK: Member holds it with Token. Otherwise another does.
	verbRelease  verb = "release"  // OK: Member's hold with Token has ended. Otherwise it had none.
	verbTransfer verb = "transfer" // Member asked to hand on its hold with Token
	verbUpdate   verb = "update"   // Member holds it with Token, and Priority is stored
	verbRead     verb = "read"     // Member holds it with Token, or nobody does if that is 0
	verbCheck    verb = "check"    // OK: Token is the holder's
	verbOther    verb = "other"    // a refusal that says nothing of the holder

	// These come from etcd's history, for what no reply tells of.
	verbGrant verb = "grant" // Member was granted Token, the next after Previous
	verbLapse verb = "lapse" // a server ended the hold with Token
	verbEnd   verb = "end"   // the run is over
)

// operation is one call's part in one object. A batch has one for each item.
type operation struct {
	Verb            verb
	Object, Member  string
	Token, Previous int64
	Priority        int32
	OK              bool
	Call, Return    Instant // Return is 0 without an answer: it may have happened, then or later
}

func (o operation) maybe() bool { return o.Return == 0 }

// Span says that the context of a hold, or of an activation if Object is empty, had not ended at Live.
type Span struct {
	Object, Member string
	Token          int64
	Live           Instant
}

// Entry is what a member tells the harness. A write is told before it leaves, since the
// member may be killed, and again under the same ID once it is over.
type Entry struct {
	ID         int64
	Operations []operation
	Span       *Span
	Worked     string // a step of the workload that succeeded
}

// Calls is what all members have told. It is safe for concurrent use.
type Calls struct {
	mu         sync.Mutex
	operations []operation
	calls      int
	answered   int
	spans      []Span
	worked     map[string]bool
}

// Listen returns the function that takes the entries of one [Recorder], and one to call when
// that has stopped. The writes that are not over by then count as unanswered.
func (c *Calls) Listen() (take func(Entry), stop func()) {
	pending := map[int64][]operation{}
	take = func(e Entry) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if _, begun := pending[e.ID]; e.ID != 0 && !begun {
			pending[e.ID] = slices.Clone(e.Operations)
			return
		}
		delete(pending, e.ID)
		c.add(e)
	}
	stop = func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, id := range slices.Sorted(maps.Keys(pending)) {
			c.add(Entry{Operations: pending[id]})
		}
	}
	return take, stop
}

func (c *Calls) add(e Entry) {
	switch {
	case e.Span != nil:
		c.spans = append(c.spans, *e.Span)
	case e.Worked != "":
		if c.worked == nil {
			c.worked = map[string]bool{}
		}
		c.worked[e.Worked] = true
	case len(e.Operations) > 0:
		c.operations = append(c.operations, e.Operations...)
		c.calls++
		for _, o := range e.Operations {
			if !o.maybe() {
				c.answered++
			}
		}
	}
}

// Answered returns the number of operations that have been answered so far.
func (c *Calls) Answered() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.answered
}

// Worked reports whether a step of the workload has ever succeeded.
func (c *Calls) Worked(step string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.worked[step]
}
