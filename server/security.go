package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"regexp"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/tenure-cp/tenure/server/internal/audit"
	"github.com/tenure-cp/tenure/server/internal/auth"
	"github.com/tenure-cp/tenure/server/internal/gateway"
	"github.com/tenure-cp/tenure/server/internal/reload"
)

var hostPattern = regexp.MustCompile(`^(\*|(\*\.)?[\w-]+(\.[\w-]+)*\.?)$`)

// security is what guards both ports.
type security struct {
	gate   *auth.Gate
	audit  *audit.Log                // nil without one
	tls    *reload.Value[tls.Config] // nil without TLS
	hosts  []string
	logger *slog.Logger
}

func (c Config) validateSecurity() error {
	switch {
	case (c.TLSCertFile == "") != (c.TLSKeyFile == ""):
		return errors.New("--tls-cert and --tls-key go together; give both")
	case c.TLSClientCAFile != "" && c.TLSCertFile == "":
		return errors.New("--tls-client-ca needs TLS; give --tls-cert and --tls-key too")
	case c.TLSClientCAFile != "" && c.AuthConfigFile == "":
		return errors.New("--tls-client-ca alone keeps nobody out; give --auth-config too, to say what each certificate may do")
	}
	for _, host := range c.AllowedHosts {
		if !hostPattern.MatchString(host) {
			return fmt.Errorf("--allowed-hosts %q is not a host name; write tenure.example.org, *.example.org or *, with no scheme or port", host)
		}
	}
	return nil
}

// mayLeaveLoopback reports whether the server is either guarded or meant not to be.
func (c Config) mayLeaveLoopback() bool {
	return c.Insecure || c.TLSCertFile != "" && c.AuthConfigFile != ""
}

func newSecurity(cfg Config) (s security, err error) {
	s = security{hosts: cfg.hosts(), logger: cfg.Logger}
	if cfg.TLSCertFile != "" {
		if s.tls, err = reload.New(cfg.loadTLS); err != nil {
			return security{}, err
		}
	}
	if cfg.AuditLogFile != "" {
		if s.audit, err = audit.New(cfg.AuditLogFile, cfg.Logger); err != nil {
			return security{}, err
		}
	}
	s.gate, err = auth.New(auth.Config{File: cfg.AuthConfigFile, ClientCertificates: cfg.TLSClientCAFile != "", Logger: cfg.Logger, Audit: s.audit})
	return s, err
}

// hosts returns the names that a server without authentication goes by.
func (c Config) hosts() []string {
	hosts := slices.Concat(c.AllowedHosts, []string{"*.localhost"})
	if !c.Insecure {
		return hosts
	}
	// Containers and Services go by such names, and nobody can register one.
	hosts = append(hosts, gateway.BareNames, "*.svc", "*.local", "*.internal")
	if host, _, err := net.SplitHostPort(c.HTTPListen); err == nil {
		hosts = append(hosts, host)
	}
	if host, err := os.Hostname(); err == nil {
		hosts = append(hosts, host)
	}
	return hosts
}

// authenticationOptions returns the gRPC options that establish who is calling.
func (s security) authenticationOptions() []grpc.ServerOption {
	options := s.gate.Authenticate()
	if s.tls != nil {
		options = append(options, grpc.Creds(portCredentials{credentials.NewTLS(reloadingTLS(s.tls))}))
	}
	return options
}

// secureHTTP puts TLS, if there is any, on the HTTP port.
func (s security) secureHTTP(listener net.Listener) net.Listener {
	if s.tls == nil {
		return listener
	}
	return tls.NewListener(listener, reloadingTLS(s.tls))
}

// run follows the files until ctx ends.
func (s security) run(ctx context.Context) error {
	var followers sync.WaitGroup
	followers.Go(func() { s.gate.Run(ctx) })
	if s.tls != nil {
		followers.Go(func() { s.tls.Run(ctx, s.logger, "TLS certificates") })
	}
	<-ctx.Done()
	followers.Wait()
	return nil
}
