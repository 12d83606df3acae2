package gateway

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// largeReplyBytes is the size from which a reply to a batch acquire is decoded and written one result at a time.
// It repeats a config for each claim, and would take many times its size as a whole.
const largeReplyBytes = 1 << 20

// errAnswered stops the runtime from writing a reply that has been written.
var errAnswered = errors.New("the request has been answered")

// largeReplyCodec is a codec that leaves a large reply encoded, with the writer that it is for.
//
// The generated handler then has an empty reply. Before it writes that, it calls [writeLarge], which
// writes the real one and returns [errAnswered]. The error handler knows that error, and writes nothing more.
type largeReplyCodec struct {
	encoding.CodecV2
	writer *trackedWriter
}

func newLargeReplyCodec(w *trackedWriter) largeReplyCodec {
	return largeReplyCodec{encoding.GetCodecV2(grpcproto.Name), w}
}

func (c largeReplyCodec) Unmarshal(data mem.BufferSlice, reply any) error {
	_, batch := reply.(*tenurev1.BatchAcquireResponse)
	if !batch || data.Len() < largeReplyBytes {
		return c.CodecV2.Unmarshal(data, reply)
	}
	data.Ref()
	c.writer.large = data
	return nil
}

// writeLarge writes the reply that [largeReplyCodec] has kept, if there is one.
func writeLarge(ctx context.Context, w http.ResponseWriter, _ proto.Message) error {
	tracked, ok := writerFrom(ctx)
	if !ok || tracked.large == nil {
		return nil
	}
	wire := tracked.large.Reader()
	defer wire.Close()
	if writeResults(w, bufio.NewReader(wire)) != nil {
		tracked.cutOff() // so that a part of the reply cannot pass for all of it
	}
	return errAnswered
}

func writeResults(w io.Writer, wire *bufio.Reader) error {
	const resultsTag = 1<<3 | byte(protowire.BytesType)
	text := bufio.NewWriterSize(w, 64<<10) // which keeps its first error for Flush
	_, _ = text.WriteString(`{"results":[`)
	for separator := ""; ; separator = "," {
		tag, err := wire.ReadByte()
		if err != nil {
			break
		}
		if tag != resultsTag {
			return errors.New("the reply has a field other than its results")
		}
		var result tenurev1.BatchAcquireResponse_Result
		if err := protodelim.UnmarshalFrom(wire, &result); err != nil {
			return err
		}
		line, err := replies.Marshal(&result)
		if err != nil {
			return err
		}
		_, _ = text.WriteString(separator)
		if _, err := text.Write(line[:len(line)-1]); err != nil { // without its end of line
			return err
		}
	}
	_, _ = text.WriteString("]}\n")
	return text.Flush()
}
