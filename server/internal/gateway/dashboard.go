package gateway

import (
	"net/http"

	"github.com/tenure-cp/tenure/server/internal/dashboard"
)

// withDashboard serves the dashboard's files ahead of the API's checks, since a
// browser must load the page before it can ask for a token, or say that its host name is refused.
// The files hold no data. Other paths go to next.
func withDashboard(next http.Handler) (http.Handler, error) {
	routes, err := dashboard.Routes()
	if err != nil {
		return nil, err
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		file, found := routes[r.URL.Path]
		switch {
		case !found:
			next.ServeHTTP(w, r)
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			refuseMethod(w, r, []string{http.MethodGet, http.MethodHead})
		default:
			_ = setWriteDeadline(r.Context(), w, nil) // fails only if the caller has gone
			file.ServeHTTP(w, r)
		}
	}), nil
}
