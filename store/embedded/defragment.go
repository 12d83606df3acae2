package embedded

import (
	"context"
	"slices"
)

// defragmentStage is how far a node has come with rewriting its file. It is empty if the node has no need to.
type defragmentStage string

const (
	defragmentWaiting defragmentStage = "waiting"
	defragmentRunning defragmentStage = "running"
)

// defragmentInTurn runs defragment while no other node does, since a node serves no call meanwhile.
//
// The turn cannot be a key, because a full etcd takes none. Instead a node first says that it is
// running, and then asks the others. Of two that try at once, at least one sees the other, and the
// later by name gives way. A node that does not answer is not waited for, or a full store would
// stay full while it is down.
func (n *node) defragmentInTurn(ctx context.Context, defragment func() error) error {
	enter := func(stage defragmentStage) { n.updateState(func(s *nodeState) { s.Defragment = stage }) }
	earlierRuns := func(a answer) bool { return a.state.Defragment == defragmentRunning && a.peer.Name < n.self.Name }
	laterRuns := func(a answer) bool { return a.state.Defragment == defragmentRunning && a.peer.Name > n.self.Name }
	defer enter("")
	enter(defragmentRunning)
	for slices.ContainsFunc(n.askOthers(ctx), earlierRuns) {
		enter(defragmentWaiting)
		n.waitWhileAny(ctx, earlierRuns)
		enter(defragmentRunning)
	}
	n.waitWhileAny(ctx, laterRuns)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err := defragment(); err != nil {
		return err
	}
	// The caller goes on to clear etcd's alarm, which a node that has yet to have its turn would raise again.
	enter("")
	n.waitWhileAny(ctx, func(a answer) bool { return a.state.Defragment != "" })
	return ctx.Err()
}

// waitWhileAny also returns once ctx has ended, since nobody answers then.
func (n *node) waitWhileAny(ctx context.Context, matches func(answer) bool) {
	for slices.ContainsFunc(n.askOthers(ctx), matches) {
		sleep(ctx, retryPause)
	}
}
