package limit

import (
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/api"
)

// ErrTooLarge refuses a request for its bytes.
var ErrTooLarge = api.OverLimit("request", "is larger than %d MiB; split it into smaller ones", api.MaxRequestBytes>>20)

// gRPC turns any error from a codec into Internal, with no reason. So a request that is too large
// to decode stays empty, and carries its refusal to [Refusal] in this unknown field.
const refusalField = protowire.MaxValidNumber

// Decode decodes a request, unless it has too many bytes or entries. The caller must ask [Refusal] before it uses the request.
func Decode(data mem.BufferSlice, request proto.Message) error {
	if data.Len() > api.MaxRequestBytes {
		markRefused(request, ErrTooLarge)
		return nil
	}
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	wire := buffer.ReadOnlyData()
	if len(wire) > fewEntries {
		if refusal := checkWire(request.ProtoReflect().Descriptor(), wire); refusal != nil {
			markRefused(request, refusal)
			return nil
		}
	}
	// Dropping unknown fields also keeps a caller from writing the refusal's.
	return proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(wire, request)
}

func markRefused(request proto.Message, refusal *api.Error) {
	var mark []byte
	for _, text := range []string{refusal.Field, refusal.Message} {
		mark = protowire.AppendTag(mark, refusalField, protowire.BytesType)
		mark = protowire.AppendString(mark, text)
	}
	request.ProtoReflect().SetUnknown(mark)
}

// Refusal returns the error of a request that [Decode] left empty, or else nil.
func Refusal(request any) error {
	message, ok := request.(proto.Message)
	if !ok {
		return nil
	}
	mark := message.ProtoReflect().GetUnknown()
	if len(mark) == 0 {
		return nil
	}
	tagSize := protowire.SizeTag(refusalField)
	field, size := protowire.ConsumeString(mark[tagSize:])
	text, _ := protowire.ConsumeString(mark[tagSize+size+tagSize:])
	return &api.Error{Reason: api.ReasonLimitExceeded, Field: field, Message: text}
}
