package peers

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"google.golang.org/protobuf/types/known/durationpb"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/store"
	"github.com/tenure-cp/tenure/test/kubetest"
)

const (
	kind        = "ConfigMap"
	holder      = "bench-0"
	manyCallers = 256
	bulkCallers = 4
	bareTxnPuts = 127
)

// contender is one way to take claims.
type contender struct {
	key, label string
	callers    int
	perCall    int    // claims
	prefix     string // of its claims' keys in etcd, or empty if it uses the embedded store
	start      func(ctx context.Context, t *trial) (claimFunc, error)
}

// claimFunc claims a contender's perCall objects, from the first on.
type claimFunc func(ctx context.Context, first int) error

// trial is one measurement of one contender, on an etcd of its own.
type trial struct {
	etcd       *rig.Etcd // nil for the embedded store
	server     *rig.Tenure
	valueBytes int // of one of Tenure's records
	cleanups   []func()
}

// Tenure comes before bare etcd, which takes the size of its values from it.
var contenders = []contender{
	{"lease", "A Kubernetes Lease for each object", manyCallers, 1, "/registry/leases/" + rig.Namespace + "/", startLeases},
	{"library", "Tenure: agentclient Acquire", manyCallers, 1, rig.ObjectsPrefix, startLibrary},
	{"embedded", "Tenure: the same, embedded store", manyCallers, 1, "", startLibrary},
	{"mutex", "etcd Mutex.TryLock", manyCallers, 1, "/locks/", startMutexes},
	{"unary", "Tenure: the unary RPC", manyCallers, 1, rig.ObjectsPrefix, startUnary},
	{"bareEtcd", "Bare etcd: 127 guarded puts", bulkCallers, bareTxnPuts, rig.ObjectsPrefix, startBare},
	{"batch", "Tenure: batches of 1,000", bulkCallers, api.MaxBatchItems, rig.ObjectsPrefix, startBatches},
}

func startLeases(ctx context.Context, t *trial) (claimFunc, error) {
	cluster, err := kubetest.Start(ctx, kubetest.Config{EtcdEndpoint: t.etcd.Addr})
	if err != nil {
		return nil, err
	}
	t.cleanups = append(t.cleanups, cluster.Stop)
	config := cluster.RESTConfig() // no client rate limit, and exempt from the server's
	config.ContentType = runtime.ContentTypeProtobuf
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: rig.Namespace}}
	if _, err := coreclient.NewForConfigOrDie(config).Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	leases := coordinationclient.NewForConfigOrDie(config).Leases(rig.Namespace)
	return func(ctx context.Context, n int) error {
		now := metav1.NowMicro()
		_, err := leases.Create(ctx, &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: rig.Name(n)},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new(holder), LeaseDurationSeconds: new(int32(15)), RenewTime: &now},
		}, metav1.CreateOptions{})
		return err
	}, nil
}

func startMutexes(_ context.Context, t *trial) (claimFunc, error) {
	session, err := concurrency.NewSession(t.etcd.Client) // one lease for all locks, as a member has
	if err != nil {
		return nil, err
	}
	t.cleanups = append(t.cleanups, session.Orphan)
	return func(ctx context.Context, n int) error {
		return concurrency.NewMutex(session, "/locks/"+rig.Namespace+"/"+rig.Name(n)).TryLock(ctx)
	}, nil
}

func startBare(_ context.Context, t *trial) (claimFunc, error) {
	value := strings.Repeat("x", t.valueBytes)
	folder := store.DefaultPrefix + "/" + strings.TrimSuffix(string(store.ObjectKey(rig.Object(kind, 0))), rig.Name(0))
	return func(ctx context.Context, first int) error {
		guards, puts := make([]clientv3.Cmp, bareTxnPuts), make([]clientv3.Op, bareTxnPuts)
		for i := range puts {
			key := folder + rig.Name(first+i)
			guards[i], puts[i] = clientv3.Compare(clientv3.ModRevision(key), "=", 0), clientv3.OpPut(key, value)
		}
		resp, err := t.etcd.Txn(ctx).If(guards...).Then(puts...).Commit()
		if err == nil && !resp.Succeeded {
			return errors.New("a guard failed")
		}
		return err
	}, nil
}

func (t *trial) startTenure(ctx context.Context) (*rig.Tenure, error) {
	server, err := rig.StartTenure(ctx, t.etcd)
	if err == nil {
		t.server = server
		t.cleanups = append(t.cleanups, server.Stop)
	}
	return server, err
}

func startLibrary(ctx context.Context, t *trial) (claimFunc, error) {
	server, err := t.startTenure(ctx)
	if err != nil {
		return nil, err
	}
	client, err := agentclient.New(agentclient.Config{Endpoints: []string{server.Addr}})
	if err != nil {
		return nil, err
	}
	t.cleanups = append(t.cleanups, func() { client.Close() })
	member, err := client.NewMember(agentclient.MemberConfig{Agent: "bench", Name: holder})
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { _ = member.Start(ctx) }) // Acquire returns its error too.
	t.cleanups = append(t.cleanups, func() { stop(); running.Wait() })
	return func(ctx context.Context, n int) error {
		_, err := member.Acquire(ctx, rig.Object(kind, n))
		return err
	}, nil
}

// register returns a member whose lease outlasts the trial.
func (t *trial) register(ctx context.Context) (claims tenurev1.ClaimServiceClient, uid string, err error) {
	server, err := t.startTenure(ctx)
	if err != nil {
		return nil, "", err
	}
	resp, err := tenurev1.NewMemberServiceClient(server.Conn).Register(ctx,
		&tenurev1.RegisterRequest{Agent: "bench", Name: holder, Ttl: durationpb.New(time.Hour)})
	return tenurev1.NewClaimServiceClient(server.Conn), resp.GetMember().GetUid(), err
}

func startUnary(ctx context.Context, t *trial) (claimFunc, error) {
	claims, uid, err := t.register(ctx)
	return func(ctx context.Context, n int) error {
		_, err := claims.Acquire(ctx, &tenurev1.AcquireRequest{MemberUid: uid, Object: rig.Object(kind, n).Proto()})
		return err
	}, err
}

func startBatches(ctx context.Context, t *trial) (claimFunc, error) {
	claims, uid, err := t.register(ctx)
	return func(ctx context.Context, first int) error {
		return rig.AcquireBatch(ctx, claims, uid, kind, first, api.MaxBatchItems)
	}, err
}
