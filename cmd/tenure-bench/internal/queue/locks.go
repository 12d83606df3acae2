package queue

import (
	"context"
	"fmt"
	"time"

	"go.etcd.io/etcd/client/v3/concurrency"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure-bench/internal/rig"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const (
	// ttl outlasts a measurement, so that neither contender renews a lease.
	ttl         = time.Hour
	mutexPrefix = "/locks/hot"
)

var hot = rig.Object("ConfigMap", 0).Proto()

// claim is an object in Tenure. Its callers take turns between two replicas.
type claim struct {
	replicas []*rig.Tenure
}

func (c *claim) start(ctx context.Context, etcd *rig.Etcd) error {
	for range 2 {
		replica, err := rig.StartTenure(ctx, etcd)
		if err != nil {
			return err
		}
		c.replicas = append(c.replicas, replica)
	}
	return nil
}

func (c *claim) stop() {
	for _, replica := range c.replicas {
		replica.Stop()
	}
}

func (c *claim) newCaller(ctx context.Context, n int) (acquireFunc, error) {
	conn := c.replicas[n%len(c.replicas)].Conn
	registered, err := tenurev1.NewMemberServiceClient(conn).Register(ctx,
		&tenurev1.RegisterRequest{Agent: fmt.Sprint("bench-", n/10), Name: fmt.Sprint("member-", n), Ttl: durationpb.New(ttl)})
	claims, uid := tenurev1.NewClaimServiceClient(conn), registered.GetMember().GetUid()
	return func(ctx context.Context) (func(context.Context) error, error) {
		granted, err := claims.Acquire(ctx, &tenurev1.AcquireRequest{MemberUid: uid, Object: hot, Wait: durationpb.New(api.MaxWait)})
		return func(ctx context.Context) error {
			_, err := claims.Release(ctx, &tenurev1.ReleaseRequest{MemberUid: uid, Object: hot, Token: granted.GetClaim().GetToken()})
			return err
		}, err
	}, err
}

func (c *claim) waiting(ctx context.Context) (int, error) {
	got, err := tenurev1.NewClaimServiceClient(c.replicas[0].Conn).GetClaim(ctx, &tenurev1.GetClaimRequest{Object: hot})
	return int(got.GetClaim().GetWaiterCount()), err
}

func (c *claim) processorTime() (sum time.Duration, err error) {
	for _, replica := range c.replicas {
		used, err := replica.ProcessorTime()
		if err != nil {
			return 0, err
		}
		sum += used
	}
	return sum, nil
}

// etcdMutex is etcd's own lock, whose callers talk to etcd with no server between.
type etcdMutex struct {
	etcd *rig.Etcd
}

func (m *etcdMutex) start(_ context.Context, etcd *rig.Etcd) error {
	m.etcd = etcd
	return nil
}

func (*etcdMutex) stop() {}

func (m *etcdMutex) newCaller(ctx context.Context, _ int) (acquireFunc, error) {
	lease, err := m.etcd.Grant(ctx, int64(ttl.Seconds()))
	if err != nil {
		return nil, err
	}
	session, err := concurrency.NewSession(m.etcd.Client, concurrency.WithLease(lease.ID))
	if err != nil {
		return nil, err
	}
	session.Orphan()
	mutex := concurrency.NewMutex(session, mutexPrefix)
	return func(ctx context.Context) (func(context.Context) error, error) { return mutex.Unlock, mutex.Lock(ctx) }, nil
}

func (m *etcdMutex) waiting(ctx context.Context) (int, error) {
	keys, err := m.etcd.Count(ctx, mutexPrefix)
	return int(keys) - 1, err
}

func (*etcdMutex) processorTime() (time.Duration, error) { return 0, nil }
