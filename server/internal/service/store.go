package service

import (
	"context"

	"google.golang.org/grpc"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

type wholeStore struct {
	tenurev1.UnimplementedStoreServiceServer
	handler
}

func (s *wholeStore) GetStatus(ctx context.Context, req *tenurev1.GetStatusRequest) (*tenurev1.GetStatusResponse, error) {
	var c check
	if agents := req.GetAgents(); len(agents) > 0 {
		c.count("agents", len(agents), api.MaxPageSize)
	}
	for _, agent := range req.GetAgents() {
		c.add(api.ValidateAgentName("agents", agent))
	}
	if c.err != nil {
		return nil, c.err
	}
	status, err := s.engine.Status(ctx, req.GetAgents(), req.GetWithAspects())
	return &tenurev1.GetStatusResponse{Status: status}, s.toStatus(ctx, err)
}

func (s *wholeStore) Backup(_ *tenurev1.BackupRequest, stream grpc.ServerStreamingServer[tenurev1.BackupResponse]) error {
	return s.toStatus(stream.Context(), s.engine.Backup(stream.Context(), stream.Send))
}
