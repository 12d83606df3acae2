package ctrl

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/guard"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Options says which objects a [Guard] takes, and on what terms.
type Options struct {
	// Adopt says, from its metadata, whether to take an object that has no marks, such as a new one. Nil
	// takes none, which leaves what a policy or a transfer gives to the agent. See [AdoptAll].
	// An object that was adopted is let go when Adopt no longer says yes.
	Adopt func(metav1.Object) bool
	// AdoptChildren also takes the objects that the member's guarded controllers make, unless Adopt says no.
	// They land on their parent's replica, which can still write to them. A [ShardedCache] implies it for its kinds.
	AdoptChildren bool
	// OwnerLabels are as in [kube.Config].
	OwnerLabels []string
	// Cluster is Tenure's name for the manager's cluster. Empty means "default".
	Cluster string
	// Aspect is the side of each object that this controller works on, such as "backup".
	// Operators that are no rivals each take their own, which has its own claims and marks.
	Aspect string
	// WatchOnly puts no marks on the objects, so the controller needs no right to patch them.
	// Nothing then fences a former holder, and the kind stays whole in every cache.
	WatchOnly bool
	// OnlyMetadata is for a controller whose For has builder.OnlyMetadata. The guard then reads no more than that.
	OnlyMetadata bool
	// ShardKey keeps objects with the same key, of any of the member's kinds, on one replica.
	// It sees metadata alone. An object with the empty key is shared out by itself.
	ShardKey func(metav1.Object) string
	// Weight says what an object counts for in a replica's share. It is kept within 1 to 1,000,000.
	Weight func(client.Object) int32
	// Acquire has the terms of new claims. Those of a member whose config says SHARDED are always sticky.
	Acquire []agentclient.AcquireOption
}

// AdoptAll is the [Options.Adopt] of a controller that serves every object of its kind.
func AdoptAll(metav1.Object) bool { return true }

// Guard ties one controller to the claims on the kind that it reconciles.
type Guard struct {
	member *Member
	kind   kind
	core   *guard.Guard
	client client.Client
	ctx    atomic.Pointer[context.Context] // that of the controller, once its source has started
}

// Guard returns a guard for the controller of a kind. Pass the same object as to the builder's For.
// It needs the API server, for discovery. Make all of a member's guards before the manager starts.
func (m *Member) Guard(kind client.Object, options Options) (*Guard, error) {
	if kind == nil {
		return nil, errors.New("a guard needs a kind; pass the same object as to the builder's For")
	}
	mgr := m.manager
	g := &Guard{member: m}
	var err error
	if g.kind, err = kindOf(kind, mgr.GetScheme()); err != nil {
		return nil, err
	}
	if options.OnlyMetadata {
		g.kind = g.kind.asMetadata()
	}
	writes, err := writeOptionsOf(mgr.GetClient(), g.kind.GroupVersionKind)
	if err != nil {
		return nil, err
	}
	if err := g.check(options, writes); err != nil {
		return nil, err
	}
	if g.core, err = guard.New(g.coreConfig(options, writes)); err != nil {
		return nil, err
	}
	if g.client, err = newFencedClient(g.core.Fencing().RESTConfig(), mgr.GetClient(), writes); err != nil {
		return nil, err
	}
	if err := m.add(g, options); err != nil {
		return nil, err
	}
	return g, nil
}

func (g *Guard) check(options Options, writes writeOptions) error {
	sharded := g.member.cache.shards(g.kind)
	switch {
	case options.WatchOnly && sharded:
		return fmt.Errorf("a guard that only watches cannot label a %s for its replica; leave that kind out of ShardedCache", g.kind.Kind)
	case options.WatchOnly && options.AdoptChildren:
		return errors.New("a guard that only watches cannot mark the children that it adopts; to watch children, give it an Aspect instead")
	case writes.dryRun() && g.member.cache != nil:
		return errors.New("a dry run labels nothing, so a sharded cache would stay empty; leave ShardedCache out of a dry run")
	default:
		return nil
	}
}

func (g *Guard) coreConfig(options Options, writes writeOptions) guard.Config {
	m := g.member
	config := guard.Config{
		Member: m.Member, Sharded: m.config.Mode == tenurev1.Agent_SHARDED, Family: m.family,
		Fence: kube.Config{
			Tenure: m.tenure, Agent: m.config.Agent, REST: m.manager.GetConfig(), Scheme: m.manager.GetScheme(),
			Cluster: options.Cluster, Aspect: options.Aspect, Adopt: options.Adopt, OwnerLabels: options.OwnerLabels,
		},
		Prototype: g.kind.newObject(), Version: g.kind.GroupVersionKind,
		Acquire: options.Acquire, ShardKey: options.ShardKey, WatchOnly: options.WatchOnly,
		Objects: objects{m, g.kind}, Gather: g.gather, Observer: newObserver(m.config.Agent, g.kind),
	}
	if options.Weight != nil {
		config.Weight = func(obj kube.Object) int32 { return options.Weight(obj) }
	}
	if m.cache != nil {
		config.Locate = m.cache.children.locate
	}
	if m.cache.shards(g.kind) {
		config.Share = share{m.cache, g.kind}
	}
	if writes.dryRun() {
		// The fence accepts or refuses an empty patch as it would a stamp.
		config.DryStamp = func(ctx context.Context, obj kube.Object) error {
			return g.client.Patch(ctx, obj.DeepCopyObject().(client.Object), client.RawPatch(types.MergePatchType, []byte("{}")))
		}
	}
	return config
}

// Client returns a client that reads as the manager's does, and fences every write as
// [kube.Fence.RESTConfig] says. A write needs the context that the wrapped reconciler was given.
//
// Writes have the DryRun, FieldOwner, FieldValidation, scheme and mapper of the manager's client. They
// are sent with the manager's rest.Config, and not through an HTTPClient in its client's options.
func (g *Guard) Client() client.Client { return g.client }

// Touch gets an object reconciled by whichever replica holds it. Use it in place of a source.Channel,
// whose events reach only the replica that they arise on. Unless this replica is the holder, it changes
// an annotation of the object. The error is the API server's, such as NotFound.
func (g *Guard) Touch(ctx context.Context, object client.ObjectKey) error {
	return g.core.Touch(ctx, object)
}

// ClaimFrom returns the claim that a wrapped reconciler runs under, for its token and its config. It is nil elsewhere.
func ClaimFrom(ctx context.Context) *agentclient.Claim { return guard.ClaimFrom(ctx) }
