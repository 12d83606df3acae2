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

// reply carries a call's answer and its [Delivery] from the interceptor to the codec.
//
// A handler returns as soon as its answer is queued, and gRPC never says when it has been sent. But gRPC
// does return each buffer to its pool once all of it is written. So [Limiter.Deliver] wraps the answer
// in a reply, and the codec encodes it into a buffer whose pool, [endOnFree], ends the delivery.
type reply struct {
	proto.Message
	delivery *Delivery
	copies   int64 // of it that will be in memory
	// passRoomToREST passes the reply's room to the REST request that it answers. It is nil for a gRPC caller.
	passRoomToREST func()
}

// Unwrap returns the answer that a handler gave, of what [Limiter.Deliver] made of it.
func Unwrap(answer any) any {
	if r, ok := answer.(*reply); ok {
		return r.Message
	}
	return answer
}

type replyKey struct{}

// Deliver is the interceptor that tracks each reply until it is read. It wraps the reply, so it goes before every interceptor that looks at one.
func (l *Limiter) Deliver(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	from, known := peer.FromContext(ctx)
	if !known || laneOf(info.FullMethod) == exempt {
		return handler(ctx, request)
	}
	r := &reply{delivery: l.deliveryTo(from.Addr), copies: 1}
	if auth.IsGateway(from.Addr) {
		r.copies = gatewayCopies
		r.passRoomToREST = func() { l.passRoomToREST(ctx, r.delivery) }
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
	return &Delivery{readers: &l.readers, cutOff: func() { l.conns.close(addr) }}
}

// track returns the encoded reply as a buffer that ends its delivery once it has been sent.
func (r *reply) track(encoded mem.BufferSlice) mem.BufferSlice {
	size := int64(encoded.Len())
	if size <= SmallBodyBytes {
		r.delivery.End()
		return encoded
	}
	r.delivery.shrinkRoom(size * r.copies)
	if r.passRoomToREST != nil {
		r.passRoomToREST()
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

// trackStream counts a stream against the budget of late readers while it cannot send.
func (l *Limiter) trackStream(stream grpc.ServerStream) grpc.ServerStream {
	from, known := peer.FromContext(stream.Context())
	if !known || auth.IsGateway(from.Addr) { // the gateway tracks its own readers
		return stream
	}
	return &trackedStream{ServerStream: stream, delivery: l.deliveryTo(from.Addr)}
}

type trackedStream struct {
	grpc.ServerStream
	delivery *Delivery
	previous int64 // the size of the last message, which is what a send waits behind
}

func (s *trackedStream) SendMsg(message any) error {
	var size int64
	if m, ok := message.(proto.Message); ok {
		size = int64(proto.Size(m))
	}
	s.delivery.Wait(s.previous, WatchMemory(max(s.previous, size)))
	defer s.delivery.End()
	s.previous = size
	return s.ServerStream.SendMsg(message)
}
