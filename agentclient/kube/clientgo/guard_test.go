package clientgo_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
	"github.com/tenure-cp/tenure/agentclient/kube/clientgo"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/quotes"
	"github.com/tenure-cp/tenure/server/servertest"
	"github.com/tenure-cp/tenure/test/kubetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestGuideQuotesTheExample(t *testing.T) { quotes.Check(t, "client-go.md", "example_test.go") }

func TestReplicasShareAWorkqueuesObjects(t *testing.T) {
	cluster, err := kubetest.Start(t.Context(), kubetest.Config{})
	must(t, err)
	t.Cleanup(cluster.Stop)
	address := servertest.Start(t).GRPCAddr()
	t.Setenv("TENURE_ENDPOINTS", address)
	tenure, err := agentclient.New(agentclient.Config{Endpoints: []string{address}})
	must(t, err)
	t.Cleanup(func() { tenure.Close() })
	user := kubernetes.NewForConfigOrDie(cluster.RESTConfig()).CoreV1().ConfigMaps(metav1.NamespaceDefault)

	start := func(pod string) (c *controller, stop func()) {
		c, err := newController(cluster.RESTConfig(), pod)
		must(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error, 1)
		go func() { done <- c.run(ctx) }()
		stop = sync.OnceFunc(func() { cancel(); must(t, <-done) })
		t.Cleanup(stop)
		return c, stop
	}
	// awaitSigned returns the name of one object of each replica, once each object is signed by its holder and has no other claim.
	awaitSigned := func(objects, replicas int) (examples map[string]string) {
		t.Helper()
		must(t, wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			examples = map[string]string{}
			signed := 0
			for claim, err := range tenure.ListClaims(ctx, agentclient.ClaimFilter{}) {
				must(t, err)
				object, err := user.Get(ctx, claim.GetObject().GetName(), metav1.GetOptions{})
				if err != nil || object.Data["by"] == "" || object.Data["by"] != claim.GetMemberName() {
					return false, nil
				}
				examples[claim.GetMemberName()] = object.Name
				signed++
			}
			return signed == objects && len(examples) == replicas, nil
		}))
		return examples
	}

	const objects = 20
	for i := range objects {
		_, err := user.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("object-", i)}}, metav1.CreateOptions{})
		must(t, err)
	}
	_, stopFirst := start("first")
	awaitSigned(objects, 1)
	second, _ := start("second")
	firsts := awaitSigned(objects, 2)["first"]

	must(t, second.guard.Touch(t.Context(), cache.NewObjectName(metav1.NamespaceDefault, firsts)))
	if touched, err := user.Get(t.Context(), firsts, metav1.GetOptions{}); err != nil || len(touched.Annotations) != 1 {
		t.Errorf("after a touch, got %v and %v", touched, err)
	}
	must(t, second.guard.Do(t.Context(), cache.NewObjectName("", "impossible"), func(context.Context, cache.ObjectName) error {
		return fmt.Errorf("a ConfigMap with no namespace was synced")
	}))
	about := metav1.ObjectMeta{Name: "no-claim", Namespace: metav1.NamespaceDefault}
	event := &corev1.Event{ObjectMeta: about, InvolvedObject: corev1.ObjectReference{Namespace: about.Namespace}}
	_, err = second.clients.CoreV1().Events(about.Namespace).Create(t.Context(), event, metav1.CreateOptions{})
	must(t, err)
	if _, err := second.clients.CoreV1().ConfigMaps(about.Namespace).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: about}, metav1.CreateOptions{}); !errors.Is(err, kube.ErrUnfenced) {
		t.Errorf("a write with no claim got %v", err)
	}
	if err := second.guard.Run(t.Context(), nil, nil); err == nil {
		t.Error("a guard ran twice")
	}
	stopFirst()
	must(t, user.Delete(t.Context(), firsts, metav1.DeleteOptions{}))
	awaitSigned(objects-1, 1)
}

func TestABadConfigNamesItsField(t *testing.T) {
	tenure, err := agentclient.New(agentclient.Config{Endpoints: []string{servertest.Start(t).GRPCAddr()}})
	must(t, err)
	defer tenure.Close()
	t.Setenv("TENURE_ENDPOINTS", "")
	type unknown struct{ corev1.Pod }
	member, cluster := agentclient.MemberConfig{Agent: "a"}, &rest.Config{Host: "https://cluster.invalid"}
	for want, config := range map[string]clientgo.Config{
		"REST and Kind":    {Tenure: tenure, REST: cluster},
		"TENURE_ENDPOINTS": {REST: cluster, Kind: &corev1.Pod{}, Member: member},
		"agent":            {Tenure: tenure, REST: cluster, Kind: &corev1.Pod{}},
		"Config.Scheme":    {Tenure: tenure, REST: cluster, Kind: &unknown{}, Member: member},
		"Mode to SHARDED":  {Tenure: tenure, REST: cluster, Kind: &corev1.Pod{}, Member: member, ShardKey: metav1.Object.GetNamespace},
	} {
		if _, err := clientgo.NewGuard(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
