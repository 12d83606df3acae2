package fights

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/tenure-cp/tenure/test/kubetest"
)

// witness runs a watch, and keeps what it is told.
type witness struct {
	t    *testing.T
	stop func() Report

	mu    sync.Mutex
	heard strings.Builder
}

func (w *witness) Found(f Fight)             { w.Note(fmt.Sprint("found ", f.Object, " ", f.Field)) }
func (*witness) Progress(int, time.Duration) {}

func (w *witness) Note(text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	fmt.Fprintln(&w.heard, text)
}

func (w *witness) await(text string) {
	w.t.Helper()
	w.awaitTimes(text, 1)
}

func (w *witness) awaitTimes(text string, times int) {
	w.t.Helper()
	heard := ""
	if wait.PollUntilContextTimeout(w.t.Context(), 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		heard = w.heard.String()
		return strings.Count(heard, text) >= times, nil
	}) != nil {
		w.t.Fatalf("did not hear %q, but:\n%s", text, heard)
	}
}

func startWatch(t *testing.T, cfg Config) *witness {
	w, done := &witness{t: t}, make(chan Report)
	cfg.Observer = w
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		report, err := Watch(ctx, cfg)
		w.Note(fmt.Sprint("ended with ", err))
		done <- report
	}()
	w.stop = sync.OnceValue(func() Report { cancel(); return <-done })
	t.Cleanup(func() { w.stop() })
	w.await("watching")
	return w
}

func summarize(f Fight) string {
	field := f.Field
	if len(f.Fields) > 1 {
		field += fmt.Sprint("+", len(f.Fields)-1)
	}
	return fmt.Sprint(f.Kind, " ", field, " by ", f.Writers, " = ", f.Values)
}

func (s stage) fight() {
	for range minUndone {
		s.patch("east", "metadata: {labels: {last: east}}")
		s.patch("west", "metadata: {labels: {last: west}}")
	}
}

