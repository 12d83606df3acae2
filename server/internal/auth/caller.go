// Package auth knows who is calling, and what they may do.
//
// One table gives each gRPC method its rule, and a method that is not in it is
// refused. REST calls reach the same interceptors with their client's credentials.
// Nothing here logs a credential, or quotes one in an error.
package auth

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
)

// Each kind of identity has a prefix that no other kind's names can start with.
const (
	tokenPrefix          = "token:"
	commonNamePrefix     = "cn:"
	spiffePrefix         = "spiffe://"
	serviceAccountPrefix = "system:serviceaccount:"
)

// The metadata in which the REST gateway passes on what it knows of its client.
// grpc-gateway itself passes on the Authorization header.
const (
	hostKey        = "tenure-gateway-host-bin"
	certificateKey = "tenure-gateway-certificate-bin"
)

// Caller is who made a call.
type Caller struct {
	// Name is the caller's identity, such as "token:alice", or its host if the call was not authenticated.
	Name string

	token *digest // set if a token from a file named the caller
}

type callerKey struct{}

// CallerFrom returns the caller of a gRPC call, which for REST is the HTTP client.
func CallerFrom(ctx context.Context) Caller {
	if caller, ok := ctx.Value(callerKey{}).(Caller); ok {
		return caller
	}
	return Caller{Name: originOfCall(ctx).host}
}

// Forward returns the metadata with which the REST gateway passes its client on.
// The gateway must turn no header into metadata of the same keys.
func Forward(_ context.Context, r *http.Request) metadata.MD {
	from := originOfRequest(r)
	return metadata.Pairs(hostKey, from.host, certificateKey, from.certificate)
}

// IsGateway reports whether addr is an end of the gateway's in-memory pipe, which no socket can be.
func IsGateway(addr net.Addr) bool { return addr.Network() == "bufconn" }

// origin is where a call comes from, and the credentials that it carries.
type origin struct {
	host          string
	certificate   string // the identity in a verified client certificate
	authorization []string
}

func originOfRequest(r *http.Request) origin {
	return origin{host: hostOf(r.RemoteAddr), certificate: identityIn(r.TLS), authorization: r.Header.Values("Authorization")}
}

func originOfCall(ctx context.Context) origin {
	from := origin{authorization: metadata.ValueFromIncomingContext(ctx, "authorization")}
	remote, ok := peer.FromContext(ctx)
	if !ok {
		return from
	}
	// Any client can send the gateway's metadata, so it counts only on the gateway's own connection.
	if IsGateway(remote.Addr) {
		from.host = soleValue(ctx, hostKey)
		from.certificate = soleValue(ctx, certificateKey)
		return from
	}
	from.host = hostOf(remote.Addr.String())
	if info, ok := remote.AuthInfo.(credentials.TLSInfo); ok {
		from.certificate = identityIn(&info.State)
	}
	return from
}

func soleValue(ctx context.Context, key string) string {
	if values := metadata.ValueFromIncomingContext(ctx, key); len(values) == 1 {
		return values[0]
	}
	return ""
}

// identityIn returns a verified certificate's SPIFFE ID, or else its common name.
// One with several SPIFFE IDs is no valid SVID, and names nobody.
func identityIn(state *tls.ConnectionState) string {
	if state == nil || len(state.VerifiedChains) == 0 {
		return ""
	}
	leaf := state.VerifiedChains[0][0]
	var id string
	for _, uri := range leaf.URIs {
		if uri.Scheme != "spiffe" {
			continue
		}
		if id != "" {
			return ""
		}
		id = uri.String()
	}
	if id == "" && leaf.Subject.CommonName != "" {
		return commonNamePrefix + leaf.Subject.CommonName
	}
	return id
}

func hostOf(addr string) string {
	if host, _, err := net.SplitHostPort(addr); err == nil {
		return host
	}
	return addr
}
