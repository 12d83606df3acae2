package gateway

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
	"sync"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"

	"github.com/tenure-cp/tenure/gen"
)

// rpcNames holds each RPC's name by its route, as in "GET /v1/agents/{name}". The runtime
// names the RPC only after a request's body is read, which is too late for one that is turned away.
var rpcNames = sync.OnceValue(func() map[string]string {
	var document struct {
		Paths map[string]map[string]struct{ OperationID string }
	}
	_ = json.Unmarshal([]byte(gen.OpenAPI()), &document) // It is generated, and a test reads every name.
	names := map[string]string{}
	for path, operations := range document.Paths {
		for verb, operation := range operations {
			_, names[strings.ToUpper(verb)+" "+path], _ = strings.Cut(operation.OperationID, "_")
		}
	}
	return names
})

// rpcName names the RPC that a request is routed to, or else its path.
func rpcName(r *http.Request) string {
	pattern, _ := runtime.HTTPPattern(r.Context())
	return cmp.Or(rpcNames()[r.Method+" "+strings.ReplaceAll(pattern.String(), "=*}", "}")], r.URL.Path)
}
