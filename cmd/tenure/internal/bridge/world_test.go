package bridge

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
	"github.com/tenure-cp/tenure/test/kubetest"
)

var cluster *kubetest.Cluster

func TestMain(m *testing.M) {
	var err error
	if cluster, err = kubetest.Start(context.Background(), kubetest.Config{}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	cluster.Stop()
	os.Exit(code)
}

// world is a Tenure server and a namespace. Its tests run in turn, since a bridge labels the whole cluster.
type world struct {
	*testing.T
	server    *servertest.Server
	tenure    *agentclient.Client
	kube      kubernetes.Interface
	namespace string
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, server: servertest.Start(t), kube: kubernetes.NewForConfigOrDie(cluster.RESTConfig()), namespace: strings.ToLower(rand.Text())}
	w.tenure = w.connect()
	w.ok(w.kube.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}}, metav1.CreateOptions{}))
	configMaps := w.kube.CoreV1().ConfigMaps(w.namespace)
	t.Cleanup(func() {
		w.check(configMaps.DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	})
	return w
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) ok(_ any, err error) {
	w.Helper()
	w.check(err)
}

func (w *world) connect(options ...grpc.DialOption) *agentclient.Client {
	client, err := agentclient.New(agentclient.Config{Endpoints: []string{w.server.GRPCAddr()}, DialOptions: options})
	w.check(err)
	w.Cleanup(func() { client.Close() })
	return client
}

// await waits until what get returns contains want.
func (w *world) await(want string, get func() string) {
	w.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if got := get(); strings.Contains(got, want) {
			return
		} else if time.Now().After(deadline) {
			w.Fatalf("got %q, want %q in it", got, want)
		}
	}
}

// background runs until the returned function is called, or the test ends.
func (w *world) background(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() { cancel(); w.check(<-done) })
	w.Cleanup(stop)
	return stop
}

// transcript is text that a bridge writes while a test reads it.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

type replica struct {
	stop      func()
	readyz    func() string // the status, then the body
	metrics   func() string
	log, sent transcript
}

func (w *world) start(resources string, adjust ...func(*Config)) *replica {
	r := &replica{}
	config := Config{
		Cluster: "prod", Kube: cluster.RESTConfig(),
		Logger: slog.New(slog.NewTextHandler(io.MultiWriter(&r.log, w.Output()), nil)),
		Tenure: w.connect(grpc.WithChainUnaryInterceptor(func(
			ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
		) error {
			if strings.Contains(method, "ObjectService") {
				fmt.Fprintln(&r.sent, request)
			}
			return invoke(ctx, method, request, reply, conn, options...)
		})),
	}
	for text := range strings.SplitSeq(resources, ",") {
		resource, err := ParseResource(text)
		w.check(err)
		config.Resources = append(config.Resources, resource)
	}
	for _, f := range adjust {
		f(&config)
	}
	b, err := New(config)
	w.check(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.check(err)
	r.stop = w.background(func(ctx context.Context) error { return b.Run(ctx, listener) })
	get := func(path string) string {
		reply, err := http.Get("http://" + listener.Addr().String() + path)
		w.check(err)
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		w.check(err)
		return fmt.Sprintf("%d %s", reply.StatusCode, body)
	}
	r.readyz = func() string { return get("/readyz") }
	r.metrics = func() string { return get("/metrics") }
	return r
}

func as(config *rest.Config) func(*Config) { return func(c *Config) { c.Kube = config } }

func (w *world) object(name string) agentclient.Object {
	return agentclient.Object{Cluster: "prod", Kind: "ConfigMap", Namespace: w.namespace, Name: name}
}

func (w *world) create(name string, labels map[string]string) {
	w.ok(w.kube.CoreV1().ConfigMaps(w.namespace).Create(w.Context(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}, metav1.CreateOptions{}))
}

func (w *world) patch(name, patch string) {
	w.ok(w.kube.CoreV1().ConfigMaps(w.namespace).Patch(w.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}))
}

func (w *world) stamp(name, agent string, token int64) {
	w.patch(name, fmt.Sprintf(`{"metadata":{"labels":{%q:%q,%q:"%d"}}}`, kube.AgentLabel, agent, kube.TokenLabel, token))
}

func (w *world) delete(name string) {
	w.check(w.kube.CoreV1().ConfigMaps(w.namespace).Delete(w.Context(), name, metav1.DeleteOptions{}))
}

// install creates an object of any resource, which is written RESOURCE.VERSION.GROUP.
func (w *world) install(resource, namespace, manifest string) (remove func()) {
	var object unstructured.Unstructured
	w.check(yaml.Unmarshal([]byte(manifest), &object))
	gvr, _ := schema.ParseResourceArg(resource)
	client := dynamic.NewForConfigOrDie(cluster.RESTConfig()).Resource(*gvr).Namespace(namespace)
	w.ok(client.Create(w.Context(), &object, metav1.CreateOptions{}))
	remove = sync.OnceFunc(func() { w.check(client.Delete(context.Background(), object.GetName(), metav1.DeleteOptions{})) })
	w.Cleanup(remove)
	return remove
}

func (w *world) facts(object agentclient.Object) func() string {
	return func() string {
		reply, err := w.tenure.Explain(w.Context(), object)
		w.check(err)
		return fmt.Sprintf("reported=%t %v", reply.GetClaim().GetReported(), reply.GetLabels())
	}
}

// marks gives "[AGENT/TOKEN]".
func (w *world) marks(name string) func() string {
	return func() string {
		object, err := w.kube.CoreV1().ConfigMaps(w.namespace).Get(w.Context(), name, metav1.GetOptions{})
		w.check(err)
		return "[" + object.Labels[kube.AgentLabel] + "/" + object.Labels[kube.TokenLabel] + "]"
	}
}

func (w *world) events() string {
	list, err := w.kube.CoreV1().Events(w.namespace).List(w.Context(), metav1.ListOptions{})
	w.check(err)
	var text strings.Builder
	for _, e := range list.Items {
		fmt.Fprintf(&text, "%s %s %s x%d: %s\n", e.InvolvedObject.Name, e.Type, e.Reason, e.Count, e.Message)
	}
	return text.String()
}

// give applies the policy that gives an agent every object of a kind in the namespace.
func (w *world) give(agent, group, kind string) {
	w.ok(w.tenure.ApplyPolicies(w.Context(), []*tenurev1.Policy{{
		Namespace: w.namespace, Name: strings.ToLower(kind), Agent: agent, Selectors: []*tenurev1.Selector{{Group: group, Kind: kind}},
	}}, agentclient.ApplyOptions{}))
}

func (w *world) member(agent string) *agentclient.Member {
	member, err := w.tenure.NewMember(agentclient.MemberConfig{Agent: agent})
	w.check(err)
	w.background(member.Start)
	return member
}
