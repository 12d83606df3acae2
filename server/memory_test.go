package server

import (
	"bytes"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// It counts what the whole process allocates, so it does not run in parallel.
func TestEmptyEntriesAreRefusedForAFewTimesTheirSize(t *testing.T) {
	s, conn := startLimited(t, Limits{})
	const size = 4_000_000
	request := new(tenurev1.ApplyPoliciesRequest)
	request.ProtoReflect().SetUnknown(bytes.Repeat([]byte{1<<3 | 2, 0}, size/2))
	body := `{"policies":[` + strings.Repeat("{},", size/3) + "{}]}"
	for transport, apply := range map[string]func() string{
		"gRPC": func() string {
			_, err := tenurev1.NewPolicyServiceClient(conn).ApplyPolicies(t.Context(), request)
			return fmt.Sprint(api.ReasonOf(err), err)
		},
		"REST": func() string {
			_, _, text := askHTTP(t, s, "POST /v1/policies:apply", body, len(body))
			return text
		},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		refusal := apply()
		runtime.ReadMemStats(&after)
		if !strings.Contains(refusal, string(api.ReasonLimitExceeded)) || !strings.Contains(refusal, "entries and the limit is 100") {
			t.Errorf("over %s: %s", transport, refusal)
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 12*size {
			t.Errorf("over %s, the caller and the server allocated %d MiB", transport, allocated>>20)
		}
	}
}

// governMany reports n objects whose policy has a 60 KB config, and returns the batch that acquires them.
func governMany(t *testing.T, conn *grpc.ClientConn, n int) *tenurev1.BatchAcquireRequest {
	t.Helper()
	batch, report := &tenurev1.BatchAcquireRequest{MemberUid: enrol(t, conn, "a")}, new(tenurev1.ReportObjectsRequest)
	for i := range n {
		object := &tenurev1.Object{Kind: "Widget", Name: fmt.Sprint(i)}
		batch.Items = append(batch.Items, &tenurev1.BatchAcquireRequest_Item{Object: object})
		report.Objects = append(report.Objects, &tenurev1.ReportObjectsRequest_Item{Object: object, Uid: "u", Version: 1})
	}
	config := must(structpb.NewStruct(map[string]any{"text": strings.Repeat("x", 60_000)}))(t)
	policy := &tenurev1.Policy{Name: "p", Agent: "a", Config: config, Selectors: []*tenurev1.Selector{{Kind: "Widget"}}}
	must(tenurev1.NewPolicyServiceClient(conn).ApplyPolicies(t.Context(), &tenurev1.ApplyPoliciesRequest{Policies: []*tenurev1.Policy{policy}}))(t)
	must(tenurev1.NewObjectServiceClient(conn).ReportObjects(t.Context(), report))(t)
	return batch
}

func TestALargeRESTReplyEqualsTheOneOverGRPC(t *testing.T) {
	t.Parallel()
	s, conn := startLimited(t, Limits{})
	batch := governMany(t, conn, 25)
	batch.Items = append(batch.Items, new(tenurev1.BatchAcquireRequest_Item))
	body := protojson.Format(batch)
	status, header, text := askHTTP(t, s, "POST /v1/claims:batchAcquire", body, len(body))
	var got tenurev1.BatchAcquireResponse
	if err := protojson.Unmarshal([]byte(text), &got); err != nil || status != http.StatusOK || header.Get("Content-Type") != "application/json" {
		t.Fatalf("got %d %v: %v", status, header, err)
	}
	want := must(tenurev1.NewClaimServiceClient(conn).BatchAcquire(t.Context(), batch))(t)
	if !proto.Equal(&got, want) || proto.Size(want) < 1<<20 || header.Get("Content-Length") != "" {
		t.Errorf("REST gave %d bytes with %v, and gRPC %d", proto.Size(&got), header, proto.Size(want))
	}
}

// A stalled watch counts for more than 1 MiB, so this many are past the budget of 64 MiB.
const stalledReaders = 65

// dialNarrow returns a connection that takes little of a reply that is not read.
func dialNarrow(t *testing.T, s *Server) *grpc.ClientConn {
	t.Helper()
	conn := must(grpc.NewClient(s.GRPCAddr(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(64<<10)))(t)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestGRPCReadersThatStopAreCutOff(t *testing.T) {
	t.Parallel()
	s, conn := startLimited(t, Limits{})
	governMany(t, conn, 60)
	for method, count := range map[string]int{
		tenurev1.ClaimService_WatchClaims_FullMethodName: stalledReaders,
		tenurev1.ClaimService_ListClaims_FullMethodName:  25, // pages of 3 MiB
	} {
		stalled := dialNarrow(t, s)
		for range count {
			stream := must(stalled.NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true}, method))(t)
			_ = stream.SendMsg(new(tenurev1.ListClaimsRequest)) // empty, as the watch's is; it fails if the cut has come
		}
		stalled.WaitForStateChange(t.Context(), connectivity.Ready)
	}
	if state := conn.GetState(); state != connectivity.Ready {
		t.Errorf("a caller that reads is %s", state)
	}
}
