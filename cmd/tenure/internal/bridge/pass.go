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
	// passLength is the least time between full comparisons, in the absence of faults.
	passLength = 30 * time.Minute
	labelers   = 4
)

// pass serves one resource from a full list until its watch ends. A watch is never resumed: the
// cluster that answers next may have been rebuilt, and would stay silent until it reached the old version.
type pass struct {
	*Bridge
	resource Resource
	kind     schema.GroupVersionKind
	client   dynamic.NamespaceableResourceInterface
	queue    workqueue.TypedRateLimitingInterface[types.NamespacedName] // objects whose label may be untrue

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
	streak      streak
}

// serve runs one pass.
func (b *Bridge) serve(ctx context.Context, resource Resource) error {
	kind, err := b.discover(ctx, resource)
	if err != nil {
		return err
	}
	p := &pass{
		Bridge: b, resource: resource, kind: kind,
		client:  b.dynamic.Resource(kind.GroupVersion().WithResource(resource.Resource)),
		queue:   workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[types.NamespacedName](firstPause/5, time.Minute)),
		objects: map[types.NamespacedName]entry{}, owners: map[types.NamespacedName]string{},
	}
	defer p.queue.ShutDown()
	version, err := p.compare(ctx)
	if err != nil {
		return err
	}
	b.served[resource].Store(p)
	defer b.served[resource].Store(nil)
	return p.follow(ctx, version)
}

func (p *pass) follow(ctx context.Context, version string) error {
	ctx, end := context.WithCancel(ctx)
	defer end()
	group, ctx := errgroup.WithContext(ctx)
	seconds := int64(wait.Jitter(passLength, 0.5).Seconds())
	// Bookmarks keep a proxy from cutting a quiet watch.
	watcher, err := p.client.Watch(ctx, metav1.ListOptions{ResourceVersion: version, TimeoutSeconds: &seconds, AllowWatchBookmarks: true})
	if err != nil {
		return kubeError("watch", p.resource.String(), err)
	}
	defer watcher.Stop()
	p.board.show(p.resource.String(), nil)

	changes := make(chan change, api.MaxBatchItems)
	group.Go(func() error {
		defer close(changes)
		return p.readChanges(ctx, watcher, changes)
	})
	group.Go(func() error {
		err := p.sendChanges(ctx, changes)
		if err == nil {
			end()
		}
		return err
	})
	group.Go(func() error {
		startLabelers := sync.OnceFunc(func() {
			for range labelers {
				group.Go(func() error { p.keepLabels(ctx); return nil })
			}
		})
		defer p.queue.ShutDown()
		return p.watchOwners(ctx, startLabelers)
	})
	return group.Wait()
}

func (p *pass) object(name types.NamespacedName) agentclient.Object {
	return agentclient.Object{Cluster: p.config.Cluster, Group: p.kind.Group, Kind: p.kind.Kind, Namespace: name.Namespace, Name: name.Name}
}

func (p *pass) filter(state tenurev1.Claim_State) agentclient.ClaimFilter {
	return agentclient.ClaimFilter{Cluster: p.config.Cluster, Group: cmp.Or(p.kind.Group, api.CoreGroup), Kind: p.kind.Kind, State: state}
}

func nameOf(object *tenurev1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// change is one sighting of an object, or of its deletion.
type change struct {
	name  types.NamespacedName
	gone  bool
	entry entry
	facts agentclient.Facts
}

func (p *pass) sight(object *unstructured.Unstructured) (change, error) {
	sum, err := fingerprint(object, p.ignored)
	if err != nil {
		return change{}, fmt.Errorf("%s: %w", p.resource, err)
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
			Object: p.object(name), UID: string(object.GetUID()), Labels: usersLabels(object),
			Fingerprint: sum, CreateTime: object.GetCreationTimestamp().Time,
		},
	}, nil
}

func (p *pass) lookUp(name types.NamespacedName) (e entry, owner string, exists bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e, exists = p.objects[name]
	return e, p.owners[name], exists
}

// update changes an object's entry, unless the object has gone or been replaced.
func (p *pass) update(name types.NamespacedName, uid types.UID, edit func(*entry)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e := p.objects[name]; e.uid == uid {
		edit(&e)
		p.objects[name] = e
	}
}

// remember comes after Tenure has been told, so that no label is judged before its object's owner is decided.
func (p *pass) remember(changes []change) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range changes {
		if c.gone {
			delete(p.objects, c.name)
			continue
		}
		before, known := p.objects[c.name]
		same := known && before.uid == c.entry.uid
		if same {
			c.entry.announced, c.entry.streak = before.announced, before.streak
		}
		if p.objects[c.name] = c.entry; !same || before.marks != c.entry.marks {
			p.queue.Add(c.name)
		}
	}
}
