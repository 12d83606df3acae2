package ctrl_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/testing/protocmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/agentclient/kube/ctrl"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const fleetObjects = 1000

// fleet is the replicas of one sharded controller, and a record of who reconciles what.
type fleet struct {
	*world
	replicas map[string]*replica

	mu      sync.Mutex
	running map[string]string // by object: the replica that is reconciling it now
	last    map[string]string // by object: the replica that last did so without an error
	calls   int
}

func (f *fleet) add(name string) {
	config := agentclient.MemberConfig{Agent: "echo", Name: name, Mode: tenurev1.Agent_SHARDED, TTL: 5 * time.Second}
	f.replicas[name] = f.start(config, adoptAll, func(c client.Client) reconcile.Reconciler {
		return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			f.enter(name, request.Name)
			_, err := (&EchoReconciler{Client: c}).Reconcile(ctx, request)
			if busy, _ := strconv.Atoi(request.Name); busy%50 == 0 {
				// Some objects are always at work, and slow to stop, so that every handover meets a running call.
				select {
				case <-ctx.Done():
					f.stopSlowly(ctx)
				case <-time.After(20 * time.Millisecond):
				}
				f.exit(name, request.Name, err)
				return reconcile.Result{RequeueAfter: time.Millisecond}, nil
			}
			f.exit(name, request.Name, err)
			return reconcile.Result{}, err
		})
	})
}

// stopSlowly delays the end of a reconcile. The next holder may be slower still to start, so it also asks whether there is one.
func (f *fleet) stopSlowly(ctx context.Context) {
	time.Sleep(100 * time.Millisecond)
	claim := ctrl.ClaimFrom(ctx)
	if errors.Is(context.Cause(ctx), agentclient.ErrLeaseEnded) {
		return // nothing waits for a replica that is cut off
	}
	if valid, err := f.operator.Check(context.WithoutCancel(ctx), claim.Object(), claim.Token()); !valid {
		f.Errorf("%s was handed over during a reconcile (%v)", claim.Object(), err)
	}
}

func (f *fleet) enter(replica, object string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if other := f.running[object]; other != "" {
		f.Errorf("%s and %s reconcile object %s at once", other, replica, object)
	}
	f.running[object] = replica
}

func (f *fleet) exit(replica, object string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.running, object)
	f.calls++
	if err == nil {
		f.last[object] = replica
	}
}

func (f *fleet) record() (last map[string]string, calls int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.last), f.calls
}

// each calls fn for every nth object.
func (f *fleet) each(n int, fn func(*corev1.ConfigMap) error) error {
	var group errgroup.Group
	group.SetLimit(8)
	for i := 0; i < fleetObjects; i += n {
		group.Go(func() error { return fn(&corev1.ConfigMap{ObjectMeta: f.meta(strconv.Itoa(i))}) })
	}
	return group.Wait()
}

func (f *fleet) edit(want string) error {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"data":{"want":%q}}`, want))
	return f.each(5, func(object *corev1.ConfigMap) error { return f.user.Patch(f.Context(), object, patch) })
}

// awaitShares waits until the named replicas hold fair shares, and each has done the work of all of its own.
func (f *fleet) awaitShares(names ...string) {
	f.Helper()
	f.await(fmt.Sprint(names, " have reconciled their shares"), func() bool {
		time.Sleep(200 * time.Millisecond) // each look is costly, and competes with the replicas
		last, _ := f.record()
		if len(last) < fleetObjects {
			return false
		}
		shares, tokens, total := map[string]int{}, map[string]string{}, 0
		for _, claim := range f.claims() {
			if name := claim.GetObject().GetName(); claim.GetState() == tenurev1.Claim_HELD && last[name] == claim.GetMemberName() {
				shares[last[name]]++
				tokens[name] = strconv.FormatInt(claim.GetToken(), 10)
			}
		}
		for _, name := range names {
			total += shares[name]
			if shares[name] < fleetObjects/len(names)*3/4 {
				return false
			}
		}
		if total < fleetObjects {
			return false
		}
		var list corev1.ConfigMapList
		f.must(f.user.List(f.Context(), &list))
		for _, object := range list.Items {
			if object.Data["have"] != object.Data["want"] || object.Labels["tenure.internal/token"] != tokens[object.Name] {
				return false
			}
		}
		return true
	})
}

func TestReplicasShareObjectsThroughAKillAndARollingRestart(t *testing.T) {
	f := &fleet{world: newWorld(t), replicas: map[string]*replica{}, running: map[string]string{}, last: map[string]string{}}
	for _, name := range []string{"a", "b", "c"} {
		f.add(name)
	}
	f.must(f.each(1, func(object *corev1.ConfigMap) error {
		object.Data = map[string]string{"want": "1"}
		return f.user.Create(t.Context(), object)
	}))
	f.awaitShares("a", "b", "c")

	// Worse than a crash: it tells nobody, and can still reach Kubernetes.
	f.replicas["c"].proxy.Drop()
	f.must(f.edit("2"))
	f.awaitShares("a", "b")
	f.add("d")
	f.awaitShares("a", "b", "d")

	var editing errgroup.Group
	editing.Go(func() error { return f.edit("3") })
	for _, name := range []string{"a", "b", "d"} {
		f.add(name + "2")
		f.replicas[name].stop()
	}
	f.must(editing.Wait())
	f.awaitShares("a2", "b2", "d2")

	// A reconcile that read a stale cache may still be sending a write that Kubernetes will refuse.
	var writes int64
	f.await("the last writes have been sent", func() bool {
		writes = f.writes.Load()
		f.letRun(200)
		return writes == f.writes.Load()
	})
	claims, revision := f.claims(), f.revision()
	heartbeats := time.After(2 * time.Second)
	f.letRun(fleetObjects)
	<-heartbeats
	if more := f.writes.Load() - writes; more != 0 {
		t.Errorf("%d writes to Kubernetes in the steady state", more)
	}
	if diff := cmp.Diff(claims, f.claims(), protocmp.Transform()); diff != "" {
		t.Errorf("claims changed in the steady state:\n%s", diff)
	}
	if now := f.revision(); now != revision {
		t.Errorf("Tenure's store went from revision %d to %d in the steady state", revision, now)
	}
}

func (f *fleet) letRun(reconciles int) {
	_, before := f.record()
	f.await("the replicas have reconciled some more", func() bool {
		_, calls := f.record()
		return calls >= before+reconciles
	})
}

// revision returns that of Tenure's store, which any write raises.
func (f *fleet) revision() int64 {
	ctx, cancel := context.WithCancel(f.Context())
	defer cancel()
	stream, err := tenurev1.NewClaimServiceClient(f.operator.Conn()).WatchClaims(ctx, &tenurev1.WatchClaimsRequest{Kind: "none"})
	f.must(err)
	for {
		message, err := stream.Recv()
		f.must(err)
		if message.GetRevision() > 0 {
			return message.GetRevision()
		}
	}
}
