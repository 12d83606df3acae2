package test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/server/servertest"
)

// service is one address for two replicas. Its first connection goes to the one that can be cut off from etcd.
type service struct {
	*servertest.Proxy
	doomed, healthy *replica
	etcdLink        *servertest.Proxy
}

func startService(t *testing.T) service {
	etcd := startEtcd(t)
	s := service{etcdLink: servertest.NewProxy(t, etcd.Endpoint())}
	s.healthy = &replica{process: serve(t, "--etcd-endpoints", etcd.Endpoint())}
	s.doomed = &replica{process: serve(t, "--etcd-endpoints", s.etcdLink.Addr())}
	s.Proxy = servertest.NewProxy(t, s.doomed.grpc)
	s.Route(s.doomed.grpc, s.healthy.grpc)
	return s
}

func (s service) cutOff(t *testing.T) {
	s.etcdLink.Drop()
	eventually(t, "the replica is not ready", func() bool { return !s.doomed.ready() })
}

func (s service) connect(t *testing.T) *agentclient.Client {
	client, err := agentclient.New(agentclient.Config{Endpoints: []string{s.Addr()}})
	must(t, err)
	t.Cleanup(func() { must(t, client.Close()) })
	return client
}

func TestMemberBehindOneAddressLeavesAReplicaThatLostEtcd(t *testing.T) {
	t.Parallel()
	s := startService(t)
	// No heartbeat is due before the replica refuses at once, so none can time out and cause the move.
	member, err := s.connect(t).NewMember(agentclient.MemberConfig{Agent: "a", Name: "pod", TTL: 10 * time.Minute})
	must(t, err)
	ctx, stop := context.WithTimeout(t.Context(), 2*waitLimit)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { _ = member.Start(ctx) }) // The claims' contexts tell what went wrong.
	kept, err := member.Acquire(ctx, api.Object{Kind: "Job", Name: "kept"})
	must(t, err)
	revoked, err := member.Acquire(ctx, api.Object{Kind: "Job", Name: "revoked"})
	must(t, err)

	s.cutOff(t)
	operator, err := agentclient.New(agentclient.Config{Endpoints: []string{s.healthy.grpc}})
	must(t, err)
	defer operator.Close()
	stored, err := operator.GetClaim(ctx, revoked.Object())
	must(t, err)
	must(t, errOf(operator.Revoke(ctx, revoked.Object(), stored.GetEtag())))

	// Only a watch that has moved can bring the news, and the member makes no call meanwhile.
	<-revoked.Context().Done()
	must(t, ctx.Err())
	must(t, errOf(member.Acquire(ctx, api.Object{Kind: "Job", Name: "later"})))
	must(t, context.Cause(kept.Context()))
}

func TestReadBehindOneAddressTriesAnotherReplica(t *testing.T) {
	t.Parallel()
	s := startService(t)
	s.cutOff(t)
	must(t, errOf(s.connect(t).GetClaim(t.Context(), api.Object{Kind: "Job", Name: "web"})))
}
