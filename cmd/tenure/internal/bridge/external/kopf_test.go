package external_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/bridge/kopf"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const (
	current = "kopf.dev"
	older   = "zalando.org"
)

func (w *world) create(resource schema.GroupVersionResource, namespace, manifest string) error {
	var object unstructured.Unstructured
	w.must(object.UnmarshalJSON([]byte(manifest)))
	return errorOf(dynamic.NewForConfigOrDie(apiServer.RESTConfig()).Resource(resource).Namespace(namespace).Create(w.Context(), &object, metav1.CreateOptions{}))
}

// peering is Kopf's side of a test.
type peering struct {
	*world
	target  kopf.Target
	kind    string
	scope   string
	objects map[string]dynamic.ResourceInterface // by group
}

func newPeering(t *testing.T, scope string, groups ...string) *peering {
	w := newWorld(t)
	p := &peering{w, kopf.Target{Agent: agent, Name: w.ns}, "ClusterKopfPeering", scope, map[string]dynamic.ResourceInterface{}}
	if scope == "Namespaced" {
		p.kind, p.target.Namespace = "KopfPeering", w.ns
	}
	for _, group := range groups {
		p.install(group)
	}
	return p
}

// install creates the peering object in a group, and its CRD if no test has yet.
func (p *peering) install(group string) {
	resource := schema.GroupVersionResource{Group: group, Version: "v1", Resource: strings.ToLower(p.kind) + "s"}
	err := p.create(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}, "", fmt.Sprintf(`{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "%s"},
		"spec": {"group": %q, "scope": %q, "names": {"kind": %q, "plural": %q}, "versions": [{"name": "v1", "served": true, "storage": true,
			"schema": {"openAPIV3Schema": {"type": "object", "properties": {"status": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}}}]}}`,
		resource.GroupResource(), group, p.scope, p.kind, resource.Resource))
	if !apierrors.IsAlreadyExists(err) {
		p.must(err)
	}
	p.await("<nil>", func() string {
		return fmt.Sprint(p.create(resource, p.target.Namespace, fmt.Sprintf(`{"apiVersion":"%s/v1","kind":%q,"metadata":{"name":%q}}`, group, p.kind, p.ns)))
	})
	p.objects[group] = dynamic.NewForConfigOrDie(apiServer.RESTConfig()).Resource(resource).Namespace(p.target.Namespace)
}

func (p *peering) bridge(user string) (stop func()) {
	return p.start(func(ctx context.Context) error {
		return kopf.Run(ctx, kopf.Config{Target: p.target, Kube: as(user), Tenure: p.tenure, Logger: p.logger()})
	})
}

func alive(priority, lifetime int) string {
	return fmt.Sprintf(`{"priority":%d,"lifetime":%d,"lastseen":%q}`, priority, lifetime, time.Now().UTC().Format("2006-01-02T15:04:05.000000"))
}

// touch writes an entry as Kopf does, in the groups given or else in all.
func (p *peering) touch(identity, entry string, groups ...string) {
	for group, object := range p.objects {
		if len(groups) == 0 || slices.Contains(groups, group) {
			patch := fmt.Appendf(nil, `{"status":{%q:%s}}`, identity, entry)
			p.must(errorOf(object.Patch(p.Context(), p.ns, types.MergePatchType, patch, metav1.PatchOptions{})))
		}
	}
}

// running applies Kopf's rule to one group's object, and returns the peers that it does not pause.
func (p *peering) running(group string) []string {
	object, err := p.objects[group].Get(p.Context(), p.ns, metav1.GetOptions{})
	p.must(err)
	raw, err := json.Marshal(object.Object["status"])
	p.must(err)
	var status map[string]struct {
		Priority, Lifetime int
		LastSeen           string
	}
	_ = json.Unmarshal(raw, &status) // A malformed entry is left with no time, and so is dead.
	live := map[string]int{}
	for identity, e := range status {
		seen, _ := time.Parse("2006-01-02T15:04:05", strings.TrimSuffix(e.LastSeen, "+00:00"))
		if time.Since(seen) < time.Duration(e.Lifetime)*time.Second {
			live[identity] = e.Priority
		}
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(live)), func(identity string) bool {
		for other, priority := range live {
			if other != identity && priority >= live[identity] {
				return true
			}
		}
		return strings.HasPrefix(identity, "tenure.internal/")
	})
}

