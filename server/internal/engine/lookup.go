package engine

import "context"

// AgentOf returns the agent of a live or dead member, or "" if there is no such member.
func (e *Engine) AgentOf(ctx context.Context, uid string) (string, error) {
	snapshot, err := e.decider.Latest(ctx)
	if err != nil {
		return "", err
	}
	// A member never changes its agent, so only a miss can be out of date.
	member, _ := snapshot.Member(uid)
	if member == nil {
		if snapshot, err = e.decider.Fresh(ctx); err != nil {
			return "", err
		}
		member, _ = snapshot.Member(uid)
	}
	return member.GetAgent(), nil
}
