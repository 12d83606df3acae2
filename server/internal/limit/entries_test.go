package limit

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// route leads from a request to one of its lists, maps or configs.
type route []protoreflect.FieldDescriptor

// allRoutes finds them in every request of the API.
func allRoutes() (routes []route) {
	var walk func(protoreflect.MessageDescriptor, route)
	walk = func(message protoreflect.MessageDescriptor, before route) {
		for i := range message.Fields().Len() {
			field := message.Fields().Get(i)
			here := append(slices.Clone(before), field)
			config := field.Message() != nil && isConfig(field.Message())
			if config || field.Cardinality() == protoreflect.Repeated {
				routes = append(routes, here)
			}
			if field.Message() != nil && !config && !field.IsMap() {
				walk(field.Message(), here)
			}
		}
	}
	protoregistry.GlobalFiles.RangeFilesByPackage("tenure.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			methods := file.Services().Get(i).Methods()
			for j := range methods.Len() {
				walk(methods.Get(j).Input(), nil)
			}
		}
		return true
	})
	return routes
}

func (r route) String() string {
	var name string
	for _, field := range r[:len(r)-1] {
		name += field.JSONName()
		if field.IsList() {
			name += "[0]"
		}
		name += "."
	}
	return name + r[len(r)-1].JSONName()
}

func wrap(number protowire.Number, inner []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), inner)
}

// floods returns the requests that fill a route's last field with the smallest entries, encoded and as JSON.
func (r route) floods() (wires [][]byte, bodies []string) {
	last := r[len(r)-1]
	count := 50_000 + entryLimit(last)
	if last.Cardinality() != protoreflect.Repeated {
		count += maxConfigValues
	}
	fill := func(entry []byte) []byte { return bytes.Repeat(entry, count) }
	switch {
	case last.IsMap():
		wires, bodies = [][]byte{fill(wrap(last.Number(), nil))}, []string{`{` + string(fill([]byte(`"":"",`))) + `"":""}`}
	case last.IsList() && last.Message() == nil:
		wires, bodies = [][]byte{fill(wrap(last.Number(), nil))}, []string{`[` + string(fill([]byte(`"",`))) + `""]`}
	case last.IsList():
		wires, bodies = [][]byte{fill(wrap(last.Number(), nil))}, []string{`[` + string(fill([]byte(`{},`))) + `{}]`}
	default:
		entries, list := fill(wrap(1, nil)), wrap(1, wrap(2, wrap(6, fill(wrap(1, nil)))))
		inParts := fill(wrap(last.Number(), wrap(1, nil)))
		wires = [][]byte{wrap(last.Number(), entries), wrap(last.Number(), list), inParts}
		bodies = []string{`{` + string(fill([]byte(`"":0,`))) + `"":0}`, `{"a":[[` + string(fill([]byte(`0,`))) + `0]]}`}
	}
	for i, field := range slices.Backward(r) {
		inner := i < len(r)-1
		for j := range wires {
			if inner {
				wires[j] = wrap(field.Number(), wires[j])
			}
		}
		for j := range bodies {
			if inner && field.IsList() {
				bodies[j] = "[" + bodies[j] + "]"
			}
			bodies[j] = fmt.Sprintf(`{%q: %s}`, field.TextName(), bodies[j])
		}
	}
	return wires, bodies
}

func decode(t *testing.T, request protoreflect.MessageDescriptor, wire []byte) error {
	t.Helper()
	kind, err := protoregistry.GlobalTypes.FindMessageByName(request.FullName())
	if err != nil {
		t.Fatal(err)
	}
	message := kind.New().Interface()
	if err := Decode(mem.BufferSlice{mem.SliceBuffer(wire)}, message); err != nil {
		t.Fatal(err)
	}
	return Refusal(message)
}

// wantCheapRefusal checks that a field is blamed, for less memory than the request takes itself.
func wantCheapRefusal(t *testing.T, what, field string, size int, refuse func() error) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := refuse()
	runtime.ReadMemStats(&after)
	if e, ok := api.AsError(err); !ok || e.Reason != api.ReasonLimitExceeded || e.Field != field || !strings.Contains(e.Message, "entries") && !strings.Contains(e.Message, "values") {
		t.Errorf("%s: got %v, want %s over its limit", what, err, field)
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > uint64(size) {
		t.Errorf("%s: refusing %d bytes took %d", what, size, allocated)
	}
}

func checkJSON(request protoreflect.MessageDescriptor, body []byte) error {
	if refusal := CheckJSON(request, body); refusal != nil {
		return refusal
	}
	return nil
}

func TestEveryListMapAndConfigIsRefusedBeforeItIsDecoded(t *testing.T) {
	found := map[protoreflect.FullName]bool{}
	for _, r := range allRoutes() {
		request := r[0].ContainingMessage()
		found[r[len(r)-1].FullName()] = true
		wires, bodies := r.floods()
		for _, wire := range wires {
			wantCheapRefusal(t, "gRPC "+string(request.Name()), r.String(), len(wire), func() error { return decode(t, request, wire) })
		}
		for _, text := range bodies {
			body := []byte(text)
			wantCheapRefusal(t, "REST "+string(request.Name()), r.String(), len(body), func() error { return checkJSON(request, body) })
		}
	}
	for name := range entryLimits {
		if !found[name] {
			t.Errorf("%s has a limit, and is in no request", name)
		}
	}
}

