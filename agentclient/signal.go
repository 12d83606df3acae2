package agentclient

import "context"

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

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// awaitClosed reports false if ctx ended first.
func awaitClosed(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}
