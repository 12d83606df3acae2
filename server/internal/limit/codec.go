package limit

import (
	"runtime"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Codec returns a codec that decodes only a few large requests at once.
// Decoding comes before the gate, so a burst of batches could otherwise crowd out a heartbeat.
// It also encodes the replies that [Limiter.Deliver] tracks.
func (l *Limiter) Codec(inner encoding.CodecV2) encoding.CodecV2 {
	return codec{CodecV2: inner, gate: l.gate, decoding: make(chan struct{}, runtime.GOMAXPROCS(0))}
}

type codec struct {
	encoding.CodecV2
	gate     *gate
	decoding chan struct{}
}

func (c codec) Unmarshal(data mem.BufferSlice, request any) error {
	_, heartbeat := request.(*tenurev1.HeartbeatRequest)
	if data.Len() > SmallBodyBytes && !heartbeat {
		// It counts as queued, so that new calls are refused unread if too many wait here.
		weight := int64(data.Len() / bytesPerWeight)
		c.gate.queued.Add(weight)
		c.decoding <- struct{}{}
		c.gate.queued.Add(-weight)
		defer func() { <-c.decoding }()
	}
	return c.CodecV2.Unmarshal(data, request)
}

func (c codec) Marshal(answer any) (mem.BufferSlice, error) {
	r, tracked := answer.(*reply)
	if !tracked {
		return c.CodecV2.Marshal(answer)
	}
	encoded, err := c.CodecV2.Marshal(r.Message)
	if err != nil {
		r.delivery.End()
		return nil, err
	}
	return r.track(encoded), nil
}
