// Package warning receives the warnings in the headers of a server's replies, and keeps them from flooding.
package warning

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// A controller repeats its mistake with every call, and may make it for a million objects.
const (
	period       = time.Hour
	maxPerPeriod = 50
	silenced     = "the server sends many warnings; further ones are left out for up to an hour"
)

// DialOptions make a connection pass the warnings of its replies to show, whenever wanted says so.
// In any hour, show gets each text once, and a bounded number of texts.
func DialOptions(wanted func() bool, show func(text string)) []grpc.DialOption {
	r := &receiver{wanted: wanted, show: show}
	return []grpc.DialOption{grpc.WithChainUnaryInterceptor(r.unary), grpc.WithChainStreamInterceptor(r.stream)}
}

type receiver struct {
	wanted func() bool
	show   func(text string)

	mu    sync.Mutex
	until time.Time // when the period ends
	shown []string  // in this period
}

func (r *receiver) unary(
	ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	if !r.wanted() {
		return invoke(ctx, method, request, reply, conn, options...)
	}
	var header metadata.MD
	err := invoke(ctx, method, request, reply, conn, append(slices.Clip(options), grpc.Header(&header))...)
	r.receive(header)
	return err
}

func (r *receiver) stream(
	ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	stream, err := open(ctx, desc, conn, method, options...)
	if err != nil || !r.wanted() {
		return stream, err
	}
	return &receivingStream{ClientStream: stream, receiver: r}, nil
}

func (r *receiver) receive(header metadata.MD) {
	for _, value := range header["warning"] {
		text, ok := decode(value)
		if !ok {
			continue
		}
		if admitted := r.admit(text, time.Now()); admitted != "" {
			r.show(admitted)
		}
	}
}

// admit returns what to show for a warning, which may be nothing.
func (r *receiver) admit(text string, now time.Time) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now.After(r.until) {
		r.until = now.Add(period)
		r.shown = nil
	}
	if len(r.shown) > maxPerPeriod || slices.Contains(r.shown, text) {
		return ""
	}
	if len(r.shown) == maxPerPeriod {
		text = silenced
	}
	r.shown = append(r.shown, text)
	return text
}

// receivingStream reads the header after the first message, when that cannot block.
type receivingStream struct {
	grpc.ClientStream
	receiver  *receiver
	sawHeader bool
}

func (s *receivingStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if err == nil && !s.sawHeader {
		s.sawHeader = true
		header, _ := s.Header() // A stream that has brought a message has a header.
		s.receiver.receive(header)
	}
	return err
}

var removeBackslashes = strings.NewReplacer(`\\`, `\`, `\"`, `"`)

// decode returns the text of a warning in Kubernetes' form. Those with other codes come from caches and proxies.
func decode(value string) (text string, ok bool) {
	quoted, ok := strings.CutPrefix(value, `299 - "`)
	if !ok {
		return "", false
	}
	quoted, ok = strings.CutSuffix(quoted, `"`)
	return removeBackslashes.Replace(quoted), ok
}
