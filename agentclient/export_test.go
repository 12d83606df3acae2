package agentclient

import (
	"slices"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
)

// KeptConfig returns the value that [Claim.Config] copies.
func (c *Claim) KeptConfig() *structpb.Struct {
	c.tracker.mu.Lock()
	defer c.tracker.mu.Unlock()
	return c.hold.Config()
}

// Remembers reports whether the claim's registration keeps anything about an object.
func (c *Claim) Remembers(object Object) bool {
	c.tracker.mu.Lock()
	defer c.tracker.mu.Unlock()
	return slices.Contains(slices.Collect(c.tracker.machine.Keys()), holds.KeyOf(object))
}
