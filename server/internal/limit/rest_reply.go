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
type RESTDelivery struct {
	Delivery
	limiter *Limiter
	id      string
}

// FollowREST returns the delivery of one REST request, which must be closed. cut disconnects its reader.
func (l *Limiter) FollowREST(cut func()) *RESTDelivery {
	d := &RESTDelivery{Delivery: Delivery{readers: &l.readers, cut: cut}, limiter: l, id: strconv.FormatInt(l.lastREST.Add(1), 10)}
	l.readers.mu.Lock()
	defer l.readers.mu.Unlock()
	l.rest[d.id] = &d.Delivery
	return d
}

// Outgoing returns the context in which the gateway makes the request's call.
func (d *RESTDelivery) Outgoing(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, deliveryHeader, d.id)
}

// Close gives back all that the request holds.
func (d *RESTDelivery) Close() {
	d.readers.mu.Lock()
	delete(d.limiter.rest, d.id)
	d.readers.mu.Unlock()
	d.End()
}

// handOver moves a call's room to its REST request, or gives it back if that has ended.
func (l *Limiter) handOver(ctx context.Context, from *Delivery) {
	l.readers.mu.Lock()
	defer l.readers.mu.Unlock()
	for _, id := range metadata.ValueFromIncomingContext(ctx, deliveryHeader) {
		if to := l.rest[id]; to != nil && to.reserved == 0 {
			to.room, to.reserved = from.room, from.reserved
			from.reserved = 0
		}
	}
	from.keepRoom(0)
}
