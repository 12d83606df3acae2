// Package bridge joins one Kubernetes cluster to Tenure, as an ordinary SINGLE_ACTIVE agent.
//
// It reports and forgets the cluster's objects, and shows their owners in labels and Events. Each
// resource is served on its own, so one that fails delays no other. Only a complete list or a
// deletion makes it forget an object; an error never does.
package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/bridge/policies"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// requestTimeout bounds each request to the API server but a watch.
const requestTimeout = time.Minute

// Config describes a [Bridge].
type Config struct {
	Cluster      string // the cluster's name in Tenure
	Resources    []Resource
	IgnoreKeys   []string // annotations to leave out of fingerprints, beside the default ones
	IgnoreFields []IgnoredField
	// SyncPolicies keeps Tenure's policies in step with the cluster's Policy and ClusterPolicy resources.
	SyncPolicies bool
	Tasks        []Task

	Agent string // empty means one named after the cluster
	Name  string
	TTL   time.Duration

	Kube   *rest.Config
	Tenure *agentclient.Client
	Logger *slog.Logger
}

// Task is further work for the active bridge. Run blocks until its context ends, and is called again if it fails.
type Task struct {
	Name string
	Run  func(context.Context) error
}

// Bridge is one replica of a cluster's bridge.
type Bridge struct {
	config    Config
	ignored   keyPatterns
	member    *agentclient.Member
	discovery rest.Interface
	dynamic   dynamic.Interface
	events    corev1client.EventsGetter
	health    *health
	metrics   *metrics
	served    map[Resource]*atomic.Pointer[resourceSync] // nil until a full list has been reported, and after its watch has ended
}

// New checks config and returns a bridge, which does nothing until [Bridge.Run].
func New(config Config) (_ *Bridge, err error) {
	config.Cluster = cmp.Or(config.Cluster, api.DefaultCluster)
	if err := api.ValidateText("cluster", config.Cluster, api.MaxObjectPartBytes); err != nil {
		return nil, err
	}
	if config.Agent == "" {
		config.Agent = agentFor(config.Cluster)
	}
	b := &Bridge{config: config, served: map[Resource]*atomic.Pointer[resourceSync]{}}
	names := sets.New[string]()
	for _, resource := range config.Resources {
		if names.Has(resource.String()) {
			return nil, api.Invalid("resources", "names %s twice; give it once", resource)
		}
		names.Insert(resource.String())
		b.served[resource] = new(atomic.Pointer[resourceSync])
	}
	if b.ignored, err = ignoring(config.IgnoreKeys); err != nil {
		return nil, err
	}
	b.member, err = config.Tenure.NewMember(agentclient.MemberConfig{
		Agent: config.Agent, Name: config.Name, TTL: config.TTL, Mode: tenurev1.Agent_SINGLE_ACTIVE,
	})
	if err != nil {
		return nil, err
	}
	b.health = &health{member: b.member, log: config.Logger}
	b.metrics = newMetrics(b)
	if err := b.connect(); err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	return b, nil
}

func (b *Bridge) connect() (err error) {
	kube := rest.CopyConfig(b.config.Kube)
	kube.WarningHandler = rest.NoWarnings{} // they are about users' objects, and may quote them
	if kube.QPS == 0 {
		kube.QPS, kube.Burst = 100, 200 // client-go's 5 a second would take hours to label a large cluster
	}
	if b.dynamic, err = dynamic.NewForConfig(kube); err != nil {
		return err
	}
	kube.Timeout = requestTimeout
	if b.events, err = corev1client.NewForConfig(kube); err != nil {
		return err
	}
	client, err := discovery.NewDiscoveryClientForConfig(kube)
	if err != nil {
		return err
	}
	b.discovery = client.RESTClient()
	return nil
}

// Run works whenever this replica is the active one, and serves health checks and metrics on listener, until
// ctx ends. It waits out every fault of the cluster, and fails only if it cannot register or listen.
func (b *Bridge) Run(ctx context.Context, listener net.Listener) error {
	b.config.Logger.InfoContext(ctx, "bridge started", "cluster", b.config.Cluster, "agent", b.config.Agent, "http", listener.Addr().String())
	server := &http.Server{Handler: b.health.handler(b.metrics.handler), ReadHeaderTimeout: 10 * time.Second}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return b.member.Start(ctx) })
	group.Go(func() error {
		_ = b.member.WhileActive(ctx, b.work) // It ends with ctx or with the member, whose Start says why.
		return server.Close()
	})
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("serve health checks: %w", err)
		}
		return nil
	})
	return group.Wait()
}

// work is one activation.
func (b *Bridge) work(ctx context.Context, _ int64) error {
	b.config.Logger.InfoContext(ctx, "this replica is active")
	var jobs []Task
	for _, resource := range b.config.Resources {
		jobs = append(jobs, Task{resource.String(), func(ctx context.Context) error { return b.serve(ctx, resource) }})
	}
	for _, task := range b.config.Tasks {
		jobs = append(jobs, Task{task.Name, func(ctx context.Context) error {
			b.health.noteResult(task.Name, nil)
			return task.Run(ctx)
		}})
	}
	if b.config.SyncPolicies {
		jobs = append(jobs, b.policyJob(policies.Namespaced), b.policyJob(policies.ClusterWide))
	}
	b.health.activate(jobs)
	var running sync.WaitGroup
	for _, job := range jobs {
		running.Go(func() { b.keepRunning(ctx, job) })
	}
	if len(b.config.Resources) > 0 {
		running.Go(func() { b.announceConflicts(ctx) })
	}
	running.Wait()
	b.health.standBy()
	b.config.Logger.InfoContext(ctx, "this replica is no longer active")
	return ctx.Err()
}

func (b *Bridge) policyJob(kind policies.Kind) Task {
	name := "sync/" + kind.Resource
	s := policies.NewSync(policies.Config{Kind: kind, Cluster: b.config.Cluster, Kube: b.dynamic, Tenure: b.config.Tenure, Logger: b.config.Logger})
	return Task{name, func(ctx context.Context) error {
		err := s.Run(ctx, func() { b.health.noteResult(name, nil) })
		if errors.Is(err, policies.ErrNoDefinition) {
			return stateError{absent, err}
		}
		if call, ok := errors.AsType[*policies.KubeError](err); ok {
			return kubeError(call.Verb, call.Resource, call.Err)
		}
		return err
	}}
}
