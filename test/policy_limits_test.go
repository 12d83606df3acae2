package test

import (
	"fmt"
	"slices"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

func policyLimits(c *client) []limit {
	// Each policy has an agent and a config of its own, which makes the most writes.
	many := func(prefix string, n, configSize int) error {
		var policies []*tenurev1.Policy
		for i := range n {
			p := policyFor(fmt.Sprint(prefix, i), fmt.Sprint(prefix, i))
			p.Config, p.Selectors[0].Kind = configOf(configSize+i), "Limited"
			policies = append(policies, p)
		}
		return c.applyPolicies(policies...)
	}
	selecting := func(name string, selectors ...*tenurev1.Selector) error {
		return c.applyPolicies(&tenurev1.Policy{Name: name, Agent: "a", Selectors: selectors})
	}
	kind := &tenurev1.Selector{Kind: "Limited"}
	return []limit{
		{"policies", "policies", 100, func(n int) error { return many("small-", n, 1) }},
		{"policies as stored", "policies", 16, func(n int) error { return many(fmt.Sprint("large-", n, "-"), n, 63<<10) }},
		{"policy name", "policies[0].name", 253, func(n int) error { return selecting(filler(n), kind) }},
		{"selectors", "policies[0].selectors", 64, func(n int) error { return selecting("p", slices.Repeat([]*tenurev1.Selector{kind}, n)...) }},
		{"label tests", "policies[0].selectors[0].labelSelector", 256, func(n int) error {
			return selecting("p", &tenurev1.Selector{Kind: "Limited", LabelSelector: &tenurev1.LabelSelector{MatchLabels: manyLabels(n)}})
		}},
		{"activation ID", "requestId", 253, func(n int) error {
			return errOf(c.ActivatePolicy(c.ctx, &tenurev1.ActivatePolicyRequest{Name: "p", RequestId: filler(n)}))
		}},
	}
}

func reportLimits(c *client) []limit {
	type item = tenurev1.ReportObjectsRequest_Item
	web := object("reported")
	return []limit{
		{"reported objects", "objects", 1000, func(n int) error { return c.report(reportItems(n)...) }},
		{"uid", "objects[0].uid", 253, func(n int) error { return c.report(&item{Object: web, Uid: filler(n)}) }},
		{"fingerprint", "objects[0].fingerprint", 1024, func(n int) error { return c.report(&item{Object: web, Fingerprint: filler(n)}) }},
		{"labels", "objects[0].labels", 256, func(n int) error { return c.report(&item{Object: web, Labels: manyLabels(n)}) }},
		{"label bytes", "objects[0].labels", 32 << 10, func(n int) error {
			return c.report(&item{Object: web, Labels: map[string]string{"k": filler(n - 1)}})
		}},
	}
}

func manyLabels(n int) map[string]string {
	labels := map[string]string{}
	for i := range n {
		labels[fmt.Sprint("k", i)] = "v"
	}
	return labels
}
