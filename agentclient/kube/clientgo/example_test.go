package clientgo_test

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube/clientgo"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// controller signs each ConfigMap with the name of the replica that syncs it.
type controller struct {
	pod     string
	guard   *clientgo.Guard
	clients kubernetes.Interface
	lister  listers.ConfigMapLister
	queue   workqueue.TypedRateLimitingInterface[cache.ObjectName]
}

func newController(cluster *rest.Config, pod string) (*controller, error) {
	guard, err := clientgo.NewGuard(clientgo.Config{
		REST: cluster, Kind: &corev1.ConfigMap{}, Adopt: clientgo.AdoptAll,
		Member: agentclient.MemberConfig{Agent: "signer", Name: pod, Mode: tenurev1.Agent_SHARDED},
	})
	if err != nil {
		return nil, err
	}
	clients, err := kubernetes.NewForConfig(guard.RESTConfig())
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[cache.ObjectName]())
	return &controller{pod: pod, guard: guard, clients: clients, queue: queue}, err
}

func (c *controller) run(ctx context.Context) error {
	factory := informers.NewSharedInformerFactoryWithOptions(c.clients, 0, informers.WithNamespace(metav1.NamespaceDefault))
	configMaps := factory.Core().V1().ConfigMaps()
	c.lister = configMaps.Lister()
	enqueue := func(obj any) {
		if name, err := cache.DeletionHandlingObjectToName(obj); err == nil {
			c.queue.Add(name)
		}
	}
	_, err := configMaps.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: enqueue, UpdateFunc: func(_, obj any) { enqueue(obj) }, DeleteFunc: enqueue,
	})
	if err != nil {
		return err
	}
	factory.Start(ctx.Done())
	defer c.queue.ShutDown()
	go c.work(ctx)
	return c.guard.Run(ctx, configMaps.Informer(), c.queue)
}

func (c *controller) work(ctx context.Context) {
	for {
		name, shutdown := c.queue.Get()
		if shutdown {
			return
		}
		err := c.guard.Do(ctx, name, c.sync)
		if err != nil && !errors.Is(err, context.Canceled) {
			c.queue.AddRateLimited(name)
		} else {
			c.queue.Forget(name)
		}
		c.queue.Done(name)
	}
}

func (c *controller) sync(ctx context.Context, name cache.ObjectName) error {
	object, err := c.lister.ConfigMaps(name.Namespace).Get(name.Name)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil || object.Data["by"] == c.pod {
		return err
	}
	object = object.DeepCopy()
	object.Data = map[string]string{"by": c.pod}
	_, err = c.clients.CoreV1().ConfigMaps(name.Namespace).Update(ctx, object, metav1.UpdateOptions{})
	return err
}
