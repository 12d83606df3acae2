package limit

import (
	"context"
	"net"
	"runtime"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/server/internal/auth"
)

// reply takes a call's answer to the codec, which alone can learn when gRPC has sent it.
type reply struct {
	proto.Message
	delivery *Delivery
	copies   int64 // of it that will be in memory
	// handOver passes the reply's room to the REST request that it answers. It is nil for a gRPC caller.
	handOver func()
}

// Unwrap returns the answer that a handler gave, of what [Limiter.Deliver] made of it.
func Unwrap(answer any) any {
	if r, ok := answer.(*reply); ok {
		return r.Message
	}
	return answer
}

type replyKey struct{}

// Deliver is the interceptor that follows each reply to its reader. It goes before all that look at replies.
func (l *Limiter) Deliver(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	from, known := peer.FromContext(ctx)
	if !known || laneOf(info.FullMethod) == exempt {
		return handler(ctx, request)
	}
	r := &reply{delivery: l.deliveryTo(from.Addr), copies: 1}
	if auth.IsGateway(from.Addr) {
		r.copies = gatewayCopies
		r.handOver = func() { l.handOver(ctx, r.delivery) }
	}
	defer func() {
		if r.Message == nil {
			r.delivery.End()
		}
	}()
	answer, err := handler(context.WithValue(ctx, replyKey{}, r), request)
	message, ok := answer.(proto.Message)
	if err != nil || !ok {
		return answer, err
	}
	r.Message = message
	return r, nil
}

func (l *Limiter) deliveryTo(addr net.Addr) *Delivery {
	return &Delivery{readers: &l.readers, cut: func() { l.conns.close(addr) }}
}

// follow returns the encoded reply as a buffer that ends its delivery once it has been sent.
func (r *reply) follow(encoded mem.BufferSlice) mem.BufferSlice {
	size := int64(encoded.Len())
	if size <= SmallBodyBytes {
		r.delivery.End()
		return encoded
	}
	r.delivery.shrinkRoom(size * r.copies)
	if r.handOver != nil {
		r.handOver()
		return encoded
	}
	wire := encoded[0].ReadOnlyData() // the server's codec makes one plain slice
	r.delivery.Wait(size, size)
	// gRPC leaves the buffers of a connection that has closed to the garbage collector.
	runtime.AddCleanup(&wire[0], (*Delivery).End, r.delivery)
	return mem.BufferSlice{mem.NewBuffer(&wire, endOnFree{delivery: r.delivery})}
}

// endOnFree stands in for the pool that gRPC returns a buffer to when it has sent all of it.
type endOnFree struct {
	mem.NopBufferPool
	delivery *Delivery
}

func (e endOnFree) Put(*[]byte) { e.delivery.End() }

// followStream counts a stream against the budget of late readers while it cannot send.
func (l *Limiter) followStream(stream grpc.ServerStream) grpc.ServerStream {
	from, known := peer.FromContext(stream.Context())
	if !known || auth.IsGateway(from.Addr) { // the gateway follows its own readers
		return stream
	}
	return &followedStream{ServerStream: stream, delivery: l.deliveryTo(from.Addr)}
}

type followedStream struct {
	grpc.ServerStream
	delivery *Delivery
	previous int64 // the size of the last message, which is what a send waits behind
}

func (s *followedStream) SendMsg(message any) error {
	var size int64
	if m, ok := message.(proto.Message); ok {
		size = int64(proto.Size(m))
	}
	s.delivery.Wait(s.previous, WatchHolds(max(s.previous, size)))
	defer s.delivery.End()
	s.previous = size
	return s.ServerStream.SendMsg(message)
}
