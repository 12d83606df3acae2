package agentclient

import "google.golang.org/protobuf/types/known/structpb"

// KeptConfig returns the value that [Claim.Config] copies.
func (c *Claim) KeptConfig() *structpb.Struct {
	c.registration.mu.Lock()
	defer c.registration.mu.Unlock()
	return c.config
}

// Remembers reports whether the claim's registration keeps anything about an object.
func (c *Claim) Remembers(object Object) bool {
	c.registration.mu.Lock()
	defer c.registration.mu.Unlock()
	return c.registration.slots[keyOf(object)] != nil
}
