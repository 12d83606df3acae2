package server

import (
	"context"
	"encoding/hex"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// awaitMetrics scrapes until each pattern matches a whole line, and returns that page.
func awaitMetrics(t *testing.T, s *Server, meanwhile func(), patterns ...string) string {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		meanwhile()
		_, _, page := askHTTP(t, s, "GET /metrics", "", 0)
		missing := slices.DeleteFunc(slices.Clone(patterns), func(p string) bool { return regexp.MustCompile("(?m)^" + p + "$").MatchString(page) })
		if len(missing) == 0 {
			return page
		}
		if time.Now().After(deadline) {
			t.Fatalf("%q are not in\n%s", missing, page)
		}
	}
}

func TestMetricsFollowTheServerAndAreDocumented(t *testing.T) {
	t.Parallel()
	s, conn := startLimited(t, Limits{MaxWatches: 1})
	ctx, claims, members := t.Context(), tenurev1.NewClaimServiceClient(conn), tenurev1.NewMemberServiceClient(conn)
	holder, rival := enrol(t, conn, "secret-a"), enrol(t, conn, "secret-b")
	items := []*tenurev1.BatchAcquireRequest_Item{{Object: &tenurev1.Object{Kind: "Pod", Name: "secret-1"}}, {Object: &tenurev1.Object{Kind: "Pod", Name: "secret-2"}}}
	must(claims.BatchAcquire(ctx, &tenurev1.BatchAcquireRequest{MemberUid: holder, Items: items}))(t)
	must(claims.BatchAcquire(ctx, &tenurev1.BatchAcquireRequest{MemberUid: rival, Items: items}))(t)
	_, _ = claims.Acquire(ctx, &tenurev1.AcquireRequest{MemberUid: rival, Object: items[0].GetObject()})
	for range 2 {
		_, _ = must(claims.WatchClaims(ctx, &tenurev1.WatchClaimsRequest{}))(t).Recv()
	}
	_ = conn.Invoke(ctx, "/secret.Service/Method", &tenurev1.Object{}, &tenurev1.Object{})
	page := awaitMetrics(t, s, func() {},
		`tenure_calls_total{code="OK",method="ClaimService/BatchAcquire"} 2`,
		`tenure_calls_total{code="Aborted",method="ClaimService/Acquire"} 1`,
		`tenure_call_duration_seconds_count{method="MemberService/Register"} 2`,
		`tenure_refusals_total{reason="CLAIM_HELD"} 3`, `tenure_refusals_total{reason="QUOTA_EXCEEDED"} 1`,
		`tenure_commits_total{result="committed"} ([4-9]|\d\d+)`, `tenure_commit_group_size_count [1-9]\d*`,
		`tenure_claims{state="HELD"} 2`, `tenure_claims{state="FREE"} 0`, `tenure_members{health="READY"} 2`,
		`tenure_conflicts_total 3`, `tenure_open_watches 1`, `tenure_ready 1`, `tenure_mirror_lag_revisions 0`, `tenure_drains_timed_out_total 0`,
		`tenure_store_used_bytes [1-9].*`, `tenure_store_quota_bytes 8.589934592e\+09`)
	if strings.Contains(page, "secret") {
		t.Errorf("a caller's text is in a label:\n%s", page)
	}
	docs := string(must(os.ReadFile("../docs/reference/metrics.md"))(t))
	for _, match := range regexp.MustCompile(`# TYPE (tenure_\w+)`).FindAllStringSubmatch(page, -1) {
		if !strings.Contains(docs, "`"+match[1]+"`") {
			t.Errorf("%s is not in the docs", match[1])
		}
	}

	ttl := durationpb.New(3 * time.Second)
	must(tenurev1.NewAgentServiceClient(conn).ApplyAgent(ctx, &tenurev1.ApplyAgentRequest{Agent: &tenurev1.Agent{Name: "slow", DrainTimeout: ttl}}))(t)
	slow := must(members.Register(ctx, &tenurev1.RegisterRequest{Agent: "slow", Name: "m", Ttl: ttl}))(t).GetMember().GetUid()
	object := &tenurev1.Object{Kind: "Pod", Name: "stuck"}
	must(claims.Acquire(ctx, &tenurev1.AcquireRequest{MemberUid: slow, Object: object}))(t)
	_, _ = claims.Acquire(ctx, &tenurev1.AcquireRequest{MemberUid: rival, Object: object, Preempt: true, Priority: 1})
	beat := func() { must(members.Heartbeat(ctx, &tenurev1.HeartbeatRequest{MemberUid: slow}))(t) }
	awaitMetrics(t, s, beat, `tenure_claims{state="DRAINING"} 1`, `tenure_oldest_drain_seconds [12]`)
	awaitMetrics(t, s, beat, `tenure_drains_timed_out_total 1`, `tenure_claims{state="HELD"} 3`, `tenure_oldest_drain_seconds 0`)

	report := &tenurev1.ReportObjectsRequest{Objects: []*tenurev1.ReportObjectsRequest_Item{{Object: &tenurev1.Object{Kind: "Pod", Name: "stray"}}}}
	must(tenurev1.NewObjectServiceClient(conn).ReportObjects(ctx, report))(t)
	must(claims.Acquire(ctx, &tenurev1.AcquireRequest{MemberUid: slow, Object: &tenurev1.Object{Kind: "Pod", Name: "kept"}, Sticky: true}))(t)
	must(members.Deregister(ctx, &tenurev1.DeregisterRequest{MemberUid: slow}))(t)
	if page := awaitMetrics(t, s, func() {}, `tenure_unowned_objects 1`, `tenure_stranded_claims{agent="slow"} 1`); strings.Contains(page, "secret") {
		t.Errorf("an agent with a live member is named:\n%s", page)
	}
}

