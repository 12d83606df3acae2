package limit

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// The unit of weight is the work of one item of a batch.
const (
	callWeight      = 3 // of a call itself, whatever it carries
	bytesPerWeight  = 1 << 10
	listedPerWeight = 10
	valuesPerWeight = 10 // of a config, each of which takes about 100 bytes once it is decoded
)

// weightOf estimates the work and the memory that a call takes.
func weightOf(request any) int64 {
	weight := itemsOf(request)
	if list, ok := request.(interface{ GetPageSize() int32 }); ok {
		weight = max(min(int(list.GetPageSize()), api.MaxPageSize), api.DefaultPageSize) / listedPerWeight
	}
	if message, ok := request.(proto.Message); ok {
		weight = max(weight, proto.Size(message)/bytesPerWeight)
	}
	return int64(callWeight + weight)
}

// decodedWeight is the memory of a request's configs, which can be 25 times their size as sent.
func decodedWeight(request any) int64 {
	var values int
	switch r := request.(type) {
	case interface{ GetConfig() *structpb.Struct }:
		values = valuesInStruct(r.GetConfig())
	case *tenurev1.BatchAcquireRequest:
		for _, item := range r.GetItems() {
			values += valuesInStruct(item.GetConfig())
		}
	case *tenurev1.ApplyPoliciesRequest:
		for _, policy := range r.GetPolicies() {
			values += valuesInStruct(policy.GetConfig())
		}
	}
	return int64(values / valuesPerWeight)
}

func valuesInStruct(s *structpb.Struct) (values int) {
	for _, value := range s.GetFields() {
		values += valuesIn(value)
	}
	return values
}

func valuesIn(v *structpb.Value) int {
	values := 1 + valuesInStruct(v.GetStructValue())
	for _, item := range v.GetListValue().GetValues() {
		values += valuesIn(item)
	}
	return values
}

// itemsOf counts a batch's items, and any other call as one.
func itemsOf(request any) int {
	var items int
	switch r := request.(type) {
	case *tenurev1.BatchAcquireRequest:
		items = len(r.GetItems())
	case *tenurev1.BatchReleaseRequest:
		items = len(r.GetItems())
	case *tenurev1.ReportObjectsRequest:
		items = len(r.GetObjects())
	case *tenurev1.ForgetObjectsRequest:
		items = len(r.GetObjects())
	case *tenurev1.ApplyPoliciesRequest:
		items = len(r.GetPolicies()) + len(r.GetDeletions())
	}
	return min(max(items, 1), api.MaxBatchItems)
}

func mayWait(request any) bool {
	r, ok := request.(*tenurev1.AcquireRequest)
	return ok && r.GetWait().AsDuration() > 0
}
