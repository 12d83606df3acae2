package gateway

import (
	"net/http"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const acquire = "POST /v1/claims:acquire"

func TestRequestsArriveWhole(t *testing.T) {
	b := serve(t, &backend{})
	byM := &tenurev1.AcquireRequest{MemberUid: "m"}
	for _, c := range []struct {
		name, route, body string
		want              proto.Message
	}{
		{"JSON sent as a form", acquire, `{"memberUid":"m"}`, byM},
		{"proto names", acquire, `{"member_uid":"m"}`, byM},
		{"byte order mark", acquire, "\ufeff{\"memberUid\":\"m\"}\r\n", byM},
		{"empty body", acquire, "", &tenurev1.AcquireRequest{}},
		{"body at the limit", acquire, `{"memberUid":"m"}` + strings.Repeat(" ", api.MaxRequestBytes-17), byM},
		{
			"nested parameters", "GET /v1/claims:get?object.kind=K&object.name=a%2Fb:100%25", "",
			&tenurev1.GetClaimRequest{Object: &tenurev1.Object{Kind: "K", Name: "a/b:100%"}},
		},
		{
			"typed and empty parameters", "GET /v1/claims?state=HELD&page_size=5&reason=&agent=", "",
			&tenurev1.ListClaimsRequest{State: tenurev1.Claim_HELD, PageSize: 5},
		},
		{"path and query", "DELETE /v1/agents/a?etag=7", "{}", &tenurev1.DeleteAgentRequest{Name: "a", Etag: "7"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := b.do(t, c.route, c.body); got.code != http.StatusOK {
				t.Fatalf("got %d %s", got.code, got.body)
			}
			if got := b.last.Load().request; !proto.Equal(got, c.want) {
				t.Errorf("the server got %v, want %v", got, c.want)
			}
		})
	}
}

func TestMalformedRequestsAreRefusedByName(t *testing.T) {
	for _, c := range []struct{ route, body, field, hint string }{
		{acquire, `{"stiky":true}`, "stiky", "sticky"},
		{acquire, `{"object":{"kind":"K","title":"n"}}`, "object.title", "namespace, name"},
		{acquire, `{"\u001b[2J":1}`, `"\x1b[2J"`, "not a known field"},
		{acquire, `{"memberUid":"a","member_uid":"b"}`, "member_uid", "more than once"},
		{acquire, `{"sticky":"yes"}`, "sticky", "true or false"},
		{acquire, `{"wait":"1m"}`, "wait", `"15s"`},
		{acquire, `{"priority":3000000000}`, "priority", "32 bits"},
		{acquire, `{"config":[1]}`, "config", "JSON object"},
		{acquire, `{"object":"web"}`, "object", "JSON object"},
		{acquire, "{\"source\":\"\xff\"}", "source", "UTF-8"},
		{acquire, `{"sticky":true} {}`, "body", "one JSON object"},
		{acquire, `{"sticky":`, "body", "not valid JSON"},
		{acquire, `memberUid=m`, "body", "not valid JSON"},
		{acquire, `null`, "body", "JSON object"},
		{acquire + "?sticky=true", `{}`, "sticky", "JSON body"},
		{"POST /v1/claims:batchRelease", `{"items":[{},{"tokn":1}]}`, "items[1].tokn", "token"},
		{"POST /v1/claims:batchRelease", `{"items":{}}`, "items", "array"},
		{"POST /v1/members:register", `{"report":{"attributes":{"a":1}}}`, "report.attributes", "string"},
		{"POST /v1/members:register", `{"report":{"attributes":{"a":"1","b":null}}}`, "report.attributes", `null as the value of "b"`},
		{"POST /v1/objects:report", `{"objects":[{"labels":{"tier": null}}]}`, "objects[0].labels", `null as the value of "tier"`},
		{
			"POST /v1/policies:apply", `{"policies":[{"selectors":[{"labelSelector":{"matchLabels":{"":null}}}]}]}`,
			"policies[0].selectors[0].labelSelector.matchLabels", `null as the value of ""`,
		},
		{
			"POST /v1/policies:apply", `{"policies":[{"selectors":[{"labelSelector":{"matchExpressions":[{"values":[null]}]}}]}]}`,
			"policies[0].selectors[0].labelSelector.matchExpressions[0].values", "cannot be [null]",
		},
		{"GET /v1/claims?agnet=a", "", "agnet", "agent, memberUid"},
		{"GET /v1/claims?agnet", "", "agnet", "not a query parameter"},
		{"GET /v1/claims:watch?agnet=a", "", "agnet", "cursor"},
		{"GET /v1/claims?state=held", "", "state", "HELD"},
		{"GET /v1/claims?state=99", "", "state", "HELD"},
		{"GET /v1/claims?pageSize=many", "", "pageSize", "whole number"},
		{"GET /v1/claims?agent=a&agent=b", "", "agent", "more than once"},
		{"GET /v1/claims?memberUid=a&member_uid=b", "", "member_uid", "more than once"},
		{"GET /v1/claims?agent.name=a", "", "agent.name", "not a query parameter"},
		{"GET /v1/claims?agent=%ff", "", "agent", "UTF-8"},
		{"GET /v1/claims?agent=100%", "", "query", "percent-encode"},
		{"GET /v1/claims?agent=a;kind=b", "", "query", "percent-encode"},
		{"GET /v1/claims:get?object=web", "", "object", "object.kind"},
		{"GET /v1/agents/%ff", "", "path", "UTF-8"},
		{"DELETE /v1/agents/a?etga=1", "", "etga", "etag"},
		{"DELETE /v1/agents/a?name=b", "", "name", "more than once"},
		{"DELETE /v1/agents/a", `{"etag":"1"}`, "body", "query parameters"},
	} {
		t.Run(c.route+" "+c.field, func(t *testing.T) {
			b := serve(t, &backend{})
			e := b.do(t, c.route, c.body).wantError(t, http.StatusBadRequest, api.ReasonInvalidArgument)
			if e.Field != c.field || !strings.Contains(e.Message, c.hint) {
				t.Errorf("blamed %q with %q, want %q with %q in it", e.Field, e.Message, c.field, c.hint)
			}
			if got := b.last.Load(); got != nil {
				t.Errorf("the server got %v", got.request)
			}
		})
	}
}

func TestOversizedRequestsExceedALimit(t *testing.T) {
	b := serve(t, &backend{})
	for _, c := range []struct{ name, body, field string }{
		{"one byte over", strings.Repeat(" ", api.MaxRequestBytes+1), "request"},
		{"far over", strings.Repeat(" ", 3*api.MaxRequestBytes), "request"},
		{"deep", `{"config":` + strings.Repeat(`{"a":`, 5000) + "1" + strings.Repeat("}", 5001), "config"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if e := b.do(t, acquire, c.body).wantError(t, http.StatusBadRequest, api.ReasonLimitExceeded); e.Field != c.field {
				t.Errorf("blamed %q, want %q", e.Field, c.field)
			}
		})
	}
}
