package failover

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/tenure-cp/tenure/api"
)

// streamPatience is how long streams stay with a server that has lost its store. Every server ends its streams
// when etcd elects a leader, and a fleet that moved then would cost a connection and a write for each member.
const streamPatience = 2 * time.Second

// stream tells its link how it fares.
type stream struct {
	grpc.ClientStream
	link *Link
	ctx  context.Context
}

func (s *stream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if err == nil {
		s.link.refusedSince.Store(nil)
		return nil
	}
	if api.ReasonOf(err) == api.ReasonStoreUnavailable && s.link.noteRefusedStream() < streamPatience {
		return err
	}
	return s.link.handleError(s.ctx, err)
}

// noteRefusedStream returns how long the link's streams have been refused.
func (l *Link) noteRefusedStream() time.Duration {
	if since := l.refusedSince.Load(); since != nil {
		return time.Since(*since)
	}
	l.refusedSince.Store(new(time.Now()))
	return 0
}
