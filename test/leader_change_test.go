package test

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// changeLeader has etcd's leader hand over to another member.
func (c *etcdCluster) changeLeader() {
	c.t.Helper()
	leader := c.leader()
	next, err := c.admin.Status(c.t.Context(), c.addrs[(leader+1)%len(c.addrs)])
	must(c.t, err)
	must(c.t, errOf(c.dial("root", c.addrs[leader]).MoveLeader(c.t.Context(), next.Header.MemberId)))
}

// leaseOf returns the etcd lease that a member lives by.
func (c *etcdCluster) leaseOf(uid string) clientv3.LeaseID {
	c.t.Helper()
	reply, err := c.admin.Get(c.t.Context(), "/tenure/l/"+uid)
	must(c.t, err)
	if len(reply.Kvs) == 0 {
		c.t.Fatalf("member %s is dead", uid)
	}
	return clientv3.LeaseID(reply.Kvs[0].Lease)
}

func TestAFormerEtcdLeaderCannotEndARenewedMember(t *testing.T) {
	t.Parallel()
	etcd := startCluster(t)
	c, other := dialGRPC(t, etcd.addReplica()), dialGRPC(t, etcd.addReplica())
	beat := func(c *client, uid string) (err error) {
		// A call that meets an election may fail, and is safe to repeat.
		for err = errOf(c.Heartbeat(c.ctx, &tenurev1.HeartbeatRequest{MemberUid: uid})); api.ReasonOf(err) == api.ReasonStoreUnavailable; {
			err = errOf(c.Heartbeat(c.ctx, &tenurev1.HeartbeatRequest{MemberUid: uid}))
		}
		return err
	}
	// A frozen leader revokes leases as it wakes only now and then, so the test does that for it.
	keeps := func(claim *tenurev1.Claim, revoked clientv3.LeaseID) {
		t.Helper()
		must(t, errOf(etcd.admin.Revoke(c.ctx, revoked)))
		if now := other.get(claim.GetObject().GetName()); now.GetToken() != claim.GetToken() {
			t.Errorf("the claim was %v, and is now %v", claim, now)
		}
	}
	register := func() string {
		reply, err := c.Register(c.ctx, &tenurev1.RegisterRequest{Agent: "b", RequestId: "once", Ttl: durationpb.New(time.Hour)})
		must(t, err)
		return reply.GetMember().GetUid()
	}
	beating, registering, evicted := c.registerFor("a", time.Hour), register(), c.registerFor("c", time.Hour)
	web, db := c.acquire(beating, "web"), c.acquire(registering, "db")
	must(t, errOf(c.Evict(c.ctx, &tenurev1.EvictRequest{MemberUid: evicted})))
	webLease, dbLease, evictedLease := etcd.leaseOf(beating), etcd.leaseOf(registering), etcd.leaseOf(evicted)
	etcd.changeLeader()

	var beats sync.WaitGroup
	for _, c := range []*client{c, other, c, other} {
		beats.Go(func() {
			if err := beat(c, beating); err != nil {
				t.Error(err)
			}
		})
	}
	beats.Wait()
	keeps(web, webLease)
	register()
	keeps(db, dbLease)

	wantReason(t, beat(c, evicted), api.ReasonLeaseEnded)
	if etcd.leaseOf(evicted) != evictedLease {
		t.Error("an evicted member got a new lease")
	}

	// The new lease is the one that counts.
	must(t, errOf(etcd.admin.Revoke(c.ctx, etcd.leaseOf(beating))))
	wantReason(t, beat(other, beating), api.ReasonLeaseEnded)

	// A full etcd grants no lease, and that must not end the members.
	etcd.changeLeader()
	must(t, errOf(etcdserverpb.NewMaintenanceClient(etcd.admin.ActiveConnection()).Alarm(c.ctx, &etcdserverpb.AlarmRequest{
		Action: etcdserverpb.AlarmRequest_ACTIVATE, Alarm: etcdserverpb.AlarmType_NOSPACE, MemberID: 1,
	})))
	must(t, beat(c, registering))
}

var fleetSize = flag.Int("members", 50, "how many members must outlast the loss of etcd's leader")

func TestAFleetMovesToNewLeasesInTime(t *testing.T) {
	const ttl, membersPerAgent = 15 * time.Second, 10
	etcd := startCluster(t)
	client, err := agentclient.New(agentclient.Config{Endpoints: []string{etcd.addReplica().grpc}})
	must(t, err)
	defer client.Close()
	ctx, stop := context.WithTimeout(t.Context(), 10*waitLimit)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()

	claims := make([]*agentclient.Claim, *fleetSize)
	var joining errgroup.Group
	joining.SetLimit(16)
	for i := range claims {
		member, err := client.NewMember(agentclient.MemberConfig{Agent: fmt.Sprint("agent-", i/membersPerAgent), Name: fmt.Sprint("pod-", i), TTL: ttl})
		must(t, err)
		joining.Go(func() (err error) {
			running.Go(func() { _ = member.Start(ctx) }) // The claim's context tells what went wrong.
			claims[i], err = member.Acquire(ctx, api.Object{Kind: "Job", Name: fmt.Sprint("job-", i)})
			return err
		})
	}
	must(t, joining.Wait())

	before, err := etcd.admin.Get(ctx, "/tenure/meta")
	must(t, err)
	etcd.stop(etcd.leader())
	killed := time.Now()
	eventually(t, "no member has its old lease", func() bool {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		<-time.After(time.Second / 4) // The read below is of every member, and would slow a large fleet.
		old, err := etcd.admin.Get(ctx, "/tenure/l/", clientv3.WithPrefix(), clientv3.WithMaxModRev(before.Header.Revision), clientv3.WithLimit(1))
		return err == nil && len(old.Kvs) == 0
	})
	t.Logf("%d members moved within %s of the leader's death", len(claims), time.Since(killed).Round(time.Second/10))
	time.Sleep(time.Until(killed.Add(ttl))) // No heartbeat from before counts any more.
	if lost := slices.DeleteFunc(claims, func(c *agentclient.Claim) bool { return c.Context().Err() == nil }); len(lost) > 0 {
		t.Errorf("%d members lost their claims, such as by: %v", len(lost), context.Cause(lost[0].Context()))
	}
}
