package gateway

import (
	"context"
	"net/http"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"

	"github.com/tenure-cp/tenure/api"
)

// methodFinder says which methods a path takes. The runtime keeps its routes to
// itself, so this is a second mux with the same routes, which only notes a match.
type methodFinder struct{ mux *runtime.ServeMux }

// match is the ResponseWriter of a methodFinder's mux. Nothing is written to it.
type match struct {
	http.ResponseWriter
	found bool
}

func newMethodFinder(cfg Config) (methodFinder, error) {
	note := func(w http.ResponseWriter, _ *http.Request, _ map[string]string) {
		if m, ok := w.(*match); ok {
			m.found = true
		}
	}
	mux, err := newMux(cfg,
		runtime.WithMiddlewares(func(runtime.HandlerFunc) runtime.HandlerFunc { return note }),
		runtime.WithErrorHandler(func(context.Context, *runtime.ServeMux, runtime.Marshaler, http.ResponseWriter, *http.Request, error) {
		}),
	)
	return methodFinder{mux}, err
}

func (f methodFinder) methods(r *http.Request) []string {
	var methods []string
	for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodDelete} {
		var m match
		f.mux.ServeHTTP(&m, &http.Request{Method: method, URL: r.URL})
		if m.found {
			methods = append(methods, method)
		}
	}
	return methods
}

func (f methodFinder) handleRoutingError(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, r *http.Request, _ int) {
	methods := f.methods(r)
	if len(methods) == 0 {
		writeError(w, api.Errorf(api.ReasonNotFound, "there is no route %q; /openapi.json lists the routes", clip(r.URL.Path)))
		return
	}
	refuseMethod(w, r, methods)
}

func refuseMethod(w http.ResponseWriter, r *http.Request, methods []string) {
	w.Header().Set("Allow", strings.Join(methods, ", "))
	writeStatus(w, http.StatusMethodNotAllowed,
		api.Invalid("method", "%s does not work on %q; use %s", clip(r.Method), clip(r.URL.Path), strings.Join(methods, " or ")))
}
