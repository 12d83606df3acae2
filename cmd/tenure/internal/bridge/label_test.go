package bridge

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

func TestTheLabelAndEventsFollowTheOwner(t *testing.T) {
	w := newWorld(t)
	w.create("web", nil)
	w.start("configmaps")
	w.give("a", "", "ConfigMap")
	w.await("[a/]", w.marks("web"))
	w.await(`web Normal OwnerChanged x1: Now owned by agent "a" (POLICY_MATCHED)`, w.events)

	w.patch("web", `{"metadata":{"labels":null}}`)
	w.await("[a/]", w.marks("web"))
	w.stamp("web", "forger", 1)
	w.await("[a/]", w.marks("web"))

	w.stamp("web", "a", 1)
	w.give("b", "", "ConfigMap")
	w.await("[b/]", w.marks("web"))
	w.await(`Now owned by agent "b", in place of "a"`, w.events)

	w.stamp("web", "b", 2)
	w.ok(w.tenure.DeletePolicy(t.Context(), agentclient.PolicyName{Namespace: w.namespace, Name: "configmap"}, agentclient.DeletePolicyOptions{}))
	w.await("[/]", w.marks("web"))
	w.await(`No longer owned by agent "b"`, w.events)
	if events := w.events(); strings.Count(events, "\n") != 3 {
		t.Errorf("want one Event for each of three changes, got:\n%s", events)
	}
}

func TestWhichMarksOutlastAClaim(t *testing.T) {
	w := newWorld(t)
	member, err := w.tenure.NewMember(agentclient.MemberConfig{Agent: "a"})
	w.check(err)
	exit := w.background(member.Start)
	tokens := map[string]int64{}
	for _, name := range []string{"stamped", "released", "revoked", "unstamped"} {
		w.create(name, map[string]string{kube.AgentLabel: "a"})
		claim, err := member.Acquire(t.Context(), w.object(name))
		w.check(err)
		tokens[name] = claim.Token()
		if name != "unstamped" {
			w.stamp(name, "a", claim.Token())
		}
		switch name {
		case "released":
			w.check(claim.Release(t.Context()))
		case "revoked":
			held, err := w.tenure.GetClaim(t.Context(), w.object(name))
			w.check(err)
			w.ok(tenurev1.NewClaimServiceClient(w.tenure.Conn()).Revoke(t.Context(), &tenurev1.RevokeRequest{Object: held.GetObject(), Etag: held.GetEtag()}))
		}
	}
	exit()
	w.create("child", map[string]string{kube.AgentLabel: "a", kube.TokenLabel: "7", kube.ParentLabel: "p"})
	w.create("copy", map[string]string{kube.AgentLabel: "a"})

	w.start("configmaps")
	for _, name := range []string{"revoked", "unstamped", "copy"} {
		w.await("[/]", w.marks(name))
	}
	w.create("later", map[string]string{kube.AgentLabel: "a"}) // objects are looked at in order
	w.await("later Normal", w.events)
	tokens["child"] = 7
	for _, name := range []string{"stamped", "released", "child"} {
		if got, want := w.marks(name)(), fmt.Sprintf("[a/%d]", tokens[name]); got != want {
			t.Errorf("%s has %s, want %s", name, got, want)
		}
	}
}

func TestTheLabelHandsOnOnlyWhatWasStamped(t *testing.T) {
	w := newWorld(t)
	w.start("configmaps")
	for name, want := range map[string]error{"users": kube.ErrNotOurs, "stamped": nil} {
		w.create(name, nil)
		claim, err := w.member("a").Acquire(t.Context(), w.object(name))
		w.check(err)
		w.await("[a/]", w.marks(name))
		if name == "stamped" {
			w.stamp(name, "a", claim.Token())
		}
		w.check(claim.Release(t.Context()))
		claim, err = w.member("b").Acquire(t.Context(), w.object(name))
		w.check(err)
		w.await("[b/]", w.marks(name))

		fence, err := kube.NewFence(kube.Config{Tenure: w.tenure, Agent: "b", Cluster: "prod", REST: cluster.RESTConfig()})
		w.check(err)
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: name}}
		if err := fence.Stamp(kube.WithClaim(t.Context(), claim), object); !errors.Is(err, want) {
			t.Errorf("%s: the second agent's stamp got %v, want %v", name, err, want)
		}
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestALatePatchNeverUndoesAStamp(t *testing.T) {
	w := newWorld(t)
	w.create("web", nil)
	w.give("a", "", "ConfigMap")
	held, resume, status := make(chan struct{}), make(chan struct{}), make(chan int, 1)
	var first sync.Once
	config := cluster.RESTConfig()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			late := false
			if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/web") {
				first.Do(func() { late = true; close(held); <-resume })
			}
			reply, err := next.RoundTrip(r)
			if late && err == nil {
				status <- reply.StatusCode
			}
			return reply, err
		})
	})
	w.start("configmaps", as(config))

	<-held
	claim, err := w.member("b").Acquire(t.Context(), w.object("web"), agentclient.Preempt())
	if err == nil {
		w.stamp("web", "b", claim.Token())
	}
	close(resume)
	w.check(err)
	if got := <-status; got != http.StatusConflict {
		t.Errorf("the late patch got %d", got)
	}
	w.await(`Now owned by agent "b"`, w.events)
	if got, want := w.marks("web")(), fmt.Sprintf("[b/%d]", claim.Token()); got != want {
		t.Errorf("the marks are %s, want %s", got, want)
	}
}
