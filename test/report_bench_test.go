package test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

// BenchmarkReport reports batches of new objects through a real server. One policy matches each object.
func BenchmarkReport(b *testing.B) {
	for _, shape := range []struct {
		name   string
		labels func(app string) map[string]string // nil selects by name
	}{
		{"name", func(string) map[string]string { return nil }},
		{"label", func(app string) map[string]string { return map[string]string{"app": app} }},
		// The shared key sorts first, which is the worst case for an index that takes a selector's first label.
		{"shared-label", func(app string) map[string]string { return map[string]string{"env": "prod", "service": app} }},
	} {
		for _, policies := range []int{100, 10_000} {
			b.Run(fmt.Sprintf("by=%s/policies=%d", shape.name, policies), func(b *testing.B) {
				benchmarkReport(b, policies, shape.labels, nil)
			})
		}
	}
}

// BenchmarkReportBesideEdits does the same while a policy that matches none of the objects is edited again and again.
func BenchmarkReportBesideEdits(b *testing.B) {
	byName := func(string) map[string]string { return nil }
	b.Run("none", func(b *testing.B) { benchmarkReport(b, 100, byName, nil) })
	b.Run("another-kind", func(b *testing.B) { benchmarkReport(b, 100, byName, &tenurev1.Selector{Kind: "Secret"}) })
	b.Run("another-namespace", func(b *testing.B) {
		benchmarkReport(b, 100, byName, &tenurev1.Selector{Kind: "ConfigMap", Namespace: "other"})
	})
	b.Run("another-name", func(b *testing.B) {
		benchmarkReport(b, 100, byName, &tenurev1.Selector{Kind: "ConfigMap", Name: "other"})
	})
}

// keepEditing edits a policy without a pause, until the benchmark ends.
func keepEditing(b *testing.B, client *agentclient.Client, selector *tenurev1.Selector) {
	var editing sync.WaitGroup
	b.Cleanup(editing.Wait)
	editing.Go(func() {
		for priority := int32(0); b.Context().Err() == nil; priority++ {
			edited := []*tenurev1.Policy{{Name: "edited", Agent: "a", Priority: priority, Selectors: []*tenurev1.Selector{selector}}}
			if _, err := client.ApplyPolicies(b.Context(), edited, agentclient.ApplyOptions{}); err != nil && b.Context().Err() == nil {
				b.Error(err)
			}
		}
	})
}

func benchmarkReport(b *testing.B, policies int, labels func(app string) map[string]string, edited *tenurev1.Selector) {
	client, err := agentclient.New(agentclient.Config{Endpoints: []string{servertest.Start(b).GRPCAddr()}})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = client.Close() })
	app := func(i int) string { return fmt.Sprint("app-", i%policies) }

	all := make([]*tenurev1.Policy, policies)
	for i := range all {
		selector := &tenurev1.Selector{Kind: "ConfigMap", Name: app(i)}
		if match := labels(app(i)); match != nil {
			selector.Name, selector.LabelSelector = "", &tenurev1.LabelSelector{MatchLabels: match}
		}
		all[i] = &tenurev1.Policy{Name: app(i), Agent: "a", Selectors: []*tenurev1.Selector{selector}}
	}
	for part := range slices.Chunk(all, 100) {
		if _, err := client.ApplyPolicies(b.Context(), part, agentclient.ApplyOptions{}); err != nil {
			b.Fatal(err)
		}
	}

	if edited != nil {
		keepEditing(b, client, edited)
	}
	batch, reported := make([]agentclient.Facts, 100), 0
	for b.Loop() {
		for i := range batch {
			// Names repeat, so the namespace is what makes the object new.
			o := agentclient.Object{Kind: "ConfigMap", Namespace: fmt.Sprint("ns-", reported/policies), Name: app(reported)}
			batch[i] = agentclient.Facts{Object: o, Labels: labels(o.Name)}
			reported++
		}
		if err := client.ReportObjects(b.Context(), batch); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(reported)/b.Elapsed().Seconds(), "objects/s")

	last := batch[len(batch)-1].Object
	if claim, err := client.GetClaim(b.Context(), last); err != nil || claim.GetPolicy().GetName() != last.Name {
		b.Fatalf("got %v and error %v, want the claim of policy %s", claim, err, last.Name)
	}
}
