package bridge

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/workqueue"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const (
	// resyncInterval is the least time between full lists, in the absence of faults.
	resyncInterval = 30 * time.Minute
	labelers       = 4
)

// resourceSync serves one resource from a full list until its watch ends. A watch is never resumed: the
// cluster that answers next may have been rebuilt, and would stay silent until it reached the old version.
type resourceSync struct {
	*Bridge
	resource Resource
	kind     schema.GroupVersionKind
	client   dynamic.NamespaceableResourceInterface
	queue    workqueue.TypedRateLimitingInterface[types.NamespacedName] // objects whose label may be untrue

	ignoredFields []IgnoredField // those for this resource

	mu      sync.Mutex
	objects map[types.NamespacedName]entry  // as Tenure has been told
	owners  map[types.NamespacedName]string // as the watch of claims has told
}

// entry is all that is kept of an object. Its content and annotations are not.
type entry struct {
	uid         types.UID
	version     string
	fingerprint string
	marks       marks
	announced   string // its owner, as far as a reader of its Events knows
	labelWrites labelWrites
}

// serve runs one resourceSync, and returns when its watch ends.
func (b *Bridge) serve(ctx context.Context, resource Resource) error {
	kind, err := b.discover(ctx, resource)
	if err != nil {
		return err
	}
	s := &resourceSync{
		Bridge: b, resource: resource, kind: kind,
		client:  b.dynamic.Resource(kind.GroupVersion().WithResource(resource.Resource)),
		queue:   workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[types.NamespacedName](firstPause/5, time.Minute)),
		objects: map[types.NamespacedName]entry{}, owners: map[types.NamespacedName]string{},
	}
	defer s.queue.ShutDown()
	for _, field := range b.config.IgnoreFields {
		if field.resource == "" || field.resource == resource.String() {
			s.ignoredFields = append(s.ignoredFields, field)
		}
	}
	version, err := s.fullSync(ctx)
	if err != nil {
		return err
	}
	b.served[resource].Store(s)
	defer b.served[resource].Store(nil)
	return s.follow(ctx, version)
}

// follow reports each change after version, and keeps the labels true, until the watch ends.
func (s *resourceSync) follow(ctx context.Context, version string) error {
	ctx, end := context.WithCancel(ctx)
	defer end()
	group, ctx := errgroup.WithContext(ctx)
	seconds := int64(wait.Jitter(resyncInterval, 0.5).Seconds())
	// Bookmarks keep a proxy from cutting a quiet watch.
	watcher, err := s.client.Watch(ctx, metav1.ListOptions{ResourceVersion: version, TimeoutSeconds: &seconds, AllowWatchBookmarks: true})
	if err != nil {
		return kubeError("watch", s.resource.String(), err)
	}
	defer watcher.Stop()
	s.health.noteResult(s.resource.String(), nil)

	changes := make(chan change, api.MaxBatchItems)
	group.Go(func() error {
		defer close(changes)
		return s.readChanges(ctx, watcher, changes)
	})
	group.Go(func() error {
		err := s.sendChanges(ctx, changes)
		if err == nil {
			end()
		}
		return err
	})
	group.Go(func() error {
		startLabelers := sync.OnceFunc(func() {
			for range labelers {
				group.Go(func() error { s.keepLabels(ctx); return nil })
			}
		})
		defer s.queue.ShutDown()
		return s.watchOwners(ctx, startLabelers)
	})
	return group.Wait()
}

func (s *resourceSync) object(name types.NamespacedName) agentclient.Object {
	return agentclient.Object{Cluster: s.config.Cluster, Group: s.kind.Group, Kind: s.kind.Kind, Namespace: name.Namespace, Name: name.Name}
}

func (s *resourceSync) filter(state tenurev1.Claim_State) agentclient.ClaimFilter {
	return agentclient.ClaimFilter{Cluster: s.config.Cluster, Group: cmp.Or(s.kind.Group, api.CoreGroup), Kind: s.kind.Kind, State: state, PlainOnly: true}
}

func nameOf(object *tenurev1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// change is one state of an object as a list or a watch showed it, or its deletion.
type change struct {
	name  types.NamespacedName
	gone  bool
	entry entry
	facts agentclient.Facts
}

func (s *resourceSync) changeOf(object *unstructured.Unstructured) (change, error) {
	sum, err := fingerprint(object, s.ignored, s.ignoredFields...)
	if err != nil {
		return change{}, fmt.Errorf("%s: %w", s.resource, err)
	}
	name, labels := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}, object.GetLabels()
	token, stamped := labels[kube.TokenLabel]
	m := marks{
		agent: labels[kube.AgentLabel], token: token, stamped: stamped,
		child: labels[kube.ParentLabel] != "", controlled: metav1.GetControllerOf(object) != nil,
	}
	return change{
		name:  name,
		entry: entry{uid: object.GetUID(), version: object.GetResourceVersion(), fingerprint: sum, marks: m, announced: m.agent},
		facts: agentclient.Facts{
			Object: s.object(name), UID: string(object.GetUID()), Labels: usersLabels(object),
			Fingerprint: sum, CreateTime: object.GetCreationTimestamp().Time,
		},
	}, nil
}

func (s *resourceSync) lookUp(name types.NamespacedName) (e entry, owner string, exists bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, exists = s.objects[name]
	return e, s.owners[name], exists
}

func (s *resourceSync) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.objects)
}

// update changes an object's entry, unless the object has gone or been replaced.
func (s *resourceSync) update(name types.NamespacedName, uid types.UID, edit func(*entry)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.objects[name]; e.uid == uid {
		edit(&e)
		s.objects[name] = e
	}
}

// remember stores the changes, and queues the objects whose labels may be untrue. It must come after
// Tenure has been told of them, so that no label is judged before its object's owner is decided.
func (s *resourceSync) remember(changes []change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range changes {
		if c.gone {
			delete(s.objects, c.name)
			continue
		}
		before, known := s.objects[c.name]
		same := known && before.uid == c.entry.uid
		if same {
			c.entry.announced, c.entry.labelWrites = before.announced, before.labelWrites
		}
		s.objects[c.name] = c.entry
		if !same || before.marks != c.entry.marks {
			s.queue.Add(c.name)
		}
	}
}
