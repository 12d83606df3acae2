package test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// fillFormat1 stores live and dead members, claims in several states, and a policy. It returns a claim that is held.
func fillFormat1(c *client) *tenurev1.Claim {
	c.t.Helper()
	c.apply(&tenurev1.Agent{Name: "single", Mode: tenurev1.Agent_SINGLE_ACTIVE})
	active := c.join("single", "first", 2)
	c.join("single", "second", 1)
	c.acquireAll(active, items("bulk", 50, configOf(100)))

	dead := c.register("gone")
	must(c.t, errOf(c.Acquire(c.ctx, &tenurev1.AcquireRequest{MemberUid: dead, Object: object("reserved"), Sticky: true})))
	c.release(c.acquire(dead, "free"))
	c.deregister(dead)
	eventually(c.t, "the lapse is stored, which changes the claim's etag", func() bool {
		reply, err := tenurev1.NewStoreServiceClient(c.conn).GetStatus(c.ctx, &tenurev1.GetStatusRequest{})
		must(c.t, err)
		return reply.GetStatus().GetClaims().GetReserved() == 1
	})

	must(c.t, errOf(c.ApplyPolicies(c.ctx, &tenurev1.ApplyPoliciesRequest{Policies: []*tenurev1.Policy{
		{Name: "services", Agent: "gone", Selectors: []*tenurev1.Selector{{Kind: "Service"}}, Config: configOf(10)},
	}})))
	must(c.t, errOf(c.ReportObjects(c.ctx, &tenurev1.ReportObjectsRequest{Objects: []*tenurev1.ReportObjectsRequest_Item{
		{Object: &tenurev1.Object{Kind: "Service", Name: "governed"}, Labels: map[string]string{"team": "web"}},
	}})))
	return c.acquire(c.register("plain"), "web")
}

// contents returns the claims, policies, agents and members that the store lists.
func (c *client) contents() (all []proto.Message) {
	c.t.Helper()
	for _, state := range []tenurev1.Claim_State{tenurev1.Claim_STATE_UNSPECIFIED, tenurev1.Claim_FREE} {
		claims, err := c.ListClaims(c.ctx, &tenurev1.ListClaimsRequest{State: state})
		must(c.t, err)
		for _, claim := range claims.GetClaims() {
			all = append(all, claim)
		}
	}
	policies, err := c.ListPolicies(c.ctx, &tenurev1.ListPoliciesRequest{})
	must(c.t, err)
	agents, err := c.ListAgents(c.ctx, &tenurev1.ListAgentsRequest{})
	must(c.t, err)
	members, err := c.ListMembers(c.ctx, &tenurev1.ListMembersRequest{})
	must(c.t, err)
	return append(all, policies, agents, members)
}

func wantContents(t *testing.T, want []proto.Message, c *client, ignore ...cmp.Option) {
	t.Helper()
	const claims = 50 + 4
	if len(want) < claims {
		t.Fatalf("the released server lists only %v", want)
	}
	if diff := cmp.Diff(want, c.contents(), append(ignore, protocmp.Transform())...); diff != "" {
		t.Fatal(diff)
	}
}

func TestAReleasedDataDirectoryOpensWhole(t *testing.T) {
	t.Parallel()
	data := "--data-dir=" + t.TempDir()
	server := serveBuild(t, buildReleased, data)
	c := dialGRPC(t, server)
	held := fillFormat1(c)
	want := c.contents()
	reopen := func(build func() (string, error), flags ...string) {
		t.Helper()
		server.stop()
		server = serveBuild(t, build, append(flags, data)...)
		c = dialGRPC(t, server)
		c.heartbeat(held.GetMemberUid())
		wantContents(t, want, c)
	}

	reopen(buildTenure, "--keep-format")
	c.wantFormat(1, "with --keep-format")
	reopen(buildReleased)
	reopen(buildTenure)
	c.wantFormat(2, "once the directory is opened")
	reopen(buildTenure)
	c.release(held)
	if again := c.acquire(held.GetMemberUid(), "web"); again.GetToken() <= held.GetToken() {
		t.Errorf("the token went from %d to %d", held.GetToken(), again.GetToken())
	}

	server.stop()
	refused := launchBuild(t, buildReleased, data)
	if code := refused.exitCode(); code != 1 || !strings.Contains(refused.log.String(), tooNew) {
		t.Errorf("the released server exited with %d on format 2, want 1 and %q", code, tooNew)
	}
}

// A restore ends every member. So the measure is what the release itself makes of its backup.
func TestAReleasedBackupOpensWhole(t *testing.T) {
	t.Parallel()
	file, source := filepath.Join(t.TempDir(), "backup"), serveBuild(t, buildReleased)
	fillFormat1(dialGRPC(t, source))
	runBuild(t, buildReleased, 0, "backed up", "backup", file, "--endpoints", source.grpc)
	restore := func(build func() (string, error)) *client {
		data := "--data-dir=" + t.TempDir()
		runBuild(t, build, 0, "new epoch", "restore", file, data)
		return dialGRPC(t, serveBuild(t, build, data))
	}
	want, c := restore(buildReleased).contents(), restore(buildTenure)
	c.wantFormat(2, "after a restore")
	// What depends on the epoch, or on when the restore was run, is left out.
	wantContents(t, want, c,
		protocmp.IgnoreFields(&tenurev1.Member{}, "active_token", "lease_end_time"),
		protocmp.IgnoreFields(&tenurev1.Claim{}, "etag"), protocmp.IgnoreFields(&tenurev1.Claim_Change{}, "time"),
		protocmp.IgnoreFields(&tenurev1.Policy{}, "etag"), protocmp.IgnoreFields(&tenurev1.Agent{}, "etag", "conditions", "freeze"))
}
