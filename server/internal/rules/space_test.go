package rules_test

import (
	"testing"
	"time"

	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/store/storeinfo"
)

func TestHistoryShortensAsTheQuotaRunsOut(t *testing.T) {
	for space, want := range map[storeinfo.Space]struct{ history, freeClaims time.Duration }{
		{Used: 99}:                            {time.Hour, time.Hour}, // etcd has not told its quota
		{Used: 50, Quota: 100}:                {time.Hour, time.Hour},
		{Used: 51, Quota: 100}:                {30 * time.Second, time.Hour},
		{Used: 71, Quota: 100}:                {time.Second, time.Hour},
		{Used: 80, Quota: 100}:                {time.Second, 10 * time.Second},
		{Used: 10, Quota: 100, Alarmed: true}: {time.Second, 10 * time.Second},
	} {
		history, freeClaims := rules.HistoryToKeep(space, time.Hour), rules.FreeClaimRetention(space, time.Hour)
		if history != want.history || freeClaims != want.freeClaims {
			t.Errorf("%+v keeps %s and %s, want %+v", space, history, freeClaims, want)
		}
	}
}

func TestAFullStoreDeletesOnlyRecordsThatHaveNothingButHistory(t *testing.T) {
	for name, c := range map[string]struct {
		record        *storev1.Record
		alarmed, want bool
	}{
		"free":               {&storev1.Record{}, true, true},
		"free, with room":    {&storev1.Record{}, false, false},
		"owned":              {&storev1.Record{Agent: "a"}, true, false},
		"reported":           {&storev1.Record{Facts: &storev1.Facts{}}, true, false},
		"no longer reported": {&storev1.Record{Facts: &storev1.Facts{ForgetTime: 1}}, true, true},
	} {
		if got := rules.DeleteInstead(rules.NewRecord(web, c.record), storeinfo.Space{Alarmed: c.alarmed}); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestWhenToDefragment(t *testing.T) {
	const mib, never = 1 << 20, 0
	tight := storeinfo.Space{Used: 850, File: 900, Quota: 1000}
	for name, c := range map[string]struct {
		space         storeinfo.Space
		unwaited      bool  // the last defragmentation came before the history was compacted
		records, left int64 // what the records need, and what was in use after the last defragmentation
		wantPass      int
	}{
		"quick, and gives much back":      {space: storeinfo.Space{Used: 10 * mib, File: 300 * mib, Quota: 2000 * mib}, wantPass: 1},
		"slow":                            {space: storeinfo.Space{Used: 100 * mib, File: 900 * mib, Quota: 2000 * mib}, wantPass: never},
		"ends an alarm":                   {space: storeinfo.Space{Used: 500, File: 900, Quota: 1000, Alarmed: true}, wantPass: 1},
		"prevents an alarm":               {space: storeinfo.Space{Used: 500, File: 1000, Quota: 1000}, wantPass: 1},
		"tight with half-empty pages":     {space: tight, records: 500, wantPass: 4},
		"tight with records":              {space: tight, records: 800, wantPass: never},
		"tight with what it cannot count": {space: tight, records: 500, left: 800, wantPass: never},
		"tight with what was history":     {space: tight, records: 500, left: 800, unwaited: true, wantPass: 4},
	} {
		var f rules.Fragmentation
		for !c.unwaited && !f.WorthRemoving(tight, func() int64 { return 0 }) {
			continue
		}
		f.Removed(storeinfo.Space{Used: c.left}, c.records)
		got := never
		for pass := 1; pass <= 10 && got == never; pass++ {
			if f.WorthRemoving(c.space, func() int64 { return c.records }) {
				got = pass
			}
		}
		if got != c.wantPass {
			t.Errorf("%s: it began in pass %d, want %d", name, got, c.wantPass)
		}
	}
}
