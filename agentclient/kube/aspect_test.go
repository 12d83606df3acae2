package kube_test

import (
	"maps"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
)

func TestEachAspectIsFencedByItsOwnMarks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	asDNS := func(config *kube.Config) { config.Aspect = "dns" }
	owner, former, dns := w.join("a"), w.join("dns", adoptAll, asDNS), w.join("dns", asDNS)
	for name, write := range everyWrite {
		ownersCtx, ownersClaim := owner.make(name)
		formersCtx, formersClaim := former.hold(w.deployment(name))
		ok(t, former.Stamp(formersCtx, w.deployment(name)))
		ok(t, formersClaim.Release(w.ctx))
		ctx, _ := dns.hold(w.deployment(name))
		stamped := w.deployment(name)
		ok(t, dns.Stamp(ctx, stamped))
		wantError(t, write(newWriter(formersCtx, former.RESTConfig(), w.deployment(name))), agentclient.ErrStaleToken)

		ok(t, everyWrite["merge-null"](newWriter(ownersCtx, owner.RESTConfig(), w.deployment(name))))
		ok(t, write(newWriter(ctx, dns.RESTConfig(), w.deployment(name))))
		if strings.HasPrefix(name, "delete") {
			continue
		}
		after := w.read(name)
		owner.wantMarks(after, ownersClaim, false)
		if !maps.Equal(after.Labels, stamped.Labels) || !dns.Owns(after) || !dns.Selector().Matches(labels.Set(after.Labels)) {
			t.Errorf("%s: the labels went from %v to %v", name, stamped.Labels, after.Labels)
		}
	}
}
