package command

import (
	"context"
	"errors"
	"io"
	"path"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// outage tells the user once when a watch is cut off, and once when it is back.
// A watch that is cut off must not look like a quiet one.
type outage struct {
	cmd     *cobra.Command
	ongoing atomic.Bool
}

func (o *outage) intercept(
	ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	stream, err := open(ctx, desc, conn, method, options...)
	if !strings.HasPrefix(path.Base(method), "Watch") { // any other stream has an end, and is not opened again
		return stream, err
	}
	observe := func(err error) {
		if ctx.Err() == nil {
			o.observe(err)
		}
	}
	if err != nil {
		observe(err)
		return nil, err
	}
	return observedStream{stream, observe}, nil
}

func (o *outage) observe(err error) {
	if err == nil {
		o.end()
	} else if cutOff(err) {
		o.begin(rootCause(status.Convert(err)))
	}
}

func (o *outage) begin(cause string) {
	if !o.ongoing.Swap(true) {
		Note(o.cmd, "the watch was cut off (%s); trying again until a server answers", cause)
	}
}

func (o *outage) end() {
	if o.ongoing.Swap(false) {
		Note(o.cmd, "the watch has resumed")
	}
}

// cutOff tells a stream that may work if it is opened again from one that was refused.
func cutOff(err error) bool {
	switch status.Code(err) {
	case codes.Unavailable, codes.ResourceExhausted, codes.Internal:
		return true
	case codes.Canceled: // the client has left a server that fell silent
		return true
	default:
		return errors.Is(err, io.EOF)
	}
}

// observedStream reports how each read went.
type observedStream struct {
	grpc.ClientStream
	observe func(error)
}

func (s observedStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	s.observe(err)
	return err
}
