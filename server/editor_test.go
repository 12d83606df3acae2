package server

import (
	"fmt"
	"testing"

	"github.com/tenure-cp/tenure/api"
)

func TestAnEditorStaysWithinItsBinding(t *testing.T) {
	t.Parallel()
	w := newGuarded(t)
	operator, editor, bridge := w.as("operator"), w.as("editor"), w.as("bridge")
	policy := func(namespace, name, agent, cluster string) string {
		return fmt.Sprintf(`{"namespace":%q,"name":%q,"agent":%q,"selectors":[{"kind":"Job","cluster":%q}]}`, namespace, name, agent, cluster)
	}
	apply := func(policies string) string { return `{"policies":[` + policies + `]}` }
	must(operator.call("ApplyPolicies", apply(policy("dev", "p", "a", "us")+","+policy("", "p", "b", "eu"))))(t)

	must(editor.call("ApplyPolicies", apply(policy("prod", "p", "b", ""))))(t)
	must(editor.call("ActivatePolicy", `{"namespace":"prod","name":"p"}`))(t)
	editor.expect("ApplyPolicies", apply(policy("", "new", "b", "")), denied)
	editor.expect("ApplyPolicies", apply(policy("prod", "new", "b", "")+","+policy("dev", "new", "b", "")), denied)
	editor.expect("ApplyAgent", `{"agent":{"name":"b"}}`, denied)
	if _, err := editor.call("GetPolicy", `{"namespace":"prod","name":"new"}`); api.ReasonOf(err) != api.ReasonNotFound {
		t.Errorf("half of a denied apply was stored: %v", err)
	}

	must(bridge.call("ApplyPolicies", apply(policy("", "own", "a", "eu"))))(t)
	for _, p := range []string{
		policy("", "new", "a", ""), policy("", "new", "a", "us"), policy("", "new", "b", "eu"),
		policy("dev", "p", "a", "eu"), policy("", "p", "a", "eu"), // Each would replace one that is out of bounds.
	} {
		bridge.expect("ApplyPolicies", apply(p), denied)
	}
	for _, v := range []visitor{editor, bridge} {
		for _, name := range []string{`{"namespace":"dev","name":"p"}`, `{"name":"p"}`} {
			v.expect("DeletePolicy", name, denied)
			v.expect("ActivatePolicy", name, denied)
			v.expect("ApplyPolicies", `{"deletions":[`+name+`]}`, denied)
		}
	}
	editor.expect("DeletePolicy", `{"namespace":"dev","name":"none"}`, denied)
	bridge.expect("DeletePolicy", `{"name":"none"}`, api.ReasonNotFound)
	must(editor.call("DeletePolicy", `{"namespace":"prod","name":"p"}`))(t)
	must(bridge.call("ApplyPolicies", `{"deletions":[{"name":"own"}]}`))(t)
}
