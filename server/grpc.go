package server

import (
	"context"
	"log/slog"
	"runtime/debug"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/server/internal/limit"
)

const (
	handshakeTimeout = 20 * time.Second
	idleTimeout      = 5 * time.Minute // without a call; a client connects again by itself
	maxHeaderBytes   = 64 << 10
	// gRPC refuses a larger message itself, unread and with no ErrorInfo. Up to
	// here it is read, so that the caller can be told which limit it has passed.
	maxReceiveBytes = 4 * api.MaxRequestBytes
	// Fixed windows spare every connection the pings with which gRPC would size them.
	streamWindowBytes = 1 << 20
	connWindowBytes   = 4 << 20
	// What the gateway takes of a stream ahead of its reader. The pipe has no delay for a window to cover.
	pipeWindowBytes = 64 << 10
	// A worker keeps its grown stack from call to call. Calls mostly wait for a
	// commit, so there are many more workers than cores; the overflow gets new goroutines.
	streamWorkers = 256
)

// newGRPCServer chains the interceptors among extra after its own, in order.
func newGRPCServer(logger *slog.Logger, extra ...grpc.ServerOption) *grpc.Server {
	wrapper := callWrapper{logger}
	return grpc.NewServer(append([]grpc.ServerOption{
		grpc.ChainUnaryInterceptor(wrapper.unary),
		grpc.ChainStreamInterceptor(wrapper.stream),
		grpc.ForceServerCodecV2(newCodec()),
		grpc.MaxRecvMsgSize(maxReceiveBytes),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.ConnectionTimeout(handshakeTimeout),
		// Clients may ping every 5 s. The margin is for pings that arrive bunched.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 2 * time.Second, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleTimeout, Time: 30 * time.Second, Timeout: 20 * time.Second}),
		grpc.StaticStreamWindowSize(streamWindowBytes),
		grpc.StaticConnWindowSize(connWindowBytes),
		grpc.NumStreamWorkers(streamWorkers),
		grpc.WaitForHandlers(true), // the store closes next
	}, extra...)...)
}

// deliveryOptions returns the option that tracks replies until they are read. It goes before every interceptor that looks at replies.
func deliveryOptions(l *limit.Limiter) []grpc.ServerOption {
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(l.Deliver)}
}

// limitOptions returns the options that apply a limiter. They go after those that authenticate.
func limitOptions(l *limit.Limiter) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.InTapHandle(l.Tap), grpc.ForceServerCodecV2(l.Codec(newCodec())), grpc.ChainUnaryInterceptor(l.Unary), grpc.ChainStreamInterceptor(l.Stream),
	}
}

// callWrapper refuses oversized requests, and confines a panic to its call.
type callWrapper struct{ logger *slog.Logger }

func (w callWrapper) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
	defer w.recoverPanic(info.FullMethod, &err)
	if err := limit.Refusal(request); err != nil {
		return nil, err
	}
	return handler(ctx, request)
}

func (w callWrapper) stream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
	defer w.recoverPanic(info.FullMethod, &err)
	return handler(service, sizedStream{stream})
}

func (w callWrapper) recoverPanic(method string, err *error) {
	if cause := recover(); cause != nil {
		w.logger.Error("call panicked", "method", method, "panic", cause, "stack", string(debug.Stack()))
		*err = api.Errorf(api.ReasonInternal, "the server hit a bug, and the call may have taken effect; please report it with the server's log")
	}
}

type sizedStream struct{ grpc.ServerStream }

func (s sizedStream) RecvMsg(request any) error {
	if err := s.ServerStream.RecvMsg(request); err != nil {
		return err
	}
	return limit.Refusal(request)
}
