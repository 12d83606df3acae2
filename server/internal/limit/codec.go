package limit

import (
	"runtime"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Codec returns a codec that is made to decode only a few large requests at once.
// Decoding comes before the gate, so a burst of batches could otherwise crowd out a heartbeat.
// It also encodes the replies that [Limiter.Deliver] follows.
func (l *Limiter) Codec(inner encoding.CodecV2) encoding.CodecV2 {
	return codec{CodecV2: inner, gate: l.gate, turns: make(chan struct{}, runtime.GOMAXPROCS(0))}
}

type codec struct {
	encoding.CodecV2
	gate  *gate
	turns chan struct{}
}

func (c codec) Unmarshal(data mem.BufferSlice, request any) error {
	if _, heartbeat := request.(*tenurev1.HeartbeatRequest); data.Len() > SmallBodyBytes && !heartbeat {
		// It counts as queued, so that new calls are refused unread if too many are held here.
		weight := int64(data.Len() / bytesPerWeight)
		c.gate.queued.Add(weight)
		c.turns <- struct{}{}
		c.gate.queued.Add(-weight)
		defer func() { <-c.turns }()
	}
	return c.CodecV2.Unmarshal(data, request)
}

func (c codec) Marshal(answer any) (mem.BufferSlice, error) {
	r, followed := answer.(*reply)
	if !followed {
		return c.CodecV2.Marshal(answer)
	}
	encoded, err := c.CodecV2.Marshal(r.Message)
	if err != nil {
		r.delivery.End()
		return nil, err
	}
	return r.follow(encoded), nil
}
