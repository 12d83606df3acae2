package limit

import (
	"context"
	"strconv"

	"google.golang.org/grpc/metadata"
)

// deliveryHeader tells the server which REST request a call from the gateway is for.
const deliveryHeader = "tenure-delivery"

// RESTDelivery is the [Delivery] of a REST request. It takes over the room that the server reserved for
// the reply, since the reply stays in memory after it has reached the gateway.
//
// The request and its gRPC call share no context, so the gateway sends the delivery's ID as metadata,
// and the server looks it up once the reply is encoded.
type RESTDelivery struct {
	Delivery
	limiter *Limiter
	id      string
}

// TrackREST returns the delivery of one REST request, which must be closed. cut disconnects its reader.
func (l *Limiter) TrackREST(cutOff func()) *RESTDelivery {
	d := &RESTDelivery{Delivery: Delivery{readers: &l.readers, cutOff: cutOff}, limiter: l, id: strconv.FormatInt(l.lastREST.Add(1), 10)}
	l.readers.mu.Lock()
	defer l.readers.mu.Unlock()
	l.rest[d.id] = &d.Delivery
	return d
}

// Outgoing returns the context in which the gateway makes the request's call.
func (d *RESTDelivery) Outgoing(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, deliveryHeader, d.id)
}

// Close gives back the request's room, and forgets its delivery.
func (d *RESTDelivery) Close() {
	d.readers.mu.Lock()
	delete(d.limiter.rest, d.id)
	d.readers.mu.Unlock()
	d.End()
}

// passRoomToREST moves a call's room to its REST request, or gives it back if that has ended.
func (l *Limiter) passRoomToREST(ctx context.Context, from *Delivery) {
	l.readers.mu.Lock()
	defer l.readers.mu.Unlock()
	for _, id := range metadata.ValueFromIncomingContext(ctx, deliveryHeader) {
		if to := l.rest[id]; to != nil && to.reserved == 0 {
			to.room = from.room
			to.reserved = from.reserved
			from.reserved = 0
		}
	}
	from.keepRoom(0)
}
