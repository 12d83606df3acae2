package agentclient

import (
	"sync"
	"sync/atomic"
)

// signal wakes those who wait for a change under some lock, which guards it. It costs nothing until one does.
type signal struct{ fired chan struct{} }

func (s *signal) fire() {
	if s.fired != nil {
		close(s.fired)
		s.fired = nil
	}
}

// next returns a channel that is closed when s next fires.
func (s *signal) next() <-chan struct{} {
	if s.fired == nil {
		s.fired = make(chan struct{})
	}
	return s.fired
}

// runningWork counts the Do and WhileActive calls that a member must wait for before it leaves.
type runningWork struct {
	calls sync.WaitGroup
	count atomic.Int64
}

func (w *runningWork) add() {
	w.calls.Add(1)
	w.count.Add(1)
}

func (w *runningWork) done() {
	w.count.Add(-1)
	w.calls.Done()
}