type collector struct {
	collectorpb.UnimplementedTraceServiceServer
	mu    sync.Mutex
	spans []string
}

func (c *collector) Export(_ context.Context, request *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range request.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				c.spans = append(c.spans, span.GetName()+" "+hex.EncodeToString(span.GetTraceId()))
			}
		}
	}
	return &collectorpb.ExportTraceServiceResponse{}, nil
}

func TestCallsJoinTheirCallersTraces(t *testing.T) {
	t.Parallel()
	const trace = "0123456789abcdef0123456789abcdef"
	const parent = "00-" + trace + "-0123456789abcdef-01"
	var got collector
	rpc, listener := grpc.NewServer(), occupy(t)
	collectorpb.RegisterTraceServiceServer(rpc, &got)
	go func() { _ = rpc.Serve(listener) }()
	defer rpc.Stop()
	cfg := embeddedConfig(t)
	cfg.OTLPEndpoint = "http://" + listener.Addr().String()
	s, stop := start(t, cfg)

	conn, ctx := dial(t, s.GRPCAddr()), metadata.AppendToOutgoingContext(t.Context(), "traceparent", parent)
	must(tenurev1.NewAgentServiceClient(conn).ListAgents(ctx, &tenurev1.ListAgentsRequest{}))(t)
	must(healthpb.NewHealthClient(conn).Check(ctx, &healthpb.HealthCheckRequest{}))(t)
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+s.HTTPAddr()+"/v1/claims", nil))(t)
	request.Header, request.Close = http.Header{"Traceparent": {parent}, "Tracestate": {"malformed é"}}, true
	if reply, err := http.DefaultClient.Do(request); err != nil || reply.Body.Close() != nil || reply.StatusCode != http.StatusOK {
		t.Fatalf("over REST = %v, %v", reply, err)
	}
	stop() // which sends what is left
	got.mu.Lock()
	defer got.mu.Unlock()
	slices.Sort(got.spans)
	if want := []string{"tenure.v1.AgentService/ListAgents " + trace, "tenure.v1.ClaimService/ListClaims " + trace}; !slices.Equal(got.spans, want) {
		t.Errorf("spans = %q, want %q", got.spans, want)
	}
}

func TestASilentCollectorHoldsNothingUp(t *testing.T) {
	t.Parallel()
	cfg := embeddedConfig(t)
	cfg.OTLPEndpoint = occupy(t).Addr().String()
	if _, err := New(cfg); err == nil || !strings.Contains(err.Error(), "--otlp-endpoint") {
		t.Errorf("an endpoint with no scheme = %v", err)
	}
	cfg.OTLPEndpoint = "http://" + cfg.OTLPEndpoint
	s, stop := start(t, cfg)
	enrol(t, dial(t, s.GRPCAddr()), "a")
	stop()
}

func TestProfilesNeedTheirFlag(t *testing.T) {
	t.Parallel()
	for enabled, want := range map[bool]int{false: http.StatusNotFound, true: http.StatusOK} {
		cfg := embeddedConfig(t)
		cfg.Pprof = enabled
		s, _ := start(t, cfg)
		for page, want := range map[string]int{"": want, "heap": want, "profile?seconds=1": want, "cmdline": http.StatusNotFound} {
			if status, _, _ := askHTTP(t, s, "GET /debug/pprof/"+page, "", 0); status != want {
				t.Errorf("with Pprof %t, %q = %d, want %d", enabled, page, status, want)
			}
		}
	}
}

func TestMetricsNeedAReaderAndProfilesAnOperator(t *testing.T) {
	t.Parallel()
	w := newGuarded(t)
	w.cfg.Pprof = true
	w = w.replica()
	for _, c := range []struct {
		caller            visitor
		metrics, profiles api.Reason
	}{
		{w.sending(), api.ReasonUnauthenticated, api.ReasonUnauthenticated},
		{w.as("reader"), "", api.ReasonPermissionDenied},
		{w.as("operator"), "", ""},
	} {
		metrics, profiles := c.caller.fetch(http.MethodGet, "/metrics", ""), c.caller.fetch(http.MethodGet, "/debug/pprof/heap", "")
		if metrics != c.metrics || profiles != c.profiles {
			t.Errorf("%q got %q and %q, want %q and %q", c.caller.headers, metrics, profiles, c.metrics, c.profiles)
		}
	}
}
