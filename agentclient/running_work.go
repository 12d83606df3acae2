package agentclient

import (
	"sync"
	"sync/atomic"
)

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
