package server

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// EtcdAccess is how a server proves itself to an etcd cluster. Its zero value is no TLS and no login.
type EtcdAccess struct {
	// CACertFile holds the CAs to trust. It turns TLS on, as does an https:// endpoint.
	CACertFile string
	// CertFile and KeyFile hold a client certificate, and are read again for each connection.
	CertFile, KeyFile string
	// Username and PasswordFile name an etcd user.
	Username, PasswordFile string
}

func (a EtcdAccess) usesTLS() bool { return a.CACertFile != "" || a.CertFile != "" }

func (a EtcdAccess) validate(endpoints []string) error {
	switch {
	case len(endpoints) == 0 && a != EtcdAccess{}:
		return errors.New("the embedded etcd takes no certificate or password; give --etcd-endpoints, or leave them out")
	case (a.CertFile == "") != (a.KeyFile == ""):
		return errors.New("--etcd-cert and --etcd-key go together; give both")
	case (a.Username == "") != (a.PasswordFile == ""):
		return errors.New("--etcd-username and --etcd-password-file go together; give both")
	case a.usesTLS() && slices.ContainsFunc(endpoints, func(e string) bool { return strings.HasPrefix(e, "http://") }):
		return errors.New("an http:// address in --etcd-endpoints would turn TLS off; write https://, or only host:port")
	}
	return nil
}

// apply reads the files into an etcd client's config.
func (a EtcdAccess) apply(config *clientv3.Config) (err error) {
	if a.usesTLS() {
		info := transport.TLSInfo{TrustedCAFile: a.CACertFile, CertFile: a.CertFile, KeyFile: a.KeyFile}
		if config.TLS, err = info.ClientConfig(); err != nil {
			return fmt.Errorf("cannot use --etcd-cacert, --etcd-cert or --etcd-key: %w", err)
		}
	}
	if a.PasswordFile != "" {
		text, err := os.ReadFile(a.PasswordFile)
		if err != nil {
			return fmt.Errorf("cannot read --etcd-password-file: %w", err)
		}
		config.Username = a.Username
		config.Password = strings.TrimRight(strings.TrimPrefix(string(text), "\ufeff"), "\r\n")
	}
	return nil
}
