package command

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"strings"
)

// adviceOnTLS gives the next step if a server is there, and the two ends disagree. gRPC passes on only the failure's text.
func (c *Connection) adviceOnTLS(failure string) string {
	plain := !c.credentials.TLS && c.credentials.CACertFile == "" && c.credentials.CertFile == ""
	switch {
	case strings.Contains(failure, "x509: "):
		return "give --cacert the CA that signed the server's certificate, and --endpoints a name that is in it"
	case strings.Contains(failure, "remote error: tls: "):
		return "give a --cert that is current, and signed by the server's --tls-client-ca"
	case strings.Contains(failure, "does not look like a TLS handshake"):
		return "the server has no TLS, so leave out --tls, --cacert and --cert"
	case plain && strings.Contains(failure, "error reading server preface"):
		return "if the server has TLS, give --cacert or --tls; otherwise check that --endpoints names its gRPC port"
	default:
		return ""
	}
}

// TLSMismatch reports whether the latest call reached a server, and the two ends disagree about TLS.
func (c *Connection) TLSMismatch(ctx context.Context) bool {
	failure := c.unanswered.Load().Message()
	if c.adviceOnTLS(failure) == "" {
		return false
	}
	if strings.Contains(failure, "tls: ") {
		return true
	}
	// A server with TLS hangs up on a client without it, but so does a proxy whose server is down.
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return slices.ContainsFunc(c.endpoints, func(endpoint string) bool { return speaksTLS(ctx, endpoint) })
}

func speaksTLS(ctx context.Context, endpoint string) bool {
	conn, err := new(tls.Dialer).DialContext(ctx, "tcp", endpoint)
	if err == nil {
		_ = conn.Close()
		return true
	}
	_, showedCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	return showedCertificate
}
