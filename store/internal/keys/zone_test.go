package keys

import (
	"slices"
	"testing"
)

// Replicas of two releases that disagreed here would let a decision miss a change of policy.
func TestZonesNeverMove(t *testing.T) {
	zone, all := Zone("apps", "deployment", "prod"), Zones("apps", "deployment")
	if zone != "z/202" || len(all) != 8 || !slices.Contains(all, zone) {
		t.Errorf("the zone is %s, of %s", zone, all)
	}
}
