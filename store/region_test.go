package store

import (
	"slices"
	"testing"

	"github.com/tenure-cp/tenure/api"
	storev1 "github.com/tenure-cp/tenure/gen/tenure/store/v1"
)

func TestRegionYieldsWhatAScanWould(t *testing.T) {
	s := startStore(t, startEtcd(t))
	// Parts that are prefixes of each other, that need escaping, and that sort on either side of "/".
	parts := []string{"", "a", "a-b", "a/b", "ab", "é%"}
	snapshot := must(s.Sync(t.Context()))
	var txs []*Tx
	for _, kind := range []string{"job", "jobs"} {
		for _, cluster := range parts[1:] {
			for _, namespace := range parts {
				for _, name := range parts[1:] {
					tx := snapshot.Begin()
					tx.PutRecord(ObjectKey(api.Object{Kind: kind, Cluster: cluster, Namespace: namespace, Name: name}), &storev1.Record{Agent: "a"})
					txs = append(txs, tx)
				}
			}
		}
	}
	mustCommit(t, s, txs...)
	snapshot = must(s.Sync(t.Context()))

	allows := func(want, got string) bool { return want == "" || want == got }
	for _, cluster := range parts {
		for _, namespace := range parts {
			for _, name := range parts {
				var want []*Entry
				for e := range snapshot.Entries(Query{}) {
					if o := e.Key.Object(); o.Kind == "job" && allows(cluster, o.Cluster) && allows(namespace, o.Namespace) && allows(name, o.Name) {
						want = append(want, e)
					}
				}
				region := &storev1.Region{Kind: "job", Cluster: cluster, Namespace: namespace, Name: name}
				if got := slices.Collect(snapshot.Region(region)); len(want) == 0 || !slices.Equal(got, want) {
					t.Errorf("%v has %d records, want %d", region, len(got), len(want))
				}
			}
		}
	}
}
