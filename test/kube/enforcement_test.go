package kube

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
	"github.com/tenure-cp/tenure/server/servertest"
	"github.com/tenure-cp/tenure/test/kubetest"
)

const (
	owner    = "system:serviceaccount:agents:eu"
	rival    = "system:serviceaccount:agents:us"
	unlisted = "system:serviceaccount:elsewhere:us"
	person   = "developer"

	stamp       = `"tenure.internal/agent":"sync-us","tenure.internal/token":"9"`
	aspectStamp = `"tenure.internal/agent.dns":"sync-us","tenure.internal/token.dns":"9"`
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

// write is something done to a pod.
type write func(context.Context, typedcorev1.PodInterface, *corev1.Pod) error

func patch(body string, subresource ...string) write {
	return func(ctx context.Context, pods typedcorev1.PodInterface, pod *corev1.Pod) error {
		return errorOf(pods.Patch(ctx, pod.Name, types.MergePatchType, []byte(body), metav1.PatchOptions{}, subresource...))
	}
}

func label(labels string) write { return patch(`{"metadata":{"labels":{` + labels + `}}}`) }

func remove(ctx context.Context, pods typedcorev1.PodInterface, pod *corev1.Pod) error {
	return pods.Delete(ctx, pod.Name, metav1.DeleteOptions{})
}

// rivalsMayNot are the writes that only another agent is refused.
var rivalsMayNot = map[string]write{
	"patch":  patch(`{"spec":{"activeDeadlineSeconds":5}}`),
	"status": patch(`{"status":{"message":"mine"}}`, "status"),
	"delete": remove,
	"delete a collection": func(ctx context.Context, pods typedcorev1.PodInterface, pod *corev1.Pod) error {
		return pods.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "metadata.name=" + pod.Name})
	},
	"update": func(ctx context.Context, pods typedcorev1.PodInterface, pod *corev1.Pod) error {
		pod.Spec.Containers[0].Image = "other"
		return errorOf(pods.Update(ctx, pod, metav1.UpdateOptions{}))
	},
	"apply": func(ctx context.Context, pods typedcorev1.PodInterface, pod *corev1.Pod) error {
		body := fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Pod","metadata":{"name":%q},"spec":{"activeDeadlineSeconds":5}}`, pod.Name)
		return errorOf(pods.Patch(ctx, pod.Name, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: "test"}))
	},
	"drop the agent label":                label(`"tenure.internal/agent":null`),
	"drop every label":                    patch(`{"metadata":{"labels":null}}`),
	"change the token alone":              label(`"tenure.internal/token":"9"`),
	"stamp for a third agent":             label(`"tenure.internal/agent":"sync-ap","tenure.internal/token":"9"`),
	"stamp with no token":                 label(`"tenure.internal/agent":"sync-us","tenure.internal/token":null`),
	"stamp and add a label":               label(stamp + `,"tier":"front"`),
	"stamp and drop a label":              label(stamp + `,"app":null`),
	"stamp and add a finalizer":           patch(`{"metadata":{"labels":{` + stamp + `},"finalizers":["example.com/keep"]}}`),
	"stamp and drop an annotation":        patch(`{"metadata":{"labels":{` + stamp + `},"annotations":null}}`),
	"stamp and change the spec":           patch(`{"metadata":{"labels":{` + stamp + `}},"spec":{"activeDeadlineSeconds":5}}`),
	"stamp an aspect with no token":       label(`"tenure.internal/agent.dns":"sync-us"`),
	"stamp a third agent's aspect":        label(`"tenure.internal/agent.dns":"sync-ap","tenure.internal/token.dns":"9"`),
	"stamp an aspect, and add a label":    label(aspectStamp + `,"tier":"front"`),
	"stamp an aspect, and drop the owner": label(aspectStamp + `,"tenure.internal/agent":null`),
	"stamp through status":                patch(`{"metadata":{"labels":{`+stamp+`}}}`, "status"),
}

type cluster struct{ *kubetest.Cluster }

// config returns that of a user whom RBAC allows everything, so that a refusal is the policy's.
func (c cluster) config(user string) *rest.Config {
	config := c.RESTConfig()
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: []string{"system:masters"}}
	return config
}

func (c cluster) as(user string) kubernetes.Interface {
	return kubernetes.NewForConfigOrDie(c.config(user))
}

func owned() metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: "default", GenerateName: "web-", Annotations: map[string]string{"note": "kept"},
		Labels: map[string]string{kube.AgentLabel: "sync-eu", kube.TokenLabel: "1", "app": "web"},
	}
}

// try makes a new pod, and has a user do the writes to it in turn.
func (c cluster) try(t *testing.T, user string, meta metav1.ObjectMeta, writes ...write) error {
	t.Helper()
	pod := &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}}}
	pod, err := c.as(person).CoreV1().Pods(meta.Namespace).Create(t.Context(), pod, metav1.CreateOptions{})
	must(t, err)
	for _, do := range writes {
		if err := do(t.Context(), c.as(user).CoreV1().Pods(meta.Namespace), pod); err != nil {
			return err
		}
	}
	return nil
}

func refused(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "belongs to agent")
}

