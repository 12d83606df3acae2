package ctrl

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Options says which objects a [Guard] takes, and on what terms.
type Options struct {
	// Adopt says, from its metadata, whether to take an object that has no marks, such as a new one. Nil
	// takes none, which leaves what a policy or a transfer gives to the agent. See [AdoptAll].
	Adopt func(metav1.Object) bool
	// OwnerLabels are as in [kube.Config].
	OwnerLabels []string
	// Cluster is Tenure's name for the manager's cluster. Empty means "default".
	Cluster string
	// Acquire has the terms of new claims. Those of a member whose config says SHARDED are always sticky.
	Acquire []agentclient.AcquireOption
}

// AdoptAll is the [Options.Adopt] of a controller that serves every object of its kind.
func AdoptAll(metav1.Object) bool { return true }

// Guard ties one controller to the claims on the kind that it reconciles.
type Guard struct {
	member    *Member
	fence     *kube.Fence
	client    client.Client
	dryRun    bool // the manager's client changes nothing, so no stamp may either
	prototype client.Object
	kind      agentclient.Object // with no namespace or name
	acquire   []agentclient.AcquireOption

	watched  atomic.Bool
	waitlist waitlist
	cached   sync.Map // reconcile.Request to the types.UID that the reconciler last found in the cache
	held     sync.Map // reconcile.Request to its *agentclient.Claim, for as long as the hold lasts
}

// Guard returns a guard for the controller of a kind. Pass the same object as to the builder's For.
// It needs the API server, for discovery.
func (m *Member) Guard(kind client.Object, options Options) (*Guard, error) {
	if kind == nil {
		return nil, errors.New("a guard needs a kind; pass the same object as to the builder's For")
	}
	mgr := m.manager
	fence, err := kube.NewFence(kube.Config{
		Tenure: m.tenure, Agent: m.config.Agent, REST: mgr.GetConfig(), Scheme: mgr.GetScheme(),
		Cluster: options.Cluster, Adopt: options.Adopt, OwnerLabels: options.OwnerLabels,
	})
	if err != nil {
		return nil, err
	}
	g := &Guard{
		member: m, fence: fence, prototype: kind,
		acquire:  slices.Clone(options.Acquire),
		waitlist: waitlist{entries: map[reconcile.Request]waitEntry{}},
	}
	if m.config.Mode == tenurev1.Agent_SHARDED {
		g.acquire = append(g.acquire, agentclient.Sticky()) // the server shares out no others
	}
	g.prototype = g.newObject()
	g.prototype.SetName("any") // so that only the kind and the cluster are judged
	if g.kind, err = fence.Identify(g.prototype); err != nil {
		return nil, err
	}
	g.kind.Namespace, g.kind.Name = "", ""
	if err := g.useClientOf(mgr.GetClient()); err != nil {
		return nil, err
	}
	return g, nil
}

func (g *Guard) newObject() client.Object { return g.prototype.DeepCopyObject().(client.Object) }

// noteHold remembers a claim until its hold ends.
func (g *Guard) noteHold(request reconcile.Request, claim *agentclient.Claim) {
	if before, _ := g.held.Swap(request, claim); before != claim {
		context.AfterFunc(claim.Context(), func() { g.held.CompareAndDelete(request, claim) })
	}
}

func (g *Guard) holds(request reconcile.Request) bool {
	value, _ := g.held.Load(request)
	claim, ok := value.(*agentclient.Claim)
	return ok && claim.Context().Err() == nil
}

// Client returns a client that reads as the manager's does, and fences every write as
// [kube.Fence.RESTConfig] says. A write needs the context that the wrapped reconciler was given.
//
// Writes have the DryRun, FieldOwner, FieldValidation, scheme and mapper of the manager's client. They
// are sent with the manager's rest.Config, and not through an HTTPClient in its client's options.
func (g *Guard) Client() client.Client { return g.client }

type fencedClient struct {
	client.Client
	reader client.Reader
}

func (c fencedClient) Get(ctx context.Context, key client.ObjectKey, obj client.Object, options ...client.GetOption) error {
	return c.reader.Get(ctx, key, obj, options...)
}

func (c fencedClient) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return c.reader.List(ctx, list, options...)
}

type claimKey struct{}

// ClaimFrom returns the claim that a wrapped reconciler runs under, for its token and its config. It is nil elsewhere.
func ClaimFrom(ctx context.Context) *agentclient.Claim {
	claim, _ := ctx.Value(claimKey{}).(*agentclient.Claim)
	return claim
}
