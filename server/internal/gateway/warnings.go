package gateway

import (
	"context"
	"net/http"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"

	"github.com/tenure-cp/tenure/server/internal/warning"
)

// onlyWarnings picks the metadata of a gRPC reply that goes on as HTTP headers.
func onlyWarnings(key string) (header string, ok bool) { return key, key == warning.Header }

// copyWarnings does the same for a refusal, whose headers the runtime leaves alone.
func copyWarnings(ctx context.Context, w http.ResponseWriter) {
	reply, _ := runtime.ServerMetadataFromContext(ctx)
	for _, value := range reply.HeaderMD[warning.Header] {
		w.Header().Add(warning.Header, value)
	}
}
