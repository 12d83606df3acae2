package external_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
	"github.com/tenure-cp/tenure/test/kubetest"
)

// Both sources of external members are tested here, so that they share one API server.
var apiServer *kubetest.Cluster

const (
	agent = "sync"
	// bridgeUser has the roles that the manual gives, and no others.
	bridgeUser = "bridge"
)

func TestMain(m *testing.M) {
	ctx := context.Background()
	var err error
	if apiServer, err = kubetest.Start(ctx, kubetest.Config{}); err != nil {
		log.Fatal(err)
	}
	defer apiServer.Stop()
	if err := grantDocumentedRoles(ctx); err != nil {
		log.Panic(err)
	}
	m.Run()
}

func grantDocumentedRoles(ctx context.Context) error {
	page, err := os.ReadFile("../../../../../docs/guides/bridge-peers.md")
	if err != nil {
		return err
	}
	rbac := kubernetes.NewForConfigOrDie(apiServer.RESTConfig()).RbacV1()
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1) {
		var role rbacv1.ClusterRole
		if err := yaml.UnmarshalStrict(block[1], &role); err != nil {
			return err
		}
		if _, err := rbac.ClusterRoles().Create(ctx, &role, metav1.CreateOptions{}); err != nil {
			return err
		}
		if _, err := rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
			ObjectMeta: role.ObjectMeta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: bridgeUser}},
		}, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

func errorOf[T any](_ T, err error) error { return err }

// world is one test's Tenure and namespace, and its bridge's log.
type world struct {
	*testing.T
	server *servertest.Server
	tenure *agentclient.Client
	kube   kubernetes.Interface
	ns     string

	mu  sync.Mutex
	log strings.Builder
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, server: servertest.Start(t), kube: kubernetes.NewForConfigOrDie(apiServer.RESTConfig())}
	var err error
	w.tenure, err = agentclient.New(agentclient.Config{Endpoints: []string{w.server.GRPCAddr()}})
	w.must(err)
	t.Cleanup(func() { _ = w.tenure.Close() })
	ns, err := w.kube.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	w.must(err)
	w.ns = ns.Name
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(line)
}

func (w *world) logged() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.String()
}

func (w *world) logger() *slog.Logger { return slog.New(slog.NewTextHandler(w, nil)) }

func as(user string) *rest.Config {
	config := apiServer.RESTConfig()
	config.Impersonate.UserName = user
	return config
}

// start runs something until stop is called or the test ends.
func (w *world) start(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	result := make(chan error, 1)
	go func() { result <- run(ctx) }()
	stop = sync.OnceFunc(func() { cancel(); w.must(<-result) })
	w.Cleanup(stop)
	return stop
}

func (w *world) await(want string, get func() string) {
	w.Helper()
	deadline := time.Now().Add(25 * time.Second) // short of the drain timeout, so that a pause must be confirmed
	for got := get(); got != want; got = get() {
		if time.Now().After(deadline) {
			w.Fatalf("got %q, want %q; the bridge logged:\n%s", got, want, w.logged())
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (w *world) awaitLog(text string) {
	w.Helper()
	w.await(text, func() string { return regexp.MustCompile(regexp.QuoteMeta(text)).FindString(w.logged()) })
}

// members lists each member's name with one of its fields.
func members[T any](w *world, field func(*tenurev1.Member) T) func() string {
	return func() string {
		var all []string
		for m, err := range w.tenure.ListMembers(w.Context(), agentclient.MemberFilter{Agent: agent}) {
			if err != nil {
				return err.Error()
			}
			all = append(all, fmt.Sprint(m.GetName(), "=", field(m)))
		}
		slices.Sort(all)
		return strings.Join(all, " ")
	}
}

// join starts a member that speaks to Tenure itself.
func (w *world) join(name string, priority int32) (stop func()) {
	member, err := w.tenure.NewMember(agentclient.MemberConfig{Agent: agent, Name: name, Mode: tenurev1.Agent_SINGLE_ACTIVE, Priority: priority})
	w.must(err)
	return w.start(member.Start)
}
