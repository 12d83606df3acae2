package holds_test

import (
	"testing"

	"github.com/tenure-cp/tenure/agentclient/internal/holds"
)

func TestEventsCostNoAllocation(t *testing.T) {
	d := newDriver()
	d.run("acquire a web do")
	d.run("reply a web:5")
	hold := d.holds["web:5"]
	allocations := testing.AllocsPerRun(100, func() {
		d.machine.Apply(&holds.WorkRequested{Hold: hold})
		d.machine.Apply(&holds.WorkReturned{Hold: hold})
		d.machine.Apply(&holds.WatchOpened{Now: start})
	})
	if allocations != 0 {
		t.Errorf("three events cost %v allocations", allocations)
	}
}
