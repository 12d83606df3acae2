// Package controllers measures what a controller-runtime controller saves, and pays, when Tenure shards it and its cache.
package controllers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
	"github.com/tenure-cp/tenure/test/kubetest"
)

const (
	namespace      = "objects"
	emptyNamespace = "empty"
	revisionKey    = "revision"
	objectBytes    = 5000
	// calm is how long nothing must happen. It is longer than a rebalance takes to start.
	calm = 3 * time.Second
)

// Config says how large the run is.
type Config struct {
	Objects  int
	Progress io.Writer
}

// bench is one run.
type bench struct {
	Config
	user     kubernetes.Interface
	setup    setup
	revision int
	began    time.Time
	running  []*replica
}

// Run measures a controller that knows nothing of Tenure, and then three replicas of it, on the same objects.
func Run(ctx context.Context, cfg Config) (*Report, error) {
	if cfg.Objects < 100 {
		return nil, errors.New("--objects must be at least 100")
	}
	dir, err := os.MkdirTemp("", "tenure-bench")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	cluster, err := kubetest.Start(ctx, kubetest.Config{})
	if err != nil {
		return nil, err
	}
	defer cluster.Stop()
	etcd, err := rig.StartEtcd(ctx)
	if err != nil {
		return nil, err
	}
	defer etcd.Stop()
	server, err := rig.StartTenure(ctx, etcd)
	if err != nil {
		return nil, err
	}
	defer server.Stop()

	b := &bench{Config: cfg, setup: setup{Kubeconfig: filepath.Join(dir, "kubeconfig")}, began: time.Now()}
	defer b.stopAll()
	if b.user, err = kubernetes.NewForConfig(cluster.RESTConfig()); err != nil {
		return nil, err
	}
	if err := errors.Join(cluster.WriteKubeconfig(b.setup.Kubeconfig, ""), b.fill(ctx)); err != nil {
		return nil, err
	}
	return b.compare(ctx, server.Addr)
}

func (b *bench) compare(ctx context.Context, tenure string) (*Report, error) {
	r := &Report{Machine: rig.Machine(), Objects: b.Objects}
	alone, err := b.measure(ctx, 1)
	if err != nil {
		return nil, err
	}
	b.stopAll()
	b.setup.Tenure = tenure
	sharded, err := b.measure(ctx, 3)
	if err != nil {
		return nil, err
	}
	r.Alone, r.Replicas = alone.figures[0], sharded.figures
	r.findRatios()
	r.ExtraCalls.PerReconcile = callsPer(sharded.traffic.plus(-1, alone.traffic), sharded.reconciles)

	before, err := b.settle(ctx)
	if err != nil {
		return nil, err
	}
	b.say("a fourth replica joins")
	if err := b.start(ctx, namespace); err != nil {
		return nil, err
	}
	after, err := b.settle(ctx)
	if err != nil {
		return nil, err
	}
	r.Moves = after[len(after)-1].Cached
	r.ExtraCalls.PerMove = callsPer(sum(after).plus(-1, sum(before).traffic), int64(r.Moves))
	return r, nil
}

// measurement is what some controllers showed while every object changed once.
type measurement struct {
	figures    []Figures
	traffic    traffic
	reconciles int64
}

// measure leaves its controllers running.
func (b *bench) measure(ctx context.Context, replicas int) (m measurement, err error) {
	empty, err := b.emptyHeap(ctx)
	if err != nil {
		return m, err
	}
	b.say(fmt.Sprint("starting ", replicas))
	for range replicas {
		if err := b.start(ctx, namespace); err != nil {
			return m, err
		}
	}
	before, err := b.settle(ctx)
	if err != nil {
		return m, err
	}
	b.say("changing every object")
	if err := b.change(ctx); err != nil {
		return m, err
	}
	after, err := b.settle(ctx)
	if err != nil {
		return m, err
	}
	for i, replica := range b.running {
		now, err := replica.ask(question{Heap: true})
		if err != nil {
			return m, err
		}
		m.figures = append(m.figures, Figures{Cached: now.Cached, CacheBytes: now.HeapBytes - empty, ReceivedBytes: after[i].Bytes - before[i].Bytes})
	}
	m.traffic, m.reconciles = sum(after).plus(-1, sum(before).traffic), sum(after).Reconciles-sum(before).Reconciles
	return m, nil
}

func (b *bench) emptyHeap(ctx context.Context) (int64, error) {
	defer b.stopAll()
	if err := errors.Join(b.start(ctx, emptyNamespace), rig.Sleep(ctx, time.Second)); err != nil {
		return 0, err
	}
	empty, err := b.running[0].ask(question{Heap: true})
	return empty.HeapBytes, err
}

func (b *bench) start(ctx context.Context, namespace string) error {
	s := b.setup
	s.Namespace, s.Name = namespace, fmt.Sprint("copier-7d9c5b6f4-", 10_000+len(b.running))
	replica, err := startReplica(ctx, s)
	if err == nil {
		b.running = append(b.running, replica)
	}
	return err
}

func (b *bench) stopAll() {
	for _, replica := range b.running {
		replica.stop()
	}
	b.running = nil
}

// settle waits until each controller has a share, every object is in one cache with its child in step, and all is calm.
func (b *bench) settle(ctx context.Context) (all []counts, err error) {
	var last counts
	var since time.Time
	err = rig.Poll(ctx, 30*time.Minute, func(ctx context.Context) (bool, error) {
		all = nil
		for _, replica := range b.running {
			one, err := replica.ask(question{Revision: fmt.Sprint(b.revision)})
			if err != nil {
				return false, err
			}
			all = append(all, one)
		}
		now := sum(all)
		done := now.Cached == b.Objects && now.InStep == b.Objects && !slices.ContainsFunc(all, func(c counts) bool { return c.Cached == 0 })
		if !done || now.Reconciles != last.Reconciles || now.calls() != last.calls() {
			last, since = now, time.Now()
		}
		return time.Since(since) >= calm, rig.Sleep(ctx, 500*time.Millisecond)
	})
	return all, err
}

func sum(all []counts) (total counts) {
	for _, c := range all {
		total.Cached += c.Cached
		total.InStep += c.InStep
		total.Reconciles += c.Reconciles
		total.traffic = total.plus(1, c.traffic)
	}
	return total
}

func (b *bench) fill(ctx context.Context) error {
	b.say("making the objects")
	for _, name := range []string{namespace, emptyNamespace} {
		if _, err := b.user.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	data := map[string]string{revisionKey: "0", "text": strings.Repeat("x", objectBytes)}
	return b.each(func(name string) error {
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": "bench"}}, Data: data}
		_, err := b.user.CoreV1().ConfigMaps(namespace).Create(ctx, object, metav1.CreateOptions{})
		return err
	})
}

func (b *bench) change(ctx context.Context) error {
	b.revision++
	patch := fmt.Appendf(nil, `{"data":{%q:"%d"}}`, revisionKey, b.revision)
	return b.each(func(name string) error {
		_, err := b.user.CoreV1().ConfigMaps(namespace).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
}

func (b *bench) each(do func(name string) error) error {
	var group errgroup.Group
	group.SetLimit(4)
	for i := range b.Objects {
		group.Go(func() error { return do(fmt.Sprint("object-", i)) })
	}
	return group.Wait()
}

func (b *bench) say(step string) {
	fmt.Fprintf(b.Progress, "%4.0fs  %s\n", time.Since(b.began).Seconds(), step)
}
