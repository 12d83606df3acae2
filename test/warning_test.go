package test

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/structpb"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

// wantWarnings reads header values as Kubernetes' clients do, and expects one warning for each piece of text.
func wantWarnings(t *testing.T, values []string, want ...string) {
	t.Helper()
	got, errs := utilnet.ParseWarningHeaders(values)
	mentions := func(w utilnet.WarningHeader, text string) bool {
		return w.Code == 299 && strings.Contains(w.Text, text)
	}
	if len(errs) > 0 || !slices.EqualFunc(got, want, mentions) {
		t.Errorf("got the warnings %q (%v), want ones with %q", values, errs, want)
	}
}

func TestSuspiciousInputOverRESTIsAcceptedWithAWarning(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t)
	c := dialGRPC(t, server)
	first, second := `{"memberUid":"`+c.register("a")+`",`, `{"memberUid":"`+c.register("b")+`",`
	const (
		acquire = "POST /v1/claims:acquire"
		dotted  = `the kind "Deployment.apps" is taken whole, so its objects are not those of the kind "Deployment" in the group "apps"`
	)
	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	for _, step := range []struct {
		request, body string
		status        int
		want          []string
	}{
		{acquire, first + `"object":{"group":"apps","kind":"Deployment","name":"web"},"config":{"id":9007199254740991}}`, 200, nil},
		{acquire, second + `"object":{"kind":"Deployment.apps","name":"web"}}`, 200, []string{dotted}},
		{acquire, first + `"object":{"kind":"Deployment.apps","name":"web"}}`, 409, []string{dotted}},
		{acquire, first + `"object":{"kind":"Deployment.apps"}}`, 400, nil},
		{acquire, first + `"object":{"kind":"apps/v1/Deployment","name":"web"}}`, 200, []string{`of the kind "Deployment" in the group "apps"`}},
		{acquire, first + `"object":{"kind":"v1/Service","name":"web"}}`, 200, []string{`of the kind "Service" with no group`}},
		{acquire, first + `"object":{"kind":"\"é\\.x","name":"web"}}`, 200, []string{`the kind "\"\u00e9\\.x"`}},
		{acquire, first + `"object":{"kind":"Job","name":"x"},"config":{"a":[0,{"id":9007199254740993}]}}`, 200, []string{`"config.a[1].id" is a number of 2^53`}},
		{acquire, first + `"object":{"kind":"Job","name":"y"},"config":{"id":"9007199254740993"}}`, 200, nil},
		{"POST /v1/objects:report", `{"objects":[{"object":{"kind":"Deployment.apps","name":"a"}}]}`, 200, []string{dotted}},
		{"POST /v1/objects:forget", `{"objects":[{"object":{"kind":"Deployment.apps","name":"a"}}]}`, 200, []string{dotted}},
		{"GET /v1/claims:get?object.kind=Deployment.apps&object.name=web", "", 200, []string{dotted}},
		{"GET /v1/claims?kind=Deployment.apps", "", 200, []string{dotted}},
		{"GET /v1/claims:watch?kind=Deployment.apps", "", 200, []string{dotted}},
		{"GET /v1/claims:watch?kind=Deployment&group=apps", "", 200, nil},
	} {
		verb, target, _ := strings.Cut(step.request, " ")
		request, err := http.NewRequestWithContext(t.Context(), verb, "http://"+server.HTTPAddr()+target, strings.NewReader(step.body))
		must(t, err)
		response, err := transport.RoundTrip(request)
		must(t, err)
		must(t, response.Body.Close())
		if response.StatusCode != step.status {
			t.Errorf("%s %s got %s, want %d", step.request, step.body, response.Status, step.status)
		}
		wantWarnings(t, response.Header.Values("Warning"), step.want...)
	}
}

