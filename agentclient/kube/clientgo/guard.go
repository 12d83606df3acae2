// Package clientgo makes a controller that is written with client-go's informers and workqueue
// exclusive, or shards it over replicas, without a change to its sync function.
//
// It links no controller-runtime. The informers stay whole in every replica.
package clientgo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/guard"
	"github.com/tenure-cp/tenure/agentclient/kube/internal/scope"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Config describes a [Guard].
type Config struct {
	// Tenure is the client that the guard's member uses. If it has no logger, it gets klog's. By default the guard
	// makes its own, with no TLS, for the comma-separated addresses in the environment variable TENURE_ENDPOINTS.
	Tenure *agentclient.Client
	// Member describes this process. With the Mode SHARDED, the replicas share the objects out.
	Member agentclient.MemberConfig
	// REST reaches the API server. Required.
	REST *rest.Config
	// Kind is an empty object of the kind that the controller syncs. Required.
	Kind kube.Object
	// Scheme knows that kind. The default is client-go's.
	Scheme *runtime.Scheme
	// Adopt says, from its metadata, whether to take an object. Nil takes only what a policy or a transfer gives. See [AdoptAll].
	Adopt func(metav1.Object) bool
	// OwnerLabels, Cluster and Aspect are as in [kube.Config].
	OwnerLabels     []string
	Cluster, Aspect string
	// WatchOnly puts no marks on the objects, so the controller needs no right to patch them. Nothing then fences a former holder.
	WatchOnly bool
	// ShardKey keeps objects with the same key on one replica. It sees metadata alone.
	ShardKey func(metav1.Object) string
	// Weight says what an object counts for in a replica's share. It is kept within 1 to 1,000,000.
	Weight func(kube.Object) int32
	// Acquire has the terms of new claims. Those of a SHARDED member are always sticky.
	Acquire []agentclient.AcquireOption
}

// AdoptAll is the [Config.Adopt] of a controller that serves every object of its kind.
func AdoptAll(metav1.Object) bool { return true }

// Guard ties one controller to the claims on its kind. It has a member of its own, so give each controller its own agent.
type Guard struct {
	core    *guard.Guard
	objects *objects
	own     *agentclient.Client // nil if the config has one
}

// NewGuard checks config and returns a guard, which does nothing until [Guard.Run].
func NewGuard(config Config) (*Guard, error) {
	if config.REST == nil || config.Kind == nil {
		return nil, errors.New("clientgo.Config needs REST and Kind")
	}
	if config.Tenure != nil {
		return newGuard(config)
	}
	own, err := agentclient.New(agentclient.Config{Endpoints: strings.FieldsFunc(os.Getenv("TENURE_ENDPOINTS"), func(r rune) bool { return r == ',' || r == ' ' })})
	if err != nil {
		return nil, fmt.Errorf("set clientgo.Config.Tenure, or TENURE_ENDPOINTS: %w", err)
	}
	config.Tenure = own
	g, err := newGuard(config)
	if err != nil {
		return nil, errors.Join(err, own.Close())
	}
	g.own = own
	return g, nil
}

func newGuard(config Config) (*Guard, error) {
	config.Tenure.SetDefaultLogger(slog.New(logr.ToSlogHandler(klog.Background().WithName("tenure"))))
	member, err := config.Tenure.NewMember(config.Member)
	if err != nil {
		return nil, err
	}
	objects, err := newObjects(config.REST, config.Kind, config.Scheme)
	if err != nil {
		return nil, err
	}
	core, err := guard.New(guard.Config{
		Member: member, Sharded: config.Member.Mode == tenurev1.Agent_SHARDED, Family: &guard.Family{},
		Fence: kube.Config{
			Tenure: config.Tenure, Agent: config.Member.Agent, REST: config.REST, Scheme: config.Scheme,
			Cluster: config.Cluster, Aspect: config.Aspect, Adopt: config.Adopt, OwnerLabels: config.OwnerLabels,
		},
		Prototype: config.Kind, Version: objects.kind, Objects: objects,
		Acquire: config.Acquire, ShardKey: config.ShardKey, Weight: config.Weight, WatchOnly: config.WatchOnly,
	})
	if err != nil {
		return nil, err
	}
	return &Guard{core: core, objects: objects}, nil
}

// RESTConfig returns the config for the controller's clients, as [kube.Fence.RESTConfig] does.
// A write needs the context that [Guard.Do] passes, unless it is of an Event.
func (g *Guard) RESTConfig() *rest.Config {
	config := g.core.Fencing().RESTConfig()
	config.Wrap(scope.PassEvents)
	return config
}

// Run keeps the member registered until ctx ends, and adds to queue the objects that it gains. informer is that of
// the guard's kind. Run returns once the member has handed its objects on, so wait for it before the process exits.
func (g *Guard) Run(ctx context.Context, informer cache.SharedInformer, queue workqueue.TypedInterface[cache.ObjectName]) error {
	if g.core.Started() {
		return errors.New("the guard has run before; make another with NewGuard")
	}
	if g.own != nil {
		defer g.own.Close()
	}
	ctx, stop := context.WithCancel(logr.NewContext(ctx, klog.FromContext(ctx).WithName("tenure")))
	wait := g.core.Start(ctx, nameQueue{queue})
	defer wait()
	defer stop()
	if _, err := informer.AddEventHandler(g.core.CacheEvents(ctx)); err != nil {
		return fmt.Errorf("watch the informer: %w", err)
	}
	if !g.objects.use(ctx, informer) {
		return nil
	}
	return g.core.Member.Start(ctx)
}

type nameQueue struct {
	workqueue.TypedInterface[cache.ObjectName]
}

func (q nameQueue) Add(key guard.Key) { q.TypedInterface.Add(cache.NamespacedNameAsObjectName(key)) }

// Do calls sync only while this process holds the object, and has stamped it. It returns the error of sync, or
// nil if the object is another's. The context that sync gets ends when the hold does, and a handover waits for sync.
//
// The hold outlasts the call. It ends once the object is gone, and sync has returned nil for that.
func (g *Guard) Do(ctx context.Context, name cache.ObjectName, sync func(context.Context, cache.ObjectName) error) error {
	return g.core.Do(logr.NewContext(ctx, klog.FromContext(ctx)), name.AsNamespacedName(), func(ctx context.Context) (bool, error) {
		err := sync(ctx, name)
		return err == nil, err
	})
}

// Touch gets an object synced by whichever replica holds it. Unless that is this one, it changes an annotation of the object.
func (g *Guard) Touch(ctx context.Context, name cache.ObjectName) error {
	return g.core.Touch(ctx, name.AsNamespacedName())
}

// ClaimFrom returns the claim that a sync runs under, for its token and its config. It is nil elsewhere.
func ClaimFrom(ctx context.Context) *agentclient.Claim { return guard.ClaimFrom(ctx) }
