package test

import (
	"testing"
	"time"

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

// A frozen leader revokes leases as it wakes only now and then, so the test revokes all that etcd has.
func TestAFormerEtcdLeaderCannotEndAMember(t *testing.T) {
	t.Parallel()
	etcd := startCluster(t)
	c, other := dialGRPC(t, etcd.addReplica()), dialGRPC(t, etcd.addReplica())
	uid := c.registerFor("a", time.Hour)
	claim := c.acquire(uid, "web")
	etcd.changeLeader()

	leases, err := etcd.admin.Leases(c.ctx)
	must(t, err)
	for _, lease := range leases.Leases {
		_, _ = etcd.admin.Revoke(c.ctx, lease.ID) // A candidate's may have just run out.
	}
	for _, c := range []*client{c, other} {
		eventually(t, "the heartbeat is answered", func() bool {
			err := errOf(c.Heartbeat(c.ctx, &tenurev1.HeartbeatRequest{MemberUid: uid}))
			if err != nil {
				wantReason(t, err, api.ReasonStoreUnavailable)
			}
			return err == nil
		})
	}
	if now := other.get("web"); now.GetToken() != claim.GetToken() {
		t.Errorf("the claim was %v, and is now %v", claim, now)
	}
}