func TestABatchGetsEachWarningOnceAndOnlyAFew(t *testing.T) {
	t.Parallel()
	c := dialGRPC(t, servertest.Start(t))
	huge := &structpb.Struct{Fields: map[string]*structpb.Value{"id": structpb.NewNumberValue(-9007199254740993)}}
	batch := &tenurev1.BatchAcquireRequest{MemberUid: c.register("a"), Items: items("x", 20, huge)}
	var header metadata.MD
	must(t, errOf(c.BatchAcquire(c.ctx, batch, grpc.Header(&header))))
	wantWarnings(t, header["warning"], `"config.id" is a number of 2^53`)

	for i, item := range batch.Items {
		item.Config, item.Object.Kind = nil, fmt.Sprint(i, ".", strings.Repeat("😀", 250))
	}
	must(t, errOf(c.BatchAcquire(c.ctx, batch, grpc.Header(&header))))
	wantWarnings(t, header["warning"], `"0.`, `"1.`, `"2.`, `"3.`, `"4.`, `"5.`, `"6.`, "there are more warnings")
}

func TestApplyWarnsOfSelectorsThatMatchNothing(t *testing.T) {
	t.Parallel()
	c := dialGRPC(t, servertest.Start(t))
	var report tenurev1.ReportObjectsRequest
	for _, o := range []api.Object{{Kind: "Service"}, {Group: "example.com", Kind: "Widget"}, {Kind: "Ingress"}} {
		o.Name = "web-1"
		report.Objects = append(report.Objects, &tenurev1.ReportObjectsRequest_Item{Object: o.Proto()})
	}
	must(t, errOf(c.ReportObjects(c.ctx, &report)))
	// A direct claim is nothing that a policy could match.
	must(t, errOf(c.Acquire(c.ctx, &tenurev1.AcquireRequest{MemberUid: c.register("a"), Object: &tenurev1.Object{Kind: "Widget", Name: "x"}})))

	for selector, want := range map[*tenurev1.Selector][]string{
		{Kind: "Service", Name: "web-2"}:       nil,
		{Kind: "widget", Group: "Example.com"}: nil,
		{Kind: "Ingress"}:                      nil,
		{Kind: "Database"}:                     nil,
		{Kind: "Deployment", Group: "core"}:    nil,
		{Kind: "Widget"}: {`policy "p", selectors[0]: it selects the kind "Widget" with no group, of which no object is reported; ` +
			`did you mean the kind "Widget" in the group "example.com"?`},
		{Kind: "Deployment"}:              {`did you mean the kind "Deployment" in the group "apps", as in Kubernetes?`},
		{Kind: "Gadget.example.org"}:      {`did you mean the kind "Gadget" in the group "example.org"?`},
		{Kind: "services"}:                {`did you mean the kind "Service" with no group?`},
		{Kind: "Service", Name: "web-*"}:  {`it selects the name "web-*" letter for letter`},
		{Kind: "Service", Namespace: "*"}: {"leave the namespace out to select any"},
		{Kind: "*", Cluster: "eu|us"}:     {`the cluster "eu|us" letter for letter`, "give a selector for each kind"},
	} {
		var header metadata.MD
		policy := &tenurev1.Policy{Name: "p", Agent: "a", Selectors: []*tenurev1.Selector{selector}}
		must(t, errOf(c.ApplyPolicies(c.ctx, &tenurev1.ApplyPoliciesRequest{Policies: []*tenurev1.Policy{policy}, ValidateOnly: true}, grpc.Header(&header))))
		wantWarnings(t, header["warning"], want...)
	}
}

func TestTheLibraryLogsEachWarningOnce(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	client, err := agentclient.New(agentclient.Config{Endpoints: []string{servertest.Start(t).GRPCAddr()}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	must(t, err)
	defer client.Close()
	for i := range 20 {
		must(t, errOf(client.GetClaim(t.Context(), api.Object{Kind: "Deployment.apps", Name: fmt.Sprint(i)})))
	}
	watch, err := tenurev1.NewClaimServiceClient(client.Conn()).WatchClaims(t.Context(), &tenurev1.WatchClaimsRequest{Kind: "Job.batch"})
	must(t, err)
	must(t, errOf(watch.Recv()))

	lines := strings.Split(strings.TrimSpace(log.String()), "\n")
	if len(lines) != 2 || !strings.Contains(lines[0], "level=WARN") || !strings.Contains(lines[0], "Deployment.apps") || !strings.Contains(lines[1], "Job.batch") {
		t.Errorf("the log is:\n%s", &log)
	}
}
