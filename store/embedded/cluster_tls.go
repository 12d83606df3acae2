package embedded

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"go.etcd.io/etcd/client/pkg/v3/tlsutil"
	"go.etcd.io/etcd/client/pkg/v3/transport"
)

func (c Cluster) usesTLS() bool { return c.CertFile != "" }

func (c Cluster) validateTLS(self peer, addresses []string) error {
	if (c.KeyFile != "") != c.usesTLS() || (c.CACertFile != "") != c.usesTLS() {
		return errors.New("--peer-cert, --peer-key and --peer-cacert go together; give all three")
	}
	if c.usesTLS() {
		return c.verifyCertificate(self)
	}
	for _, address := range addresses {
		host, _ := hostOf(address)
		ip, _ := netip.ParseAddr(host)
		if !ip.IsLoopback() && !strings.EqualFold(host, "localhost") {
			return fmt.Errorf("the peer address %s is beyond loopback, where others could read and write the whole store; give --peer-cert, --peer-key and --peer-cacert", address)
		}
	}
	return nil
}

// verifyCertificate checks what the other nodes will check. They could only report a failed handshake.
func (c Cluster) verifyCertificate(self peer) error {
	pair, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
	if err != nil {
		return fmt.Errorf("--peer-cert %s and --peer-key %s are not a certificate and its key in PEM: %w", c.CertFile, c.KeyFile, err)
	}
	roots, err := tlsutil.NewCertPool([]string{c.CACertFile})
	if err != nil {
		return fmt.Errorf("--peer-cacert %s is not a file of certificates in PEM: %w", c.CACertFile, err)
	}
	host, _ := hostOf(self.Address)
	options := x509.VerifyOptions{DNSName: host, Roots: roots, Intermediates: x509.NewCertPool()}
	for _, der := range pair.Certificate[1:] {
		intermediate, err := x509.ParseCertificate(der)
		if err != nil {
			return fmt.Errorf("--peer-cert %s has a damaged chain: %w", c.CertFile, err)
		}
		options.Intermediates.AddCert(intermediate)
	}
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		options.KeyUsages = []x509.ExtKeyUsage{usage}
		if _, err := pair.Leaf.Verify(options); err != nil {
			return fmt.Errorf("the other nodes would refuse --peer-cert %s: %w; give one for %s, signed by --peer-cacert, and good for both servers and clients", c.CertFile, err, host)
		}
	}
	return nil
}

// tlsInfo has etcd read the certificate and its key again for each connection.
func (c Cluster) tlsInfo() transport.TLSInfo {
	// etcd would match a caller's certificate to its source address, which fails behind NAT and Services.
	return transport.TLSInfo{CertFile: c.CertFile, KeyFile: c.KeyFile, TrustedCAFile: c.CACertFile, SkipClientSANVerify: true}
}

// urlOf returns the URL of the peer port at an address.
func (c Cluster) urlOf(address string) *url.URL {
	if c.usesTLS() {
		return &url.URL{Scheme: "https", Host: address}
	}
	return &url.URL{Scheme: "http", Host: address}
}