// want waits for the members' activities, and for the peers that Kopf lets run in any group.
func (p *peering) want(activities, running string) {
	p.Helper()
	p.await(activities+"; "+running, func() string {
		var all []string
		for group := range p.objects {
			all = append(all, p.running(group)...)
		}
		slices.Sort(all)
		return members(p.world, (*tenurev1.Member).GetActivity)() + "; " + strings.Join(slices.Compact(all), " ")
	})
}

// This test is not parallel, so it runs before any other has installed a CRD.
func TestKopfGroupsInstalledLater(t *testing.T) {
	p := newPeering(t, "Cluster")
	p.bridge(bridgeUser)
	p.awaitLog("neither kopf.dev nor zalando.org has clusterkopfpeerings")
	p.install(older)
	p.touch("old", alive(10, 600))
	p.want("old=ACTIVE", "old")
	// The two cannot see each other, so the bridge must pause the lower.
	p.install(current)
	p.touch("new", alive(20, 600), current)
	p.want("new=ACTIVE old=PAUSED", "new")
	p.touch("new", "null")
	p.want("old=ACTIVE", "old")
}

func TestKopfHighestPriorityWorks(t *testing.T) {
	t.Parallel()
	for _, scope := range []string{"Cluster", "Namespaced"} {
		for _, groups := range [][]string{{current}, {older}, {current, older}} {
			t.Run(scope+" in "+strings.Join(groups, " and "), func(t *testing.T) {
				t.Parallel()
				p := newPeering(t, scope, groups...)
				p.touch("pod", alive(100, 600))
				p.join("low", 50)
				p.bridge(bridgeUser)
				p.want("low=PAUSED pod=ACTIVE", "pod")
				leave := p.join("high", 200)
				p.want("high=ACTIVE low=PAUSED pod=PAUSED", "")
				leave()
				p.want("low=PAUSED pod=ACTIVE", "pod")
				p.touch("pod", "null")
				p.want("low=ACTIVE", "")
			})
		}
	}
}

func TestKopfTieNeverStopsBoth(t *testing.T) {
	t.Parallel()
	p := newPeering(t, "Namespaced", current)
	leave := p.join("go", 0)
	p.want("go=ACTIVE", "")
	p.bridge(bridgeUser)
	p.touch("pod", alive(0, 600))
	p.want("go=ACTIVE pod=PAUSED", "")
	leave()
	p.want("pod=ACTIVE", "pod")
	p.join("go", 0)
	p.touch("witness", alive(-1, 600)) // Its member shows that the bridge has been round again.
	p.want("go=PAUSED pod=ACTIVE witness=PAUSED", "pod")
	p.touch("twin", alive(0, 600))
	p.want("go=ACTIVE pod=PAUSED twin=PAUSED witness=PAUSED", "")
}

func TestKopfEmptyPeeringCreatesTheAgent(t *testing.T) {
	t.Parallel()
	for _, open := range []bool{false, true} {
		t.Run(fmt.Sprint("named by a policy: ", open), func(t *testing.T) {
			t.Parallel()
			p := newPeering(t, "Namespaced", current)
			if open {
				policy := &tenurev1.Policy{Name: "all", Agent: agent, Selectors: []*tenurev1.Selector{{Kind: "ConfigMap"}}}
				p.must(errorOf(p.tenure.ApplyPolicies(t.Context(), []*tenurev1.Policy{policy}, agentclient.ApplyOptions{})))
			}
			p.bridge(bridgeUser)
			p.await("SINGLE_ACTIVE", func() string {
				got, _ := p.tenure.GetAgent(t.Context(), agent)
				return got.GetMode().String()
			})
			p.want("", "")
			modeless, err := p.tenure.NewMember(agentclient.MemberConfig{Agent: agent, Name: "go", Priority: 5})
			p.must(err)
			p.start(modeless.Start)
			p.touch("pod", alive(0, 600))
			p.want("go=ACTIVE pod=PAUSED", "")
		})
	}
}

