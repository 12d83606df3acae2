package manifest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func readString(text string) (*Set, error) { return Read([]string{"-"}, strings.NewReader(text)) }

func TestFilesAreReadAsPeopleSaveThem(t *testing.T) {
	const plain = "kind: Agent\nname: é😀\nmode: SHARDED\ndrainTimeout: 300s\n"
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		text, _ := unicode.UTF16(order, mark).NewEncoder().String(plain)
		return text
	}
	for name, text := range map[string]string{
		"empty documents": "# hello\n---\n---\n" + plain + "---\n# bye\n",
		"CRLF and a mark": "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16LE":        utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":        utf16(unicode.BigEndian, unicode.UseBOM),
		"loose spelling":  "kind: agent\nname: é😀\nmode: Sharded\ndrain_timeout: 5m",
		"merge":           "<<: {kind: Agent, name: other, mode: sharded}\nname: é😀\ndrainTimeout: 5m",
		"printed JSON":    `{"name": "é\ud83d\ude00", "mode": "SHARDED", "drainTimeout": "300s", "liveMembers": 2} {"policies": []}`,
	} {
		set, err := readString(text)
		if err != nil || len(set.Agents) != 1 {
			t.Fatalf("%s: got %v, %v", name, set, err)
		}
		if a := set.Agents[0].Resource; a.GetName() != "é😀" || a.GetMode().String() != "SHARDED" || a.GetDrainTimeout().GetSeconds() != 300 {
			t.Errorf("%s: got %v", name, a)
		}
	}
}

func TestTextStaysAsWritten(t *testing.T) {
	for text, want := range map[string]string{
		"on": `"on"`, "1.10": `"1.10"`, "007": `"007"`, "2026-01-02": `"2026-01-02"`, "1e3": `"1e3"`, "0x1F": `"0x1F"`,
		"9007199254740993": `"9007199254740993"`, "3": "3", "-1.5": "-1.5", "true": "true", "null": "null",
	} {
		set, err := readString(fmt.Sprintf("kind: Policy\nconfig: {v: %s}\nselectors: [labelSelector: {matchLabels: {v: %[1]s}}]", text))
		if err != nil {
			t.Fatal(err)
		}
		policy := set.Policies[0].Resource
		config, _ := json.Marshal(policy.GetConfig().AsMap()["v"])
		if label := policy.GetSelectors()[0].GetLabelSelector().GetMatchLabels()["v"]; string(config) != want || label != text {
			t.Errorf("%s became the config %s and the label %q", text, config, label)
		}
	}
}

func TestAWholeNumberMayHaveAPoint(t *testing.T) {
	set, err := readString(`{"kind": "Policy", "priority": 10.0}`)
	if err != nil || set.Policies[0].Resource.GetPriority() != 10 {
		t.Errorf("got %v, %v; want the priority 10", set, err)
	}
}

func TestJSONHasTheSameNumbersWhereverItStands(t *testing.T) {
	const config = `{"v": [1.0, 0.50, 1e3, "1.0", 9007199254740993]}`
	const policy = `{"kind": "Policy", "config": ` + config
	for _, text := range []string{policy + "}", policy + ",}", "---\n" + policy + "} # hello", "kind: Policy\nconfig: " + config} {
		set, err := readString(text)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := json.Marshal(set.Policies[0].Resource.GetConfig().AsMap()["v"]); string(got) != `[1,0.5,1000,"1.0","9007199254740993"]` {
			t.Errorf("%q became %s", text, got)
		}
	}
}

func TestOperatorsTakeAnyLetterCase(t *testing.T) {
	for text, want := range map[string]string{"in": "In", "NOTIN": "NotIn", "exists": "Exists", "doesNotExist": "DoesNotExist", "near": "near"} {
		set, err := readString("kind: Policy\nselectors: [labelSelector: {matchExpressions: [operator: " + text + "]}]")
		if err != nil {
			t.Fatal(err)
		}
		if got := set.Policies[0].Resource.GetSelectors()[0].GetLabelSelector().GetMatchExpressions()[0].GetOperator(); got != want {
			t.Errorf("%s became %s, want %s", text, got, want)
		}
	}
}

func TestMistakesAreRefusedWithTheirPlace(t *testing.T) {
	bomb := "kind: Policy\nconfig:\n  a0: &a0 x\n"
	for i := range 9 {
		bomb += fmt.Sprintf("  a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	for _, c := range [][2]string{
		{"kind: Agent\n---\nkind: Policy\nselectors:\n- knd: x", "stdin:5: document 2: selectors[0].knd is not a field"},
		{"kind: Policy\nconfig: {a: 1, a: 2}", "stdin:2: document 1: config.a is repeated"},
		{"{\"kind\": \"Agent\",\n\"kind\": \"Agent\"}", "stdin:2: document 1: kind is repeated"},
		{"kind: Agent\ndrainTimeout: 1s\ndrain_timeout: 2s", "drain_timeout is repeated"},
		{"kind: Agent\nname: a\n---\nkind: Agent\nname: a", `repeats agent "a" from stdin:1`},
		{"{\"kind\": \"Agent\"}\n\n{\"kind\": \"Agent\",\n,}", "document 2: not valid JSON (line 4:"},
		{"{\n\"kind\": \"Agent\",\n", "document 1: not valid JSON (line 2: unexpected EOF"},
		{"name: a", "kind is missing"},
		{`{"kind": "Agent "}`, `kind is "Agent "`},
		{"kind:\u00a0Agent\nname: a", "no-break spaces"},
		{"// exported\n{\n\"kind\": \"Agent\"}", "use YAML for comments"},
		{"kind: Agent\nmode: fast", "use one of ALL_ACTIVE"},
		{"kind: Agent\ndrainTimeout: 5", "write a duration"},
		{"kind: Policy\npriority: 1.5", "write a whole number"},
		{"kind: Agent\nname: \xe9", "line 2 is not UTF-8"},
		{"kind: Policy\nconfig: &a {b: *a}", "levels deep"},
		{"kind: Policy\nconfig: &a {<<: *a}", "levels deep"},
		{bomb, "aliases expanded"},
		{strings.Repeat("#", MaxFileBytes+1), "limit of 32 MiB"},
		{"k\x00i\x00n\x00d\x00", "line 1 is not UTF-8 text; save the file as UTF-8, or as UTF-16 with a byte order mark"},
		{"\x00k\x00i\x00n\x00d", "with a byte order mark"},
	} {
		if _, err := readString(c[0]); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.60q: got %v, want %q", c[0], err, c[1])
		}
	}
}
