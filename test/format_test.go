package test

import (
	"archive/zip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// The fixtures have every kind of stored record, byte for byte. Never write them again:
// a new format gets fixtures of its own, and these must go on opening.
const fixtures = "testdata/format/"

var everyClaim = &tenurev1.ListClaimsRequest{WithAspects: true, WithSlots: true}

func TestStoredFormat1Opens(t *testing.T) {
	t.Parallel()
	openBackup(t, "v1")
}

func TestStoredFormat2Opens(t *testing.T) {
	t.Parallel()
	c := openBackup(t, "v2")
	eventually(t, "the stored placement keeps a share for the member that the restore ended", func() bool {
		reply, err := tenurev1.NewStoreServiceClient(c.conn).GetStatus(c.ctx, &tenurev1.GetStatusRequest{Agents: []string{"shards"}})
		must(t, err)
		return slices.ContainsFunc(reply.GetStatus().GetAgents()[0].GetGraces(), func(w *tenurev1.AgentStatus_Wait) bool {
			return w.GetMemberName() == "shards-0"
		})
	})
}

// A backup has no leases, replicas, waiters or zones. This data directory has them: its server was killed.
func TestADataDirectoryOfFormat2Opens(t *testing.T) {
	t.Parallel()
	archive, err := zip.OpenReader(fixtures + "v2.data.zip")
	must(t, err)
	defer archive.Close()
	data := t.TempDir()
	must(t, os.CopyFS(data, archive))
	c := dialGRPC(t, serve(t, "--data-dir", data))
	claims, err := c.ListClaims(c.ctx, everyClaim)
	must(t, err)

	// The waiting call died with the server, and a rebalance delay has run out since, so drains may begin.
	wantFixture(t, "v2.data.claims.json", claims, protocmp.IgnoreFields(&tenurev1.Claim{},
		"waiters", "waiter_count", "etag", "state", "reason", "successor", "drain_start_time", "drain_deadline"))
	for _, claim := range claims.GetClaims() {
		if uid := claim.GetMemberUid(); uid != "" {
			c.heartbeat(uid)
		}
	}
}

// openBackup restores and serves a fixture, and compares its claims, policies and agents with the files beside it.
func openBackup(t *testing.T, version string) *client {
	t.Helper()
	file, err := filepath.Abs(fixtures + version + ".backup")
	must(t, err)
	data := t.TempDir()
	runTenure(t, 0, "new epoch", "restore", file, "--data-dir", data)
	c := dialGRPC(t, serve(t, "--data-dir", data))
	claims, err := c.ListClaims(c.ctx, everyClaim)
	must(t, err)
	policies, err := c.ListPolicies(c.ctx, &tenurev1.ListPoliciesRequest{})
	must(t, err)
	agents, err := c.ListAgents(c.ctx, &tenurev1.ListAgentsRequest{})
	must(t, err)

	// What depends on the epoch, or on when the restore was run, is left out.
	wantFixture(t, version+".claims.json", claims, protocmp.IgnoreFields(&tenurev1.Claim{}, "etag"), protocmp.IgnoreFields(&tenurev1.Claim_Change{}, "time"))
	wantFixture(t, version+".policies.json", policies, protocmp.IgnoreFields(&tenurev1.Policy{}, "etag"))
	wantFixture(t, version+".agents.json", agents, protocmp.IgnoreFields(&tenurev1.Agent{}, "etag", "conditions", "freeze"))
	return c
}

func wantFixture(t *testing.T, name string, got proto.Message, ignore ...cmp.Option) {
	t.Helper()
	text, err := os.ReadFile(fixtures + name)
	must(t, err)
	want := got.ProtoReflect().New().Interface()
	must(t, protojson.Unmarshal(text, want))
	if diff := cmp.Diff(want, got, append(ignore, protocmp.Transform())...); diff != "" {
		t.Errorf("%s: %s", name, diff)
	}
}
