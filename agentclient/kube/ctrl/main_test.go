package ctrl_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube/ctrl"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
	"github.com/tenure-cp/tenure/test/kubetest"
)

var cluster *kubetest.Cluster

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	var err error
	if cluster, err = kubetest.Start(context.Background(), kubetest.Config{}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer cluster.Stop()
	m.Run()
}

// world is one test's namespace and Tenure server.
type world struct {
	*testing.T
	server       *servertest.Server
	operator     *agentclient.Client
	user         client.Client
	namespace    string
	options      manager.Options    // for start
	shardedKinds []client.Object    // for launch
	rest         func(*rest.Config) // changes each manager's, unless nil
	dial         []grpc.DialOption  // for start
	writes       atomic.Int64       // all that managers have sent to Kubernetes, refused or not
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{T: t, server: servertest.Start(t)}
	w.operator = w.connect(w.server.GRPCAddr())
	user, err := client.New(cluster.RESTConfig(), client.Options{})
	w.must(err)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	w.must(user.Create(t.Context(), namespace))
	w.user, w.namespace = client.NewNamespacedClient(user, namespace.Name), namespace.Name
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) await(what string, done func() bool) {
	w.Helper()
	err := wait.PollUntilContextTimeout(w.Context(), 50*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) { return done(), nil })
	if err != nil {
		w.Fatalf("gave up waiting until %s", what)
	}
}

func (w *world) connect(endpoint string, options ...grpc.DialOption) *agentclient.Client {
	tenure, err := agentclient.New(agentclient.Config{Endpoints: []string{endpoint}, DialOptions: options})
	w.must(err)
	w.Cleanup(func() { tenure.Close() })
	return tenure
}

func (w *world) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.namespace, Name: name}
}

func (w *world) create(name string) *corev1.ConfigMap {
	object := &corev1.ConfigMap{ObjectMeta: w.meta(name), Data: map[string]string{"want": "1"}}
	w.must(w.user.Create(w.Context(), object))
	return object
}

func (w *world) get(name string) *corev1.ConfigMap {
	var object corev1.ConfigMap
	w.must(w.user.Get(w.Context(), client.ObjectKey{Name: name}, &object))
	return &object
}

func (w *world) object(name string) agentclient.Object {
	return agentclient.Object{Kind: "ConfigMap", Namespace: w.namespace, Name: name}
}

func (w *world) claim(name string) *tenurev1.Claim {
	claim, err := w.operator.GetClaim(w.Context(), w.object(name))
	w.must(err)
	return claim
}

func (w *world) claims() (claims []*tenurev1.Claim) {
	for claim, err := range w.operator.ListClaims(w.Context(), agentclient.ClaimFilter{}) {
		w.must(err)
		claims = append(claims, claim)
	}
	return claims
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (w *world) newManager(options manager.Options, changes ...func(*rest.Config)) manager.Manager {
	rest := cluster.RESTConfig()
	if w.rest != nil {
		w.rest(rest)
	}
	for _, change := range changes {
		change(rest)
	}
	rest.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.Method != http.MethodGet {
				w.writes.Add(1)
			}
			return next.RoundTrip(r)
		})
	})
	options.Metrics = metrics.Options{BindAddress: "0"}
	options.Cache.DefaultNamespaces = map[string]cache.Config{w.namespace: {}}
	// The priority queue of controller-runtime 0.24 can deadlock if it is shut down while busy.
	options.Controller = config.Controller{SkipNameValidation: new(true), UsePriorityQueue: cmp.Or(options.Controller.UsePriorityQueue, new(false)), MaxConcurrentReconciles: 4}
	mgr, err := manager.New(rest, options)
	w.must(err)
	return mgr
}

// run starts a manager, and returns a function that stops it and waits.
func (w *world) run(mgr manager.Manager) (stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	done := make(chan error, 1)
	go func() { done <- mgr.Start(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			w.Errorf("the manager failed: %v", err)
		}
	})
	w.Cleanup(stop)
	return stop
}

// replica is a manager with one guarded controller of ConfigMaps, which reaches Tenure through a proxy.
type replica struct {
	requests chan event.GenericEvent
	proxy    *servertest.Proxy
	stop     func()
}

func (w *world) start(config agentclient.MemberConfig, options ctrl.Options, build func(client.Client) reconcile.Reconciler) *replica {
	mgr, proxy := w.newManager(w.options), servertest.NewProxy(w, w.server.GRPCAddr())
	member, err := ctrl.Join(mgr, w.connect(proxy.Addr(), w.dial...), config)
	w.must(err)
	requests := make(chan event.GenericEvent)
	guard, err := member.Guard(&corev1.ConfigMap{}, options)
	w.must(err)
	w.must(builder.ControllerManagedBy(mgr).For(&corev1.ConfigMap{}).WatchesRawSource(guard.Source()).
		WatchesRawSource(source.Channel(requests, &handler.EnqueueRequestForObject{})).Complete(guard.Wrap(build(guard.Client()))))
	r := &replica{requests: requests, proxy: proxy, stop: w.run(mgr)}
	_, err = member.WaitRegistered(w.Context())
	w.must(err)
	return r
}
