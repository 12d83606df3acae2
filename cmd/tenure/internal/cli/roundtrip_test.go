package cli

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/structpb"
	"sigs.k8s.io/yaml"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/policycmd"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// tenure runs a command in this process, and expects it to succeed.
func (w *world) tenure(stdin string, args ...string) (stdout, stderr string) {
	w.Helper()
	var out, notes strings.Builder
	root := newRoot("")
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&notes)
	root.SetArgs(append(args, "--endpoints", w.addr, "--timeout", waitLimit.String()))
	w.check(root.Execute())
	return out.String(), notes.String()
}

func (w *world) policies() []*tenurev1.Policy {
	policies, err := command.Collect(w.client.ListPolicies(w.Context(), agentclient.PolicyFilter{}))
	w.check(err)
	return policies
}

var (
	// awkwardLabels are valid as a label's key and value, and look like another type.
	awkwardLabels = strings.Fields("no on Y null true 1e3 012 0x1F 0o7 1_000 1.10 2026-01-02 9007199254740993")
	awkwardText   = append([]string{
		"", " ", "\n", "\n\n", "\r", "\t", "~", "<<", "=", "1:30", ".inf", "-", "---", "...", ": ", " #", "- ", "? ", "*a", "&a", "!a", "|", ">", "%",
		"'", `"`, `\`, `\u202e`, "{", "]", ",", "a", "a\nb", "é", "😀", "\x00", "\x1b", "\x7f", "\u0085", "\u00a0", "\u2028", "\u202e", "\ufeff",
		"\U000e0001", "2026-01-02 15:04:05 +1", strings.Repeat("long ", 30),
	}, awkwardLabels...)
	awkwardNumbers = []float64{0, -1, 0.1, 1e-7, 1e6, 1e20, 1e21, 1 << 53, 1 << 63, 1 << 64, math.MaxFloat64, math.SmallestNonzeroFloat64}
)

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

func randomText(r *rand.Rand) string {
	var text strings.Builder
	for range 1 + r.IntN(2)*r.IntN(4) {
		text.WriteString(pick(r, awkwardText))
	}
	return text.String()
}

func randomConfig(r *rand.Rand, depth int) *structpb.Struct {
	config := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for range r.IntN(3 * depth) {
		config.Fields[randomText(r)] = randomValue(r, depth)
	}
	return config
}

func randomValue(r *rand.Rand, depth int) *structpb.Value {
	switch choice := r.IntN(10); {
	case choice == 0 && depth > 1:
		return structpb.NewStructValue(randomConfig(r, depth-1))
	case choice == 1 && depth > 1:
		return structpb.NewListValue(&structpb.ListValue{Values: []*structpb.Value{randomValue(r, depth-1), randomValue(r, depth-1)}[:r.IntN(3)]})
	case choice == 2:
		return pick(r, []*structpb.Value{structpb.NewNullValue(), structpb.NewBoolValue(true), structpb.NewBoolValue(false)})
	case choice == 3:
		return structpb.NewNumberValue(pick(r, awkwardNumbers))
	case choice == 4:
		return structpb.NewNumberValue(math.Ldexp(r.NormFloat64(), r.IntN(200)-100))
	default:
		return structpb.NewStringValue(randomText(r))
	}
}

func randomPolicy(r *rand.Rand, index int) *tenurev1.Policy {
	label := func() string { return pick(r, awkwardLabels) }
	return &tenurev1.Policy{
		Namespace: pick(r, []string{"", label()}), Name: fmt.Sprintf("%03d", index), Agent: pick(r, []string{"no", "012", "1e3", "null", "2026-01-02"}),
		Priority: int32(r.Uint32()), Preemption: tenurev1.Policy_Preemption(r.IntN(3)), Activation: tenurev1.Policy_Activation(r.IntN(4)),
		Selectors: []*tenurev1.Selector{{Kind: label(), Name: label()}, {Kind: "Job", LabelSelector: &tenurev1.LabelSelector{MatchLabels: map[string]string{label(): label()}}}},
		Config:    randomConfig(r, 4),
	}
}

func TestWhatIsPrintedAppliesAgainUnchanged(t *testing.T) {
	source := newWorld(t)
	r := rand.New(rand.NewPCG(11, 6))
	for first := 0; first < 300; first += 100 {
		request := &tenurev1.ApplyPoliciesRequest{}
		for i := range 100 {
			request.Policies = append(request.Policies, randomPolicy(r, first+i))
		}
		_, err := policycmd.Service(source.client).ApplyPolicies(t.Context(), request)
		source.check(err)
	}
	source.tenure("", "agent", "apply", "no", "--mode", "sharded", "--drain-timeout", "1.5s")
	source.tenure("", "agent", "apply", "012", "--expected-members", "3") // its mode stays open

	printed := map[string]string{}
	for _, noun := range []string{"agent", "policy"} {
		asJSON, _ := source.tenure("", noun, "list", "-o", "json")
		asYAML, _ := source.tenure("", noun, "list", "-o", "yaml")
		printed["json"] += asJSON
		printed["yaml"] += "---\n" + asYAML
		if diff := diffForKubectl(source, asJSON, asYAML); diff != "" {
			t.Errorf("kubectl reads the YAML of the %s list differently (-JSON +YAML):\n%s", noun, diff)
		}
	}

	agents := func(w *world) []*tenurev1.Agent {
		agents, err := command.Collect(w.client.ListAgents(t.Context()))
		w.check(err)
		return agents
	}
	wantAgents, wantPolicies := agents(source), source.policies()
	for format, text := range printed {
		_, notes := source.tenure(text, "apply", "-f", "-")
		if diff := cmp.Diff(wantAgents, agents(source), protocmp.Transform()) + cmp.Diff(wantPolicies, source.policies(), protocmp.Transform()); diff != "" {
			t.Errorf("applying the %s changed the store (-before +after):\n%s", format, diff)
		}
		for line := range strings.Lines(notes) {
			// The server rightly warns of the odd kinds and the huge numbers in these policies.
			fromServer := strings.HasPrefix(line, `Warning: policy "`) || strings.Contains(line, " warnings; ")
			if strings.Contains(line, "Warning") && !fromServer {
				t.Errorf("applying the %s warned: %.500s", format, line)
			}
		}

		empty := (&world{TB: t}).serve()
		empty.tenure(text, "apply", "-f", "-", "--ignore-etags")
		settings := cmp.Options{
			protocmp.Transform(), protocmp.IgnoreFields(&tenurev1.Agent{}, "etag", "create_time"), protocmp.IgnoreFields(&tenurev1.Policy{}, "etag", "create_time"),
		}
		if diff := cmp.Diff(wantAgents, agents(empty), settings) + cmp.Diff(wantPolicies, empty.policies(), settings); diff != "" {
			t.Errorf("the %s made another store (-source +copy):\n%s", format, diff)
		}
	}
}

// diffForKubectl compares two prints of a list, with the YAML read by kubectl's library.
func diffForKubectl(w *world, asJSON, asYAML string) string {
	converted, err := yaml.YAMLToJSON([]byte(asYAML))
	w.check(err)
	var want, got map[string][]map[string]any
	w.check(json.Unmarshal([]byte(asJSON), &want))
	w.check(json.Unmarshal(converted, &got))
	for _, items := range got {
		for _, item := range items {
			delete(item, "kind")
		}
	}
	return cmp.Diff(want, got)
}
