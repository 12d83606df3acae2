// Package guard runs a controller's work on an object only while its member holds that object.
// The packages ctrl and clientgo fit it to controller-runtime and to a plain workqueue.
//
// An object reaches a guard in two ways. The controller asks for it, with [Guard.Do]. Or the guard hears of it
// by itself, from Tenure or from a cache, and makes a chore of it. A chore takes the same steps short of the work,
// and queues the object for the controller only if the controller has asked for it before. So the guard never
// brings a controller an object that its predicates hide, or that another member has.
package guard

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/marks"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Key names an object of a guard's kind.
type Key = types.NamespacedName

// Config describes a [Guard].
type Config struct {
	Member    *agentclient.Member
	Sharded   bool        // the member's config says SHARDED
	Fence     kube.Config // it also gives the guard its client, agent and aspect, and says what to adopt
	Prototype kube.Object
	Version   schema.GroupVersionKind // that of the prototype
	Acquire   []agentclient.AcquireOption
	ShardKey  func(metav1.Object) string
	Weight    func(kube.Object) int32
	WatchOnly bool

	Objects Objects
	Family  *Family
	Share   Share // nil if the cache has all objects of the kind
	// Locate, unless nil, looks for the children that may still be labelled for a former holder, and calls found later.
	Locate func(parent agentclient.Object, found func([]*metav1.PartialObjectMetadata, error))
	// Gather, unless nil, stamps those and a held object's other children, and waits until the cache shows them.
	Gather func(ctx context.Context, parent agentclient.Object, located []*metav1.PartialObjectMetadata) error
	// DryStamp, unless nil, is called in place of each stamp. It must change nothing.
	DryStamp func(context.Context, kube.Object) error
	Observer Observer // may be nil
}

// Objects reads and patches the objects of a guard's kind. A read returns a copy, or nil if there is no such object.
type Objects interface {
	Cached(context.Context, Key) (kube.Object, error)
	Live(context.Context, Key) (kube.Object, error)
	MergePatch(ctx context.Context, key Key, patch []byte) error // is not fenced
}

// ErrUnreadable says that no retry will let the process read an object. Anyone can make a claim on such an object.
var ErrUnreadable = errors.New("this process cannot read it")

// Share is what a guard needs beside a cache that has only the objects that are labelled for its member.
type Share interface {
	// Unlabelled returns the metadata of an object that is labelled for no member, or else nil.
	Unlabelled(context.Context, Key) (kube.Object, error)
	// Abandoned lists the objects that are labelled for a member other than the named ones.
	Abandoned(ctx context.Context, members []string) iter.Seq2[Key, error]
}

// Observer is told of a guard's claims.
type Observer interface {
	HoldBegan()
	HoldEnded(cause error)
	Refused(refusal error)
}

// Queue is a controller's queue.
type Queue interface {
	Add(Key)
	Len() int
}

// Guard ties a controller to the claims on one kind.
type Guard struct {
	Config
	fence *kube.Fence
	kind  agentclient.Object // with no namespace or name
	keys  marks.Keys

	waitlist waitlist
	requests requests
	cached   sync.Map // Key to the types.UID that the work last found in a whole cache

	mu     sync.Mutex
	held   map[Key]*hold
	queues []Queue
	chores workqueue.TypedRateLimitingInterface[Key] // nil until Start
}

// New checks config and returns a guard, which does nothing until [Guard.Start].
func New(config Config) (*Guard, error) {
	if (config.ShardKey != nil || config.Weight != nil) && !config.Sharded {
		return nil, errors.New("ShardKey and Weight are for objects that are shared out; set the member's Mode to SHARDED")
	}
	fence, err := kube.NewFence(config.Fence)
	if err != nil {
		return nil, err
	}
	named := config.Prototype.DeepCopyObject().(kube.Object)
	named.SetName("any") // so that only the kind and the cluster are judged
	kind, err := fence.Identify(named)
	if err != nil {
		return nil, err
	}
	kind.Namespace, kind.Name = "", ""
	config.Acquire = slices.Clone(config.Acquire)
	if config.Sharded {
		config.Acquire = append(config.Acquire, agentclient.Sticky()) // the server shares out no others
	}
	return &Guard{
		Config: config, fence: fence, kind: kind, keys: marks.KeysOf(kind.Aspect), held: map[Key]*hold{},
		waitlist: waitlist{entries: map[Key]waitEntry{}},
		requests: requests{asked: map[Key]struct{}{}, running: map[Key]int{}},
	}, nil
}

// Fencing returns the fence that the work's clients must write through.
func (g *Guard) Fencing() *kube.Fence { return g.fence }

// Kind returns the kind that the guard claims.
func (g *Guard) Kind() schema.GroupKind {
	return schema.GroupKind{Group: g.kind.Group, Kind: g.kind.Kind}
}

func (g *Guard) objectFor(key Key) agentclient.Object {
	object := g.kind
	object.Namespace, object.Name = key.Namespace, key.Name
	return object
}

// keyFor also reports whether the object is of the guard's kind.
func (g *Guard) keyFor(object agentclient.Object) (Key, bool) {
	key := Key{Namespace: object.Namespace, Name: object.Name}
	return key, g.objectFor(key).Canonical() == object.Canonical()
}

func keyOf(obj metav1.Object) Key { return Key{Namespace: obj.GetNamespace(), Name: obj.GetName()} }

func (g *Guard) isOurs(claim *tenurev1.Claim) bool { return claim.GetAgent() == g.Fence.Agent }

type claimKey struct{}

// ClaimFrom returns the claim that a guard's work runs under. It is nil elsewhere.
func ClaimFrom(ctx context.Context) *agentclient.Claim {
	claim, _ := ctx.Value(claimKey{}).(*agentclient.Claim)
	return claim
}
