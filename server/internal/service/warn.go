package service

import (
	"context"
	"math"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/internal/engine"
	"github.com/tenure-cp/tenure/server/internal/rules"
	"github.com/tenure-cp/tenure/server/internal/warning"
)

// Warnings returns the option that makes a server warn of what is valid but suspicious in a request.
func Warnings(e *engine.Engine) grpc.ServerOption {
	return grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		reply, err := handler(ctx, request)
		if err == nil || reachedStore(err) {
			warnOf(ctx, e, request)
		}
		return reply, err
	})
}

// reachedStore reports whether a refused request was within the limits, and reached the store. Any other gets its error alone.
func reachedStore(err error) bool {
	reason := api.ReasonOf(err)
	return reason != api.ReasonInvalidArgument && reason != api.ReasonLimitExceeded && reason != api.ReasonStoreUnavailable
}

func warnOf(ctx context.Context, e *engine.Engine, request any) {
	var warnings warning.List
	switch r := request.(type) {
	case *tenurev1.BatchAcquireRequest:
		warnOfItems(&warnings, r.GetItems())
	case *tenurev1.BatchReleaseRequest:
		warnOfItems(&warnings, r.GetItems())
	case *tenurev1.ReportObjectsRequest:
		warnOfItems(&warnings, r.GetObjects())
	case *tenurev1.ForgetObjectsRequest:
		warnOfItems(&warnings, r.GetObjects())
	case *tenurev1.ApplyPoliciesRequest:
		warnOfPolicies(ctx, &warnings, e, r.GetPolicies())
	case filterRequest:
		warnOfKind(&warnings, r.GetGroup(), r.GetKind())
	default:
		warnOfItem(&warnings, request)
	}
	warnings.Send(ctx)
}

// warnOfWatch goes right before a watch's first message. A header any earlier would turn a refusal over REST into a line of the stream.
func warnOfWatch(ctx context.Context, filter filterRequest) {
	var warnings warning.List
	warnOfKind(&warnings, filter.GetGroup(), filter.GetKind())
	warnings.Send(ctx)
}

func warnOfPolicies(ctx context.Context, warnings *warning.List, e *engine.Engine, policies []*tenurev1.Policy) {
	inUse, err := e.KindsInUse(ctx)
	if err != nil {
		return // The call's own result counts for more than a warning.
	}
	for _, p := range policies {
		name := api.PolicyName{Namespace: p.GetNamespace(), Name: p.GetName()}
		for i, s := range p.GetSelectors() {
			for _, text := range rules.SelectorWarnings(s, p.GetNamespace(), inUse) {
				warnings.Addf("policy %.60q, selectors[%d]: %s", name, i, text)
			}
		}
		if path, found := findHugeNumber(p.GetConfig(), 1); found {
			warnings.Addf("policy %.60q: "+hugeNumber, name, "config"+path)
		}
		if warnings.Full() {
			return
		}
	}
}

func warnOfItems[Item any](warnings *warning.List, items []Item) {
	for _, item := range items {
		warnOfItem(warnings, item)
	}
}

// warnOfItem looks at a request, or an item of one. No text names an item's place, so that a batch gets each once.
func warnOfItem(warnings *warning.List, item any) {
	if it, ok := item.(interface{ GetObject() *tenurev1.Object }); ok {
		warnOfKind(warnings, it.GetObject().GetGroup(), it.GetObject().GetKind())
	}
	if it, ok := item.(interface{ GetConfig() *structpb.Struct }); ok {
		if path, found := findHugeNumber(it.GetConfig(), 1); found {
			warnings.Addf(hugeNumber, "config"+path)
		}
	}
}

func warnOfKind(warnings *warning.List, group, kind string) {
	given := api.Object{Group: group, Kind: kind}
	meant := rules.SplitKind(given)
	if meant == given {
		return
	}
	warnings.Addf("the kind %.60q is taken whole, so its objects are not those of %s, and can have other holders; "+
		"if you mean those, give the kind and the group apart", kind, rules.DescribeKind(meant))
}

// From here on a float64 skips whole numbers. Which one was written cannot be told, since the sender's encoder rounds it.
const firstInexact = 1 << 53

const hugeNumber = "%.100q is a number of 2^53 or more, so its last digits may have been rounded; write it as a string to keep them"

// findHugeNumber returns the path, such as ".limits[2]", of a number that may have been rounded.
// Of several it takes the first by key, so that a repeated call gets the same warning.
func findHugeNumber(config *structpb.Struct, depth int) (path string, found bool) {
	for key, value := range config.GetFields() {
		if below, ok := findHugeNumberIn(value, depth); ok && (!found || "."+key+below < path) {
			path, found = "."+key+below, true
		}
	}
	return path, found
}

func findHugeNumberIn(value *structpb.Value, depth int) (path string, found bool) {
	if depth > api.MaxConfigDepth { // an item of a batch that was refused by itself
		return "", false
	}
	switch kind := value.GetKind().(type) {
	case *structpb.Value_NumberValue:
		return "", math.Abs(kind.NumberValue) >= firstInexact
	case *structpb.Value_StructValue:
		return findHugeNumber(kind.StructValue, depth+1)
	case *structpb.Value_ListValue:
		for i, item := range kind.ListValue.GetValues() {
			if below, ok := findHugeNumberIn(item, depth+1); ok {
				return "[" + strconv.Itoa(i) + "]" + below, true
			}
		}
	}
	return "", false
}