func (c cluster) enforce(t *testing.T) {
	manifest, err := os.ReadFile("../../deploy/enforcement.yaml")
	must(t, err)
	first, second, _ := strings.Cut(string(manifest), "\n---\n")
	var policy admissionv1.ValidatingAdmissionPolicy
	var binding admissionv1.ValidatingAdmissionPolicyBinding
	must(t, yaml.UnmarshalStrict([]byte(first), &policy))
	must(t, yaml.UnmarshalStrict([]byte(second), &binding))
	admin, ctx := c.as(person), t.Context()
	must(t, errorOf(admin.AdmissionregistrationV1().ValidatingAdmissionPolicies().Create(ctx, &policy, metav1.CreateOptions{})))
	must(t, errorOf(admin.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Create(ctx, &binding, metav1.CreateOptions{})))
	must(t, errorOf(admin.CoreV1().ConfigMaps("kube-system").Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "tenure-agents"}, Data: map[string]string{"agents.eu": "sync-eu", "agents.us": "sync-us"},
	}, metav1.CreateOptions{})))
	c.await(t, refused)
}

// await waits for the API server, which loads policies in the background, to answer the rival's delete as wanted.
func (c cluster) await(t *testing.T, wanted func(error) bool) {
	t.Helper()
	var last error
	if wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, 30*time.Second, true, func(context.Context) (bool, error) {
		last = c.try(t, rival, owned(), remove)
		return wanted(last), nil
	}) != nil {
		t.Fatalf("the rival's delete still gives %v", last)
	}
}

func TestEnforcement(t *testing.T) {
	apiServer, err := kubetest.Start(t.Context(), kubetest.Config{})
	must(t, err)
	defer apiServer.Stop()
	c := cluster{apiServer}
	c.enforce(t)

	for name, do := range rivalsMayNot {
		t.Run(name, func(t *testing.T) {
			if err := c.try(t, rival, owned(), do); !refused(err) {
				t.Errorf("the rival got %v, want the policy's refusal", err)
			}
			for _, user := range []string{owner, unlisted, person} {
				if err := c.try(t, user, owned(), do); err != nil {
					t.Errorf("%s got %v", user, err)
				}
			}
			if err := c.try(t, rival, metav1.ObjectMeta{Namespace: "default", GenerateName: "free-"}, do); err != nil {
				t.Errorf("on an object with no owner, the rival got %v", err)
			}
		})
	}
	t.Run("a stamp changes who is admitted", func(t *testing.T) {
		must(t, c.try(t, rival, owned(), label(stamp+`,"tenure.internal/parent":"abc","tenure.internal/holder.sync-us":"pod-1","tenure.internal/adopted":"sync-us"`), rivalsMayNot["status"], remove))
		if err := c.try(t, owner, owned(), label(stamp), remove); !refused(err) {
			t.Errorf("the former owner got %v, want the policy's refusal", err)
		}
	})
	t.Run("an aspect's holder writes beside the owner", func(t *testing.T) {
		must(t, c.try(t, rival, owned(), label(aspectStamp), rivalsMayNot["patch"], rivalsMayNot["status"], remove))
		must(t, c.try(t, owner, owned(), label(aspectStamp), rivalsMayNot["patch"], remove))
		must(t, c.try(t, rival, owned(), label(aspectStamp), label(`"tenure.internal/agent.dns":null,"tenure.internal/token.dns":null`)))
		for _, name := range []string{"drop the agent label", "change the token alone", "drop every label"} {
			if err := c.try(t, rival, owned(), label(aspectStamp), rivalsMayNot[name]); !refused(err) {
				t.Errorf("%s: the aspect's holder got %v, want the policy's refusal", name, err)
			}
		}
	})
	t.Run("the library takes an object over", func(t *testing.T) {
		if err := ownerDeletesAfterRival(t, c, ""); !refused(err) {
			t.Errorf("the former owner got %v, want the policy's refusal", err)
		}
	})
	t.Run("the library takes an aspect", func(t *testing.T) { must(t, ownerDeletesAfterRival(t, c, "dns")) })
	t.Run("without the ConfigMap nobody is refused", func(t *testing.T) {
		must(t, c.as(person).CoreV1().ConfigMaps("kube-system").Delete(t.Context(), "tenure-agents", metav1.DeleteOptions{}))
		c.await(t, func(err error) bool { return err == nil })
	})
}

// ownerDeletesAfterRival has the rival stamp and update an object through a fence, and returns the error of the first owner's delete.
func ownerDeletesAfterRival(t *testing.T, c cluster, aspect string) error {
	tenure, err := agentclient.New(agentclient.Config{Endpoints: []string{servertest.Start(t).GRPCAddr()}})
	must(t, err)
	defer tenure.Close()
	member, err := tenure.NewMember(agentclient.MemberConfig{Agent: "sync-us"})
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	stopped := make(chan error, 1)
	go func() { stopped <- member.Start(ctx) }()
	defer func() { cancel(); must(t, <-stopped) }()

	fence, err := kube.NewFence(kube.Config{Tenure: tenure, Agent: "sync-us", Aspect: aspect, REST: c.config(rival), Adopt: func(metav1.Object) bool { return true }})
	must(t, err)
	object, err := c.as(owner).CoreV1().ConfigMaps("default").Create(ctx, &corev1.ConfigMap{ObjectMeta: owned()}, metav1.CreateOptions{})
	must(t, err)
	id, err := fence.Identify(object)
	must(t, err)
	must(t, member.Do(ctx, id, func(ctx context.Context, claim *agentclient.Claim) error {
		ctx = kube.WithClaim(ctx, claim)
		if err := fence.Stamp(ctx, object); err != nil {
			return err
		}
		object.Data = map[string]string{"from": "us"}
		return errorOf(kubernetes.NewForConfigOrDie(fence.RESTConfig()).CoreV1().ConfigMaps("default").Update(ctx, object, metav1.UpdateOptions{}))
	}))
	return c.as(owner).CoreV1().ConfigMaps("default").Delete(ctx, object.Name, metav1.DeleteOptions{})
}
