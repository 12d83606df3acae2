package api_test

import (
	"strings"
	"testing"

	"github.com/tenure-cp/tenure/api"
)

func TestCanonicalJoinsTheSpellingsOfOneObject(t *testing.T) {
	base := api.Object{Kind: "ConfigMap", Namespace: "prod", Name: "web"}
	for other, same := range map[api.Object]bool{
		{Kind: "CONFIGMAP", Namespace: "prod", Name: "web"}:                     true,
		{Cluster: "default", Kind: "ConfigMap", Namespace: "prod", Name: "web"}: true,
		{Group: "Core", Kind: "ConfigMap", Namespace: "prod", Name: "web"}:      true,
		{Cluster: "Default", Kind: "ConfigMap", Namespace: "prod", Name: "web"}: false,
		{Group: "apps", Kind: "ConfigMap", Namespace: "prod", Name: "web"}:      false,
		{Kind: "ConfigMap", Namespace: "Prod", Name: "web"}:                     false,
		{Kind: "ConfigMap", Namespace: "prod", Name: "Web"}:                     false,
		{Kind: "ConfigMap", Name: "prod/web"}:                                   false,
	} {
		if got := other.Canonical() == base.Canonical(); got != same {
			t.Errorf("%#v is the same as %v: got %t, want %t", other, base, got, same)
		}
	}
}

func TestObjectString(t *testing.T) {
	for want, object := range map[string]api.Object{
		".Deployment%2Eapps/web":            {Kind: "Deployment.apps", Name: "web"},
		`ConfigMap/"prod/web"`:              {Kind: "ConfigMap", Name: "prod/web"},
		`User/prod/"ann@west"`:              {Kind: "User", Namespace: "prod", Name: "ann@west"},
		"Node/n1":                           {Kind: "Node", Name: "n1"},
		"ConfigMap/prod/web":                {Cluster: "default", Group: "core", Kind: "ConfigMap", Namespace: "prod", Name: "web"},
		"Deployment.apps/prod/web@root:org": {Cluster: "root:org", Group: "Apps", Kind: "Deployment", Namespace: "prod", Name: "web"},
	} {
		if got := object.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestNoTwoObjectsPrintAlike(t *testing.T) {
	texts := []string{"", "a", "a.a", "a/a", "a@a", "a%2Ea", "a%2Fa", `"a/a"`, `"a`, `a"`}
	objects, policies := map[string]api.Object{}, map[string]api.PolicyName{}
	for n := range len(texts) * len(texts) * len(texts) * len(texts) * len(texts) {
		var o api.Object
		for _, part := range []*string{&o.Cluster, &o.Group, &o.Kind, &o.Namespace, &o.Name} {
			*part, n = texts[n%len(texts)], n/len(texts)
		}
		if o.Kind == "" || o.Name == "" || strings.Contains(o.Group, "/") {
			continue
		}
		if other, seen := objects[o.String()]; seen {
			t.Fatalf("%#v and %#v both print as %s", o, other, o)
		}
		policy := api.PolicyName{Namespace: o.Namespace, Name: o.Name}
		if other, seen := policies[policy.String()]; seen && other != policy {
			t.Fatalf("%#v and %#v both print as %s", policy, other, policy)
		}
		objects[o.String()], policies[policy.String()] = o, policy
	}
}

func TestObjectSurvivesTheWire(t *testing.T) {
	want := api.Object{Cluster: "c", Group: "g", Kind: "K", Namespace: "ns", Name: "n"}
	if got := api.ObjectFromProto(want.Proto()); got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func TestObjectValidateBlamesTheField(t *testing.T) {
	for _, tc := range []struct {
		object        api.Object
		field, advice string
	}{
		{api.Object{Kind: "K", Name: "a/b:100%"}, "", ""},
		{api.Object{Group: "v1.example.com", Kind: "K", Name: "n"}, "", ""},
		{api.Object{Name: "n"}, "object.kind", "required"},
		{api.Object{Kind: "K"}, "object.name", "required"},
		{api.Object{Cluster: " c", Kind: "K", Name: "n"}, "object.cluster", "white space"},
		{api.Object{Namespace: "a\x00", Kind: "K", Name: "n"}, "object.namespace", "U+0000"},
		{api.Object{Group: "apps/v1", Kind: "K", Name: "n"}, "object.group", `write "apps"`},
		{api.Object{Group: "v1", Kind: "K", Name: "n"}, "object.group", `write "core"`},
		{api.Object{Group: "V2beta1", Kind: "K", Name: "n"}, "object.group", `write "core"`},
	} {
		err := tc.object.Validate()
		if tc.field == "" {
			if err != nil {
				t.Errorf("%#v: %v", tc.object, err)
			}
		} else if e, ok := api.AsError(err); !ok || e.Field != tc.field || !strings.Contains(e.Message, tc.advice) {
			t.Errorf("%#v: got %v, want an error about %s with %q", tc.object, err, tc.field, tc.advice)
		}
	}
}

func TestTheLimitHoldsForTheCanonicalSpellingToo(t *testing.T) {
	grows := strings.Repeat("Ⱥ", 400) // 800 bytes, and 1,200 in lower case
	for _, o := range []api.Object{{Kind: grows, Name: "x"}, {Group: grows, Kind: "Job", Name: "x"}} {
		if got := api.ReasonOf(o.Validate()); got != api.ReasonLimitExceeded {
			t.Errorf("got %q, want LIMIT_EXCEEDED", got)
		}
	}
}