func TestAgainstACluster(t *testing.T) {
	cluster, err := kubetest.Start(t.Context(), kubetest.Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Stop()
	all := stage{T: t, cluster: dynamic.NewForConfigOrDie(cluster.RESTConfig())}
	all.must(cluster.StartControllers(t.Context(), "deployment-controller", "replicaset-controller",
		"horizontal-pod-autoscaler-controller", "clusterrole-aggregation-controller", "root-ca-certificate-publisher-controller"))
	all.other("CustomResourceDefinition", "widgets.example.com").make("setup").await("InitialNamesAccepted")
	in := func(t *testing.T, namespace string) stage {
		s := stage{T: t, cluster: all.cluster, namespace: namespace}
		return s.other("Namespace", namespace).make("setup")
	}
	t.Run("shapes", func(t *testing.T) { testShapes(t, cluster.RESTConfig(), in) })

	t.Run("a namespace and a selector narrow it", func(t *testing.T) {
		s := in(t, "narrow").other("ConfigMap", "web").make("setup")
		s.patch("setup", "metadata: {labels: {app: web}}")
		elsewhere := in(t, "elsewhere").other("ConfigMap", "web").make("setup")
		elsewhere.patch("setup", "metadata: {labels: {app: web}}")
		w := startWatch(t, Config{Kube: cluster.RESTConfig(), Resources: []string{"cm", "ConfigMap", "ns"}, Namespace: "narrow", Selector: "app=web"})
		w.await("watching 1 objects of 2 resources")
		elsewhere.fight()
		s.other("ConfigMap", "unlabelled").make("setup").fight()
		for range 3 {
			s.patch("east", "metadata: {labels: {app: null}}")
			s.patch("west", "metadata: {labels: {app: web}}")
		}
		w.await("found ConfigMap/narrow/web metadata.labels\n")
		if report := w.stop(); len(report.Fights) != 1 || report.Fights[0].Kind != Overwritten {
			t.Errorf("got %+v", report)
		}
	})

	t.Run("it skips what it may not read", func(t *testing.T) {
		s := in(t, "rights").other("ConfigMap", "web").make("setup")
		reader := cluster.RESTConfig()
		reader.Impersonate.UserName = "reader"
		if _, err := Watch(t.Context(), Config{Kube: reader, Observer: &witness{}}); err == nil || !strings.Contains(err.Error(), "nothing left to watch") {
			t.Errorf("with no rights, got %v", err)
		}
		s.other("ClusterRole", "reader").apply("setup", `rules: [{apiGroups: [""], resources: [configmaps], verbs: [list, watch]},
 {apiGroups: [""], resources: [services], verbs: [list]}]`)
		s.other("RoleBinding", "reader").apply("setup", "{roleRef: {kind: ClusterRole, name: reader}, subjects: [{kind: User, name: reader}]}")
		s.must(wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			_, err := Watch(ctx, Config{Kube: reader, Namespace: "rights", Resources: []string{"cm"}, For: 1, Observer: &witness{}})
			return err == nil, nil
		}))
		w := startWatch(t, Config{Kube: reader, Namespace: "rights"})
		w.await("secrets, serviceaccounts, services, ")
		s.fight()
		w.await("found ConfigMap/rights/web")
		if skipped := w.stop().Skipped; slices.Contains(skipped, "configmaps") || !slices.Contains(skipped, "widgets.example.com") {
			t.Errorf("it skipped %q", skipped)
		}
	})

	t.Run("it lists every page, and again after it has lost its place", func(t *testing.T) {
		s := in(t, "pages")
		for i := range pageSize + 1 {
			s.other("Secret", fmt.Sprint("secret-", i)).make("setup")
		}
		link := &faultyLink{}
		config := cluster.RESTConfig()
		config.Wrap(link.wrap)
		w := startWatch(t, Config{Kube: config, Namespace: "pages", Resources: []string{"secrets.v1."}})
		w.await(fmt.Sprint("watching ", pageSize+1, " objects"))
		link.status.Store(http.StatusServiceUnavailable)
		(*link.cut.Load())()
		w.await("cannot watch secrets")
		link.status.Store(http.StatusGone)
		s.must(wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			return link.lists.Load() >= 4, nil
		}))
		link.status.Store(0)
		s.must(wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			return link.watches.Load() == 2, nil
		}))
		s.other("Secret", "secret-0").fight()
		w.await("found Secret/pages/secret-0")

		link.status.Store(http.StatusBadGateway)
		(*link.cut.Load())()
		w.awaitTimes("cannot watch secrets", 2)
		if report := w.stop(); len(report.Fights) != 1 || !strings.Contains(w.heard.String(), "ended with lost the cluster") {
			t.Errorf("got %+v and\n%s", report, &w.heard)
		}
	})

	t.Run("it goes on without a group that does not answer", func(t *testing.T) {
		all.other("APIService", "v1.broken.example.com").make("setup").await("ServiceNotFound")
		all.must(wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			w := &witness{}
			_, err := Watch(ctx, Config{Kube: cluster.RESTConfig(), Resources: []string{"ns"}, For: 1, Observer: w})
			return strings.Contains(w.heard.String(), "skipping the group broken.example.com/v1"), err
		}))
	})

	t.Run("a cluster that refuses the credentials is an error", func(t *testing.T) {
		config := cluster.RESTConfig()
		config.BearerToken = "wrong"
		if _, err := Watch(t.Context(), Config{Kube: config}); !apierrors.IsUnauthorized(err) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("an unknown resource is refused", func(t *testing.T) {
		for _, name := range []string{"deployments.core", "", "bindings"} {
			if _, err := Watch(t.Context(), Config{Kube: cluster.RESTConfig(), Resources: []string{name}, Observer: &witness{}}); !errors.Is(err, ErrNoSuchResource) {
				t.Errorf("%q got %v", name, err)
			}
		}
	})
}

// testShapes plays every shape under one watch with the default resources, each in a namespace of its own.
func testShapes(t *testing.T, config *rest.Config, in func(*testing.T, string) stage) {
	shapes := maps.Clone(fightShapes)
	maps.Copy(shapes, innocentShapes)
	names, stages := slices.Sorted(maps.Keys(shapes)), map[string]stage{}
	for i, name := range names {
		stages[name] = in(t, fmt.Sprint("shape-", i)).other(shapes[name].kind, cmp.Or(shapes[name].name, "web")).make("setup")
		if shapes[name].kind == "Deployment" {
			stages[name].await("revision:1")
		}
	}
	w := startWatch(t, Config{Kube: config})
	for _, name := range names {
		for i := range rounds {
			shapes[name].round(stages[name], i)
		}
	}
	// Once a later fight in each resource has been found, the watch has seen all that came before.
	last := in(t, "last")
	for i, name := range names {
		s := last.other(shapes[name].kind, fmt.Sprint("last-", i)).make("setup")
		s.fight()
		w.await(s.name + " metadata.labels.last")
	}

	got := map[string][]string{}
	for _, f := range w.stop().Fights {
		place := cmp.Or(f.Object.Namespace, f.Object.Kind)
		if !strings.HasPrefix(f.Object.Name, "last-") {
			got[place] = append(got[place], summarize(f))
		}
	}
	for _, name := range names {
		place := stages[name].namespace
		if shapes[name].kind == "ClusterRole" {
			place = "ClusterRole"
		}
		if found := strings.Join(got[place], "; "); found != shapes[name].want {
			t.Errorf("%s:\n got %s\nwant %s", name, found, shapes[name].want)
		}
		delete(got, place)
	}
	if len(got) > 0 {
		t.Errorf("it also found %q", got)
	}
}

// faultyLink answers watches with a status, while it has one.
type faultyLink struct {
	next           http.RoundTripper
	status         atomic.Int32
	lists, watches atomic.Int32
	cut            atomic.Pointer[context.CancelFunc]
}

func (l *faultyLink) wrap(next http.RoundTripper) http.RoundTripper {
	l.next = next
	return l
}

func (l *faultyLink) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Query().Has("limit") {
		l.lists.Add(1)
	}
	if !req.URL.Query().Has("watch") {
		return l.next.RoundTrip(req)
	}
	if status := l.status.Load(); status != 0 {
		return &http.Response{StatusCode: int(status), Body: http.NoBody, Request: req}, nil
	}
	ctx, cut := context.WithCancel(req.Context())
	l.cut.Store(&cut)
	l.watches.Add(1)
	return l.next.RoundTrip(req.WithContext(ctx))
}
