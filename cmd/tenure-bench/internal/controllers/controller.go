package controllers

import (
	"context"
	"encoding/json"
	"io"
	"runtime"
	"sync/atomic"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube/ctrl"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Command is the subcommand with which the benchmark runs itself as a controller.
const Command = "controller"

// setup is that subcommand's argument. The namespace names the agent too.
type setup struct {
	Kubeconfig, Namespace string
	Tenure, Name          string // with no address, the controller knows nothing of Tenure
}

// question asks a controller for its counts.
type question struct {
	Revision string // the one that InStep counts
	Heap     bool
}

// counts are what a controller has done since it started.
type counts struct {
	InStep     int   // cached children that have the asked revision
	Cached     int   // cached objects
	HeapBytes  int64 // live, if asked for
	Reconciles int64
	traffic
}

// Serve runs a controller. It answers each question on in with counts on out, and stops when in ends.
func Serve(ctx context.Context, argument string, in io.Reader, out io.Writer) error {
	var s setup
	if err := json.Unmarshal([]byte(argument), &s); err != nil {
		return err
	}
	log.SetLogger(logr.Discard())
	c := &copier{}
	mgr, err := c.newManager(s)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return mgr.Start(ctx) })
	go func() { // not waited for, since nothing interrupts a read
		defer stop()
		for questions, answers := json.NewDecoder(in), json.NewEncoder(out); mgr.GetCache().WaitForCacheSync(ctx); {
			var q question
			if questions.Decode(&q) != nil {
				return
			}
			if counts, err := c.count(ctx, q); err != nil || answers.Encode(counts) != nil {
				return
			}
		}
	}()
	return group.Wait()
}

// copier keeps a Secret for each ConfigMap, with that one's revision.
type copier struct {
	client.Client
	meter      meter
	reconciles atomic.Int64
}

func (c *copier) newManager(s setup) (manager.Manager, error) {
	config, err := clientcmd.BuildConfigFromFlags("", s.Kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	config.Wrap(c.meter.wrap)
	member := agentclient.MemberConfig{Agent: s.Namespace, Name: s.Name, Mode: tenurev1.Agent_SHARDED}
	options := manager.Options{
		Metrics: metrics.Options{BindAddress: "0"}, Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{s.Namespace: {}}},
	}
	options.Controller.MaxConcurrentReconciles = 4
	if s.Tenure != "" {
		options.NewCache = ctrl.ShardedCache(member, &corev1.ConfigMap{}, &corev1.Secret{})
	}
	mgr, err := manager.New(config, options)
	if err != nil {
		return nil, err
	}
	plain := builder.ControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Owns(&corev1.Secret{})
	if s.Tenure == "" {
		c.Client = mgr.GetClient()
		return mgr, plain.Complete(c)
	}
	tenure, err := agentclient.New(agentclient.Config{Endpoints: []string{s.Tenure}})
	if err != nil {
		return nil, err
	}
	joined, err := ctrl.Join(mgr, tenure, member)
	if err != nil {
		return nil, err
	}
	guard, err := joined.Guard(&corev1.ConfigMap{}, ctrl.Options{Adopt: ctrl.AdoptAll})
	if err != nil {
		return nil, err
	}
	c.Client = guard.Client()
	return mgr, plain.WithOptions(controller.Options{NewQueue: guard.NewQueue}).WatchesRawSource(guard.Source()).Complete(guard.Wrap(c))
}

func (c *copier) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	c.reconciles.Add(1)
	var parent corev1.ConfigMap
	if err := c.Get(ctx, request.NamespacedName, &parent); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	child := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: parent.Namespace, Name: parent.Name}}
	_, err := controllerutil.CreateOrUpdate(ctx, c, child, func() error {
		child.Data = map[string][]byte{revisionKey: []byte(parent.Data[revisionKey])}
		return controllerutil.SetControllerReference(&parent, child, c.Scheme())
	})
	return reconcile.Result{}, err
}

func (c *copier) count(ctx context.Context, q question) (counts, error) {
	result := counts{Reconciles: c.reconciles.Load(), traffic: c.meter.read()}
	if q.Heap {
		var memory runtime.MemStats
		runtime.GC()
		runtime.GC() // the first only moves what pools hold to their victim caches
		runtime.ReadMemStats(&memory)
		result.HeapBytes = int64(memory.HeapAlloc)
	}
	var parents corev1.ConfigMapList
	var children corev1.SecretList
	for _, list := range []client.ObjectList{&parents, &children} {
		if err := c.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return result, err
		}
	}
	result.Cached = len(parents.Items)
	for _, child := range children.Items {
		if string(child.Data[revisionKey]) == q.Revision {
			result.InStep++
		}
	}
	return result, nil
}
