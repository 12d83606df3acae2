package ctrl_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube/ctrl"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// spec describes one guarded controller. Its kind is ConfigMap unless it says otherwise.
type spec struct {
	kind    client.Object
	options ctrl.Options
	with    []builder.ForOption
	owns    client.Object
	build   func(client.Client) reconcile.Reconciler
}

// process is a manager that is set up as the guide says, with a record of its requests to Kubernetes.
type process struct {
	manager.Manager
	member *ctrl.Member
	guards []*ctrl.Guard
	stop   func()

	mu       sync.Mutex
	requests []*http.Request
}

func sharded(agent, name string) agentclient.MemberConfig {
	return agentclient.MemberConfig{Agent: agent, Name: name, Mode: tenurev1.Agent_SHARDED}
}

// launch names each controller NAMESPACE-MEMBER, for its metrics.
func (w *world) launch(config agentclient.MemberConfig, specs ...spec) *process {
	p, options := &process{}, w.options
	if len(w.shardedKinds) > 0 {
		options.NewCache = ctrl.ShardedCache(config, w.shardedKinds...)
	}
	p.Manager = w.newManager(options, p.record)
	var err error
	p.member, err = ctrl.Join(p.Manager, w.connect(w.server.GRPCAddr()), config)
	w.must(err)
	for _, s := range specs {
		if s.kind == nil {
			s.kind = &corev1.ConfigMap{}
		}
		guard, err := p.member.Guard(s.kind, s.options)
		w.must(err)
		b := builder.ControllerManagedBy(p).Named(w.namespace+"-"+config.Name).For(s.kind, s.with...)
		if s.owns != nil {
			b.Owns(s.owns)
		}
		w.must(b.WithOptions(controller.Options{NewQueue: guard.NewQueue}).WatchesRawSource(guard.Source()).Complete(guard.Wrap(s.build(guard.Client()))))
		p.guards = append(p.guards, guard)
	}
	p.stop = w.run(p)
	_, err = p.member.WaitRegistered(w.Context())
	w.must(err)
	return p
}

func (p *process) record(config *rest.Config) {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			p.mu.Lock()
			p.requests = append(p.requests, r.Clone(context.Background()))
			p.mu.Unlock()
			return next.RoundTrip(r)
		})
	})
}

// calls returns the methods of the requests whose paths end in suffix, in order.
func (p *process) calls(suffix string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	var methods []string
	for _, r := range p.requests {
		if strings.HasSuffix(r.URL.Path, suffix) {
			methods = append(methods, r.Method)
		}
	}
	return strings.Join(methods, " ")
}

func (w *world) createMany(n int) (names []string) {
	for i := range n {
		names = append(names, w.create(fmt.Sprint("object-", i)).Name)
	}
	return names
}

// holders returns the name of each held object's member, by the object's kind and name.
func (w *world) holders() map[string]string {
	holders := map[string]string{}
	for _, claim := range w.claims() {
		if claim.GetState() == tenurev1.Claim_HELD {
			holders[claim.GetObject().GetKind()+"/"+claim.GetObject().GetName()] = claim.GetMemberName()
		}
	}
	return holders
}

func (d *diary) count(note string) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(d.notes), func(n string) bool { return n != note }))
}

func (d *diary) all() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.notes)
}

func (d *diary) note(text string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.notes = append(d.notes, text)
}

// listen only notes the name of each request.
func (d *diary) listen(client.Client) reconcile.Reconciler {
	return reconcile.Func(func(_ context.Context, request reconcile.Request) (reconcile.Result, error) {
		d.note(request.Name)
		return reconcile.Result{}, nil
	})
}

// label changes one label, as kubectl label does.
func (w *world) label(name, key, value string) {
	w.must(w.user.Patch(w.Context(), &corev1.ConfigMap{ObjectMeta: w.meta(name)}, patchOf(`{"metadata":{"labels":{%q:%q}}}`, key, value)))
}

func patchOf(format string, values ...any) client.Patch {
	return client.RawPatch("application/merge-patch+json", fmt.Appendf(nil, format, values...))
}

func memberOf(agent string) agentclient.MemberConfig { return agentclient.MemberConfig{Agent: agent} }
