package test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/server/servertest"
)

// serveReported returns a client of a new server that knows these objects.
func serveReported(t testing.TB, objects []api.Object) *agentclient.Client {
	t.Helper()
	client, err := agentclient.New(agentclient.Config{Endpoints: []string{servertest.Start(t).GRPCAddr()}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	facts := make([]agentclient.Facts, len(objects))
	for i, o := range objects {
		facts[i].Object = o
	}
	if err := client.ReportObjects(t.Context(), facts); err != nil {
		t.Fatal(err)
	}
	return client
}

func TestExplainNamesTheObjectsThatMayBeMeant(t *testing.T) {
	t.Parallel()
	gone := api.Object{Kind: "Secret", Name: "gone"}
	objects := []api.Object{
		gone,
		{Kind: "Service", Namespace: "prod", Name: "web"},
		{Kind: "Service", Namespace: "prod", Name: "web", Cluster: "west"},
		{Kind: "Service", Namespace: "a", Name: "web"},
		{Kind: "Service", Namespace: "b", Name: "web"},
		{Kind: "NetworkPolicy", Group: "networking.k8s.io", Name: "web"},
		{Kind: "Ingress", Namespace: "z/é", Name: "web"},
	}
	// Many objects come before the one that is meant, in its kind and in its namespace.
	for i := range 1500 {
		objects = append(objects, api.Object{Kind: "Ingress", Namespace: fmt.Sprint(i % 300), Name: fmt.Sprint("web-", i)})
	}
	client := serveReported(t, objects)
	must(t, client.ForgetObjects(t.Context(), []agentclient.Gone{{Object: gone}}))

	for asked, want := range map[api.Object][]string{
		{Kind: "svc", Namespace: "prod", Name: "web"}:          {"Service/prod/web", "Service/prod/web@west", "Service/a/web"},
		{Kind: "Service", Name: "prod/web@west"}:               {"Service/prod/web@west", "Service/prod/web", "Service/a/web"},
		{Kind: "networkpolicies", Name: "web"}:                 {"NetworkPolicy.networking.k8s.io/web"},
		{Kind: "NetworkPolicy.networking.k8s.io", Name: "web"}: {"NetworkPolicy.networking.k8s.io/web"},
		{Kind: "ingresses", Name: "web"}:                       {`Ingress/"z/é"/web`},
		{Kind: "Ingres", Name: "web"}:                          {`Ingress/"z/é"/web`},
		{Kind: "Service", Namespace: "prod", Name: "web"}:      nil,
		{Kind: "Service", Name: "we"}:                          nil,
		{Kind: "Secret", Name: "web"}:                          nil,
		{Kind: "secrets", Name: "gone"}:                        nil,
	} {
		reply, err := client.Explain(t.Context(), asked)
		must(t, err)
		var got []string
		for _, claim := range reply.GetSimilar() {
			got = append(got, api.ObjectFromProto(claim.GetObject()).String())
		}
		if !slices.Equal(got, want) {
			t.Errorf("for %s: got %q, want %q", asked, got, want)
		}
	}
}

// BenchmarkExplainUnknown searches in vain for a near miss. The cost follows the number of namespaces, up to a bound.
func BenchmarkExplainUnknown(b *testing.B) {
	for _, namespaces := range []int{100, 30_000} {
		b.Run(fmt.Sprint("namespaces=", namespaces), func(b *testing.B) {
			objects := make([]api.Object, 30_000)
			for i := range objects {
				objects[i] = api.Object{Kind: "Service", Namespace: fmt.Sprint(i % namespaces), Name: fmt.Sprint(i)}
			}
			client := serveReported(b, objects)
			for b.Loop() {
				if _, err := client.Explain(b.Context(), api.Object{Kind: "svc", Name: "web"}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
