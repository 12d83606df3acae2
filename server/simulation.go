//go:build simulation

package server

import (
	"context"
	"net"

	"github.com/tenure-cp/tenure/store"
)

// Simulate is [Server.Run] on a store's backend and on listeners that the simulator provides.
func (s *Server) Simulate(ctx context.Context, storage store.Config, grpcListener, httpListener net.Listener) error {
	storage.Prefix, storage.Logger = s.cfg.EtcdPrefix, s.cfg.Logger
	storage.KeepFormat = s.cfg.KeepFormat
	st, err := store.Open(ctx, storage)
	if err != nil {
		return err
	}
	return s.serve(ctx, st, grpcListener, httpListener)
}
