package gateway

import (
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/server/internal/auth"
)

var errCrossOrigin = api.Errorf(api.ReasonPermissionDenied, "the request comes from another site, whose pages may not write here; call Tenure from a program instead")

// requireReader turns away a caller with no role before its body is read. The
// gRPC interceptors then decide, just as they do for a direct call.
func requireReader(gate *auth.Gate) runtime.Middleware {
	return func(next runtime.HandlerFunc) runtime.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request, params map[string]string) {
			if isProbe(r) || admit(w, r, gate, auth.Reader) {
				next(w, r, params)
			}
		}
	}
}

func admit(w http.ResponseWriter, r *http.Request, gate *auth.Gate, role auth.Role) bool {
	err := gate.CheckHTTP(r, rpcName(r), role)
	if err != nil {
		refuseUnread(w, r, withReason(err))
	}
	return err == nil
}

func isProbe(r *http.Request) bool { return r.URL.Path == "/healthz" || r.URL.Path == "/readyz" }

// guardBrowsers stops other sites' pages from calling the server through a visitor's browser.
//
// It refuses cross-origin writes. A body of any content type is read as JSON, so a browser would send
// one without a preflight request. A server without authentication also refuses host names that it does
// not know. Otherwise a site could point its own name here (DNS rebinding), and count as the same origin.
func guardBrowsers(cfg Config, next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		switch {
		case origins.Check(r) != nil:
			writeError(w, errCrossOrigin)
		case !cfg.Gate.Authenticates() && !isProbe(r) && !knownHost(r.Host, cfg.Hosts):
			refusal := api.Errorf(api.ReasonPermissionDenied,
				"this server has no authentication, and does not go by the name %q; use its IP address, or add the name to its --allowed-hosts", clip(r.Host))
			refusal.Field = "Host" // tells the dashboard that no token would help
			writeError(w, refusal)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// knownHost accepts the given names, and also localhost and IP addresses, which no other site can use as its name.
func knownHost(header string, hosts []string) bool {
	host, _, err := net.SplitHostPort(header)
	if err != nil {
		host = strings.Trim(header, "[]")
	}
	if _, err := netip.ParseAddr(host); err == nil || host == "" {
		return true
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	return host == "localhost" || slices.ContainsFunc(hosts, func(pattern string) bool {
		if pattern == BareNames {
			return !strings.Contains(host, ".")
		}
		suffix, wild := strings.CutPrefix(strings.ToLower(strings.TrimSuffix(pattern, ".")), "*")
		return host == suffix || wild && strings.HasSuffix(host, suffix)
	})
}

// BareNames stands in [Config.Hosts] for every name without a dot.
const BareNames = "<bare>"
