package agentclient

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/tenure-cp/tenure/api"
)

// tokenMaxAge is how long a token is used before its file is read again.
const tokenMaxAge = 5 * time.Second

// credentialOptions reads every file once, so that a bad one fails [New] and not the first call.
func (c Config) credentialOptions() (options []grpc.DialOption, err error) {
	secure := c.TLS || c.CACertFile != "" || c.CertFile != "" || c.KeyFile != ""
	if secure {
		config, err := c.loadTLS()
		if err != nil {
			return nil, err
		}
		options = append(options, grpc.WithTransportCredentials(reloadingTLS{credentials.NewTLS(config), c}))
	}
	if c.TokenFile == "" {
		return options, nil
	}
	for _, endpoint := range c.Endpoints {
		if !secure && !isLoopback(endpoint) {
			return nil, api.Invalid("token-file", "would be sent to %s unencrypted; turn TLS on, or give a CA certificate", endpoint)
		}
	}
	token := &bearerToken{file: c.TokenFile}
	if _, err := token.GetRequestMetadata(context.Background()); err != nil {
		return nil, err
	}
	return append(options, grpc.WithPerRPCCredentials(token)), nil
}

func isLoopback(endpoint string) bool {
	host, _, _ := net.SplitHostPort(endpoint)
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

func (c Config) loadTLS() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CACertFile != "" {
		pem, err := os.ReadFile(c.CACertFile)
		if err != nil {
			return nil, api.Invalid("cacert", "cannot be read: %v", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(withoutBOM(pem)) {
			return nil, api.Invalid("cacert", "%s holds no certificate; give a PEM file", c.CACertFile)
		}
	}
	if c.CertFile == "" && c.KeyFile == "" {
		return config, nil
	}
	if c.CertFile == "" || c.KeyFile == "" {
		return nil, api.Invalid("cert", "and its key go together; give both")
	}
	pair, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
	if err != nil {
		return nil, api.Invalid("cert", "%s cannot be used with the key %s: %v", c.CertFile, c.KeyFile, err)
	}
	// Sent even if the server's list of CAs lacks its issuer, so that the server can say what is wrong.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	return config, nil
}

func withoutBOM(text []byte) []byte { return []byte(strings.TrimPrefix(string(text), "\ufeff")) }

// reloadingTLS reads the files for each new connection. While they are unusable, as
// they may be halfway through a rotation, it uses those that it read first.
type reloadingTLS struct {
	credentials.TransportCredentials
	config Config
}

func (r reloadingTLS) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if config, err := r.config.loadTLS(); err == nil {
		return credentials.NewTLS(config).ClientHandshake(ctx, authority, conn)
	}
	return r.TransportCredentials.ClientHandshake(ctx, authority, conn)
}

func (r reloadingTLS) Clone() credentials.TransportCredentials {
	return reloadingTLS{r.TransportCredentials.Clone(), r.config}
}

// bearerToken follows a file that may be replaced, as a service account's token is.
type bearerToken struct {
	file string

	mu     sync.Mutex
	header map[string]string
	read   time.Time
}

func (b *bearerToken) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.read) < tokenMaxAge {
		return b.header, nil
	}
	token, err := readToken(b.file)
	if err == nil {
		b.header = map[string]string{"authorization": "Bearer " + token}
	} else if b.header == nil {
		return nil, err
	}
	b.read = time.Now()
	return b.header, nil
}

// RequireTransportSecurity is false because [Config.credentialOptions] has made an exception only for loopback.
func (*bearerToken) RequireTransportSecurity() bool { return false }

func readToken(file string) (string, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return "", api.Invalid("token-file", "cannot be read: %v", err)
	}
	token := strings.TrimSpace(string(withoutBOM(text)))
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", api.Invalid("token-file", "%s must hold one token and nothing else, saved as ASCII or UTF-8", file)
	}
	return token, nil
}
