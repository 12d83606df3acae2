package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	coreac "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
)

type syncer struct {
	agent, source, namespace string
	interval                 time.Duration
	log                      *slog.Logger

	tenure     *agentclient.Client
	member     *agentclient.Member
	fence      *kube.Fence
	configMaps typedcore.ConfigMapInterface
	cache      listers.ConfigMapNamespaceLister
}

func (s *syncer) run(ctx context.Context, endpoints []string, cluster *rest.Config) (err error) {
	if s.source == "" {
		return errors.New("give a folder with -source")
	}
	if s.source, err = filepath.Abs(s.source); err != nil {
		return err
	}
	if s.tenure, err = agentclient.New(agentclient.Config{Endpoints: endpoints}); err != nil {
		return err
	}
	defer s.tenure.Close()
	if s.member, err = s.tenure.NewMember(agentclient.MemberConfig{Agent: s.agent}); err != nil {
		return err
	}
	s.fence, err = kube.NewFence(kube.Config{Tenure: s.tenure, Agent: s.agent, REST: cluster})
	if err != nil {
		return err
	}
	clients, err := kubernetes.NewForConfig(s.fence.RESTConfig())
	if err != nil {
		return err
	}
	factory := informers.NewSharedInformerFactoryWithOptions(clients, 0, informers.WithNamespace(s.namespace),
		informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = s.fence.Selector().String() }))
	defer factory.Shutdown()
	s.configMaps = clients.CoreV1().ConfigMaps(s.namespace)
	s.cache = factory.Core().V1().ConfigMaps().Lister().ConfigMaps(s.namespace)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.member.Start(ctx) })
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := s.syncOnce(ctx); err != nil && ctx.Err() == nil {
			s.log.Error("sync", "error", err)
		}
	}, s.interval)
	return group.Wait()
}

// syncOnce brings the cluster in line with the folder. One object's failure delays no other.
func (s *syncer) syncOnce(ctx context.Context) error {
	files, err := os.ReadDir(s.source)
	if err != nil {
		return err
	}
	ours, err := s.cache.List(labels.Everything())
	if err != nil {
		return err
	}
	for _, obj := range ours {
		s.report(obj.Name, s.prune(ctx, obj))
	}
	for _, file := range files {
		name := strings.TrimSuffix(file.Name(), filepath.Ext(file.Name()))
		s.report(name, s.sync(ctx, name, filepath.Join(s.source, file.Name())))
	}
	s.log.Debug("pass done")
	return nil
}

func (s *syncer) report(name string, err error) {
	if err != nil {
		s.log.Warn("not synced", "name", name, "error", err)
	} else {
		s.log.Debug("reconciled", "name", name)
	}
}

func (s *syncer) sync(ctx context.Context, name, path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	obj := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name}}
	if cached, err := s.cache.Get(name); err == nil {
		obj = cached.DeepCopy()
	}
	id, err := s.fence.Identify(obj)
	if err != nil {
		return err
	}
	return s.member.Do(ctx, id, func(ctx context.Context, claim *agentclient.Claim) error {
		ctx = kube.WithClaim(ctx, claim)
		switch err := s.fence.Stamp(ctx, obj); {
		case errors.Is(err, kube.ErrNotOurs): // someone made it by hand
			return errors.Join(err, claim.Disown(ctx))
		case apierrors.IsNotFound(err):
		case err != nil || obj.Data["content"] == string(content):
			return err
		}
		want := coreac.ConfigMap(name, s.namespace).WithData(map[string]string{"content": string(content)})
		_, err := s.configMaps.Apply(ctx, want, metav1.ApplyOptions{FieldManager: s.agent, Force: true})
		return err
	}, agentclient.Source(path))
}

// prune deletes a ConfigMap whose file is gone, and gives up its name.
func (s *syncer) prune(ctx context.Context, obj *corev1.ConfigMap) error {
	id, err := s.fence.Identify(obj)
	if err != nil {
		return err
	}
	// Labels get copied, so the claim says whose object this is.
	record, err := s.tenure.GetClaim(ctx, id)
	if err != nil || record.GetAgent() != s.agent || record.GetSource() == "" {
		return err
	}
	if _, err := os.Stat(record.GetSource()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return s.member.Do(ctx, id, func(ctx context.Context, claim *agentclient.Claim) error {
		if err := s.configMaps.Delete(kube.WithClaim(ctx, claim), obj.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("delete: %w", err)
		}
		return claim.Disown(ctx)
	})
}
