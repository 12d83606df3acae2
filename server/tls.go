package server

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"

	"google.golang.org/grpc/credentials"

	"github.com/tenure-cp/tenure/server/internal/auth"
	"github.com/tenure-cp/tenure/server/internal/reload"
)

// loadTLS returns the settings for a handshake on either port.
func (c Config) loadTLS(read reload.ReadFunc) (*tls.Config, error) {
	certificate, err := read(c.TLSCertFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert: %w", err)
	}
	key, err := read(c.TLSKeyFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-key: %w", err)
	}
	pair, err := tls.X509KeyPair(withoutBOM(certificate), withoutBOM(key))
	if err != nil {
		return nil, fmt.Errorf("--tls-cert %s and --tls-key %s are not a certificate and its key in PEM: %w", c.TLSCertFile, c.TLSKeyFile, err)
	}
	// A resumed session would outlast the certificates that it began with.
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
	if c.TLSClientCAFile == "" {
		return config, nil
	}
	authorities, err := read(c.TLSClientCAFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-client-ca: %w", err)
	}
	// Probes and callers with tokens have no certificate.
	config.ClientAuth, config.ClientCAs = tls.VerifyClientCertIfGiven, x509.NewCertPool()
	if !config.ClientCAs.AppendCertsFromPEM(withoutBOM(authorities)) {
		return nil, fmt.Errorf("--tls-client-ca %s holds no certificate; give a PEM file with those of the authorities that sign clients'", c.TLSClientCAFile)
	}
	return config, nil
}

func withoutBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\ufeff")) }

// reloadingTLS returns a config that gives each handshake the latest settings.
func reloadingTLS(settings *reload.Value[tls.Config]) *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return settings.Get(), nil }}
}

// portCredentials is TLS for all but the gateway's pipe, which never leaves the process.
type portCredentials struct {
	credentials.TransportCredentials
}

func (c portCredentials) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if auth.IsGateway(conn.RemoteAddr()) {
		return conn, nil, nil
	}
	return c.TransportCredentials.ServerHandshake(conn)
}

func (c portCredentials) Clone() credentials.TransportCredentials {
	return portCredentials{c.TransportCredentials.Clone()}
}
