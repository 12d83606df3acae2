package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tenure-cp/tenure/api"
)

// bindingConn fills in each request from its [input] on the way to the server.
// This is the first place outside generated code where its type is known.
type bindingConn struct {
	next     grpc.ClientConnInterface
	decoding decodeSlots
}

func newBindingConn(next grpc.ClientConnInterface) bindingConn {
	return bindingConn{next: next, decoding: make(decodeSlots, runtime.GOMAXPROCS(0))}
}

var largeReplies = grpc.MaxCallRecvMsgSize(api.MaxResponseBytes)

func (c bindingConn) Invoke(ctx context.Context, method string, request, reply any, opts ...grpc.CallOption) error {
	if err := c.decoding.bind(ctx, request); err != nil {
		return err
	}
	if w, tracked := writerFrom(ctx); tracked {
		ctx = w.delivery.Outgoing(ctx)
		opts = append(opts, grpc.ForceCodecV2(newLargeReplyCodec(w)))
	}
	return c.next.Invoke(ctx, method, request, reply, append(opts, largeReplies)...)
}

func (c bindingConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	if w, tracked := writerFrom(ctx); tracked {
		w.stream = true
	}
	stream, err := c.next.NewStream(ctx, desc, method, append(opts, largeReplies)...)
	if err != nil {
		return nil, err
	}
	return bindingStream{stream}, nil
}

type bindingStream struct{ grpc.ClientStream }

func (s bindingStream) SendMsg(request any) error {
	if err := bind(s.Context(), request); err != nil {
		return err
	}
	return s.ClientStream.SendMsg(request)
}

// Header returns the error of a stream that failed before its first message, so
// that it is written like any other error, and not as a line of the stream.
func (s bindingStream) Header() (metadata.MD, error) {
	header, err := s.ClientStream.Header()
	if header != nil || err != nil {
		return header, err
	}
	if err := s.RecvMsg(new(emptypb.Empty)); !errors.Is(err, io.EOF) {
		return nil, err
	}
	return metadata.MD{}, nil
}

func bind(ctx context.Context, request any) error {
	in, captured := ctx.Value(inputKey{}).(input)
	message, isProto := request.(proto.Message)
	if !captured || !isProto {
		return fmt.Errorf("bind %T: not the request of a REST call", request)
	}
	return in.bind(message)
}
