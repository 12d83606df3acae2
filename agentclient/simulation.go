//go:build simulation

package agentclient

// SimulateClockRate makes the members of a new client time their leases by a clock that runs at this rate.
func (c *Client) SimulateClockRate(rate float64) { c.clockRate = rate }