func TestEntriesCannotBeSpreadOrDisguised(t *testing.T) {
	request := new(tenurev1.ApplyPoliciesRequest).ProtoReflect().Descriptor()
	policiesOf := func(policies int, labelSelector []byte) []byte {
		return bytes.Repeat(wrap(1, bytes.Repeat(wrap(4, wrap(6, labelSelector)), api.MaxSelectors)), policies)
	}
	for what, wire := range map[string][]byte{
		"empty tests": policiesOf(5, bytes.Repeat(wrap(2, nil), api.MaxMapEntries)),
		"values":      policiesOf(api.MaxAtomicItems, wrap(2, bytes.Repeat(wrap(3, nil), 170))),
	} {
		wantCheapRefusal(t, what, "request", len(wire), func() error { return decode(t, request, wire) })
	}
	body := []byte(`{"note":"]}\"\\","\u0070olicies":[` + strings.Repeat(`{},`, 50_000) + `{}]}`)
	wantCheapRefusal(t, "escapes", "policies", len(body), func() error { return checkJSON(request, body) })

	forged := new(tenurev1.ApplyPoliciesRequest)
	markRefused(forged, ErrTooLarge)
	if err := decode(t, request, forged.ProtoReflect().GetUnknown()); err != nil {
		t.Errorf("a caller's unknown field became the refusal %v", err)
	}
}

func nulls(n int) *structpb.Struct {
	list := &structpb.ListValue{Values: slices.Repeat([]*structpb.Value{structpb.NewNullValue()}, n)}
	return &structpb.Struct{Fields: map[string]*structpb.Value{"a": structpb.NewListValue(list)}}
}

func TestRequestsAtTheLimitsAreDecoded(t *testing.T) {
	labels := map[string]string{}
	for i := range api.MaxMapEntries {
		labels[fmt.Sprint(i)] = ""
	}
	selector := &tenurev1.Selector{Kind: "a"}
	manyValues := &tenurev1.Selector{LabelSelector: &tenurev1.LabelSelector{MatchExpressions: []*tenurev1.LabelSelector_Requirement{{Values: make([]string, 50_000)}}}}
	type item = tenurev1.BatchAcquireRequest_Item
	for what, request := range map[string]proto.Message{
		"labels":    &tenurev1.ReportObjectsRequest{Objects: slices.Repeat([]*tenurev1.ReportObjectsRequest_Item{{Labels: labels}}, 50)},
		"selectors": &tenurev1.ApplyPoliciesRequest{Policies: slices.Repeat([]*tenurev1.Policy{{Selectors: slices.Repeat([]*tenurev1.Selector{selector}, api.MaxSelectors)}}, api.MaxAtomicItems)},
		"values":    &tenurev1.ApplyPoliciesRequest{Policies: []*tenurev1.Policy{{Selectors: []*tenurev1.Selector{manyValues}}}},
		// Each of these items is to get an error of its own.
		"bad items": &tenurev1.BatchAcquireRequest{Items: append(slices.Repeat([]*item{{}}, api.MaxBatchItems-1), &item{Config: nulls(api.MaxConfigBytes)})},
	} {
		wire, err := proto.Marshal(request)
		if err != nil {
			t.Fatal(err)
		}
		descriptor := request.ProtoReflect().Descriptor()
		if err := decode(t, descriptor, wire); err != nil {
			t.Errorf("%s over gRPC: %v", what, err)
		}
		if err := checkJSON(descriptor, []byte(protojson.Format(request))); err != nil {
			t.Errorf("%s over REST: %v", what, err)
		}
	}
}

func TestBothScannersCountAlikeAndSurviveDamage(t *testing.T) {
	request := new(tenurev1.ApplyPoliciesRequest)
	body := []byte(`{"policies":[{"name":"a\"[","config":{"a":[1,{"b" : null},[]],"c":"}"},"selectors":[{},{"label_selector":
		{"matchLabels":{"a":"b"},"matchExpressions":[{"values":["x","y"]}]}}]}],"validateOnly":true}`)
	if err := protojson.Unmarshal(body, request); err != nil {
		t.Fatal(err)
	}
	wire, err := proto.Marshal(request)
	if err != nil {
		t.Fatal(err)
	}
	descriptor := request.ProtoReflect().Descriptor()
	scan := func(wire, body []byte) (inWire, inJSON int) {
		var counted entryCounter
		counted.scanWire(descriptor, wire)
		s := jsonScanner{rest: body}
		s.scanMessage(descriptor, s.next())
		return counted.entries, s.entries
	}
	if inWire, inJSON := scan(wire, body); inWire != 13 || inJSON != 13 {
		t.Errorf("counted %d encoded entries and %d in JSON, want 13", inWire, inJSON)
	}
	random := rand.New(rand.NewPCG(1, 2))
	damage := func(text []byte) []byte {
		text = slices.Clone(text[:1+random.IntN(len(text))])
		text[random.IntN(len(text))] = text[random.IntN(len(text))]
		return text
	}
	for range 5000 {
		wire, body := damage(wire), damage(body)
		if inWire, inJSON := scan(wire, body); inWire > len(wire) || inJSON > len(body) {
			t.Fatalf("counted %d entries in %q and %d in %q", inWire, wire, inJSON, body)
		}
	}
}

func TestAConfigWeighsWhatItTakesDecoded(t *testing.T) {
	const values = 200_000
	g := newGate(8192)
	place := g.placeFor(&tenurev1.BatchAcquireRequest{Items: slices.Repeat([]*tenurev1.BatchAcquireRequest_Item{{Config: nulls(values / 20)}}, 20)})
	if place.weight != g.size || place.queueWeight < values/valuesPerWeight {
		t.Errorf("%d values weigh %d, and %d in the queue", values, place.weight, place.queueWeight)
	}
}
