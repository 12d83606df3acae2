package manifest

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestAConfigValueThatIsNotWhatItLooksLikeIsWarnedOf(t *testing.T) {
	for _, c := range []struct{ config, want, warning string }{
		{`{"v": 9007199254740993}`, `"9007199254740993"`, "would round it"},
		{`{"v": 9007199254740993.0}`, `9007199254740992`, "is rounded to 9007199254740992"},
		{`{"v": 1e-999}`, `0`, "is rounded to 0"},
		{`{v: 0.50}`, `"0.50"`, "write 0.5 for the number"},
		{`{v: .inf}`, `".inf"`, "no finite decimal number"},
		{`{v: yes}`, `"yes"`, "write true or false"},
		{`{"v": [9007199254740992, 0.50, 1.25e3, "9007199254740993", "yes", null]}`, `[9007199254740992,0.5,1250,"9007199254740993","yes",null]`, ""},
	} {
		set, err := readString("kind: Policy\nconfig: " + c.config)
		if err != nil {
			t.Fatal(err)
		}
		got, _ := json.Marshal(set.Policies[0].Resource.GetConfig().AsMap()["v"])
		warnings := strings.Join(set.Warnings(), "\n")
		if string(got) != c.want || !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
			t.Errorf("%s became %s with the warnings %q; want %s with %q", c.config, got, warnings, c.want, c.warning)
		}
	}
}

func TestANullInJSONIsAnEmptyLabelValue(t *testing.T) {
	const policy = `{"kind": "Policy", "selectors": [{"labelSelector": {"matchLabels": {"a": null}, "matchExpressions": [{"values": [null]}]}}]}`
	for _, text := range []string{policy, "---\n" + policy} {
		set, err := readString(text)
		if err != nil {
			t.Fatal(err)
		}
		labels := set.Policies[0].Resource.GetSelectors()[0].GetLabelSelector()
		if value, ok := labels.GetMatchLabels()["a"]; !ok || value != "" || labels.GetMatchExpressions()[0].GetValues()[0] != "" || len(set.Warnings()) != 2 {
			t.Errorf("%q became %v with the warnings %q", text, labels, set.Warnings())
		}
	}
}

func TestWarningsDoNotFloodTheTerminal(t *testing.T) {
	set, err := readString("kind: Policy\nconfig: {v: [" + strings.Repeat("on,", 1000) + "]}")
	if err != nil {
		t.Fatal(err)
	}
	if got := set.Warnings(); len(got) != maxWarnings+1 || !strings.HasPrefix(got[maxWarnings], "980 more") {
		t.Errorf("got %q", got)
	}
}
