package server

import (
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/server/internal/limit"
)

// exactSizeCodec encodes a reply into a buffer of its own size. gRPC's codec takes 1 MiB for anything
// above 32 KiB, which comes to gigabytes when a thousand watchers ask for their snapshots at once.
// It leaves a request empty if that is too large to decode, for [callWrapper] to refuse.
type exactSizeCodec struct{ encoding.CodecV2 }

func newCodec() encoding.CodecV2 { return exactSizeCodec{encoding.GetCodecV2(grpcproto.Name)} }

func (c exactSizeCodec) Marshal(reply any) (mem.BufferSlice, error) {
	message, ok := reply.(proto.Message)
	if !ok {
		return c.CodecV2.Marshal(reply)
	}
	wire, err := proto.Marshal(message)
	return mem.BufferSlice{mem.SliceBuffer(wire)}, err
}

func (c exactSizeCodec) Unmarshal(data mem.BufferSlice, request any) error {
	message, ok := request.(proto.Message)
	if !ok {
		return c.CodecV2.Unmarshal(data, request)
	}
	return limit.Decode(data, message)
}