func TestKopfTiedPeersAreBothPaused(t *testing.T) {
	t.Parallel()
	p := newPeering(t, "Namespaced", current, older)
	p.touch("a", alive(10, 600), current)
	p.touch("apart", alive(1, 600), older)
	p.join("low", 5)
	p.bridge(bridgeUser)
	p.want("a=ACTIVE apart=PAUSED low=PAUSED", "a")
	p.touch("b", alive(10, 600), current)
	p.want("a=PAUSED apart=PAUSED b=PAUSED low=PAUSED tenure.internal/tie/10=ACTIVE", "")
	leave := p.join("high", 20)
	p.want("a=PAUSED apart=PAUSED b=PAUSED high=ACTIVE low=PAUSED tenure.internal/tie/10=PAUSED", "")
	leave()
	p.want("a=PAUSED apart=PAUSED b=PAUSED low=PAUSED tenure.internal/tie/10=ACTIVE", "")
	p.touch("a", "null")
	p.want("apart=PAUSED b=ACTIVE low=PAUSED", "b")
}

func TestKopfPrioritiesBeyond32Bits(t *testing.T) {
	t.Parallel()
	p := newPeering(t, "Namespaced", current, older)
	leave := p.join("go", math.MaxInt32)
	p.want("go=ACTIVE", "")
	p.touch("first", alive(1<<60, 600), current)
	p.bridge(bridgeUser)
	p.want("first=PAUSED go=ACTIVE", "")
	leave()
	p.want("first=ACTIVE", "first")
	p.touch("second", alive(1<<60+1, 600), current)
	p.want("first=PAUSED second=ACTIVE", "second")
	p.touch("third", alive(1<<61, 600), older)
	p.want("first=PAUSED second=PAUSED third=ACTIVE", "third")
}

func TestKopfFreezePausesBothSides(t *testing.T) {
	t.Parallel()
	p := newPeering(t, "Cluster", current, older)
	p.touch("pod", alive(10, 600))
	p.join("go", 5)
	p.bridge(bridgeUser)
	p.want("go=PAUSED pod=ACTIVE", "pod")

	freeze := func(below *int32) {
		p.must(errorOf(p.tenure.Freeze(t.Context(), agent, agentclient.Freeze{Duration: time.Hour, BelowPriority: below})))
	}
	freeze(nil)
	p.want("go=PAUSED pod=PAUSED", "")
	freeze(new(int32(10)))
	p.want("go=PAUSED pod=ACTIVE", "pod")
	freeze(new(int32(11)))
	p.want("go=PAUSED pod=PAUSED", "")
	p.must(errorOf(p.tenure.Resume(t.Context(), agent)))
	p.want("go=PAUSED pod=ACTIVE", "pod")

	p.touch("me@laptop", alive(100, 600))
	p.want("go=PAUSED me@laptop=ACTIVE pod=PAUSED", "me@laptop")
	p.touch("me@laptop", alive(100, 2)) // Nobody removes it.
	p.want("go=PAUSED pod=ACTIVE", "pod")
}

func TestKopfMembersOutlastBridgeAndFaults(t *testing.T) {
	t.Parallel()
	p := newPeering(t, "Namespaced", current)
	p.touch("pod", alive(10, 600))
	p.touch("leaver", alive(1, 600))
	p.touch("broken", `{"lastseen":"yesterday"}`)
	stop := p.bridge(bridgeUser)
	p.want("leaver=PAUSED pod=ACTIVE", "pod")
	p.awaitLog(`entry \"broken\"`)
	grants := members(p.world, func(m *tenurev1.Member) string { return fmt.Sprint(m.GetUid(), m.GetActiveToken()) })
	_, before, _ := strings.Cut(grants(), " ")
	stop()

	p.touch("leaver", "null")
	stop = p.bridge("stranger")
	p.awaitLog("missing permission to get kopfpeerings.kopf.dev")
	p.want("leaver=PAUSED pod=ACTIVE", "pod")
	stop()

	p.server.Stop()
	p.bridge(bridgeUser)
	p.awaitLog("no Tenure server answered")
	p.server.Restart()
	p.await(before, grants)
}

func TestKopfNeedsSingleActive(t *testing.T) {
	t.Parallel()
	p := newPeering(t, "Cluster", current)
	p.must(errorOf(p.tenure.ApplyAgent(t.Context(), &tenurev1.Agent{Name: agent, Mode: tenurev1.Agent_SHARDED}, agentclient.ApplyOptions{})))
	p.bridge(bridgeUser)
	p.awaitLog("is SHARDED, and Kopf peering needs SINGLE_ACTIVE")
}
