package server

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// authority signs certificates for 127.0.0.1.
type authority struct{ tls.Certificate }

func newAuthority(t *testing.T) authority { return authority{authority{}.issue(t, rand.Text())} }

func (a authority) issue(t *testing.T, commonName string, uris ...string) tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: commonName}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), BasicConstraintsValid: true, IsCA: a.Leaf == nil,
	}
	for _, uri := range uris {
		template.URIs = append(template.URIs, must(url.Parse(uri))(t))
	}
	if template.IsCA {
		a.Leaf, a.PrivateKey = template, key
	}
	der := must(x509.CreateCertificate(rand.Reader, template, a.Leaf, key.Public(), a.PrivateKey))(t)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: must(x509.ParseCertificate(der))(t)}
}

// install writes a new server certificate and the authority's own to the files that cfg names.
func (a authority) install(t *testing.T, cfg Config) {
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	pair := a.issue(t, "server")
	write(t, cfg.TLSCertFile, encode("CERTIFICATE", pair.Leaf.Raw))
	write(t, cfg.TLSKeyFile, encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))(t)))
	write(t, cfg.TLSClientCAFile, encode("CERTIFICATE", a.Leaf.Raw))
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, isTrue func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !isTrue(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func TestCertificatesAreReloadedOnBothPorts(t *testing.T) {
	t.Parallel()
	w := newGuarded(t)
	old := w.ca.issue(t, "admin")
	connected := w.withCertificate(old)
	connected.expect("ListAgents", "", "")

	write(t, w.cfg.TLSKeyFile, "half a key")
	eventually(t, "the bad key is logged", func() bool { return strings.Contains(w.log.String(), "former ones stay") })
	w.withCertificate(old).expect("ListAgents", "", "")

	w.ca = newAuthority(t)
	w.ca.install(t, w.cfg)
	eventually(t, "the new files are loaded", func() bool { return strings.Contains(w.log.String(), "msg=reloaded") })
	w.withCertificate(w.ca.issue(t, "admin")).expect("ListAgents", "", "")

	if _, err := tenurev1.NewAgentServiceClient(connected.conn).ListAgents(t.Context(), &tenurev1.ListAgentsRequest{}); err != nil {
		t.Errorf("an open connection did not outlast the rotation: %v", err)
	}
	former := w.withCertificate(old)
	if _, err := tenurev1.NewAgentServiceClient(former.conn).ListAgents(t.Context(), &tenurev1.ListAgentsRequest{}); err == nil {
		t.Error("gRPC took a certificate of the former authority")
	}
	if reply, err := former.http.Get("https://" + w.server.HTTPAddr() + "/v1/agents"); err == nil {
		reply.Body.Close()
		t.Errorf("REST took a certificate of the former authority: %s", reply.Status)
	}
}

func TestSecuritySettingsThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	good := guardedConfig(t, newAuthority(t))
	good.DataDir, good.GRPCListen = "unused", ":7420" // New listens on nothing.
	for name, c := range map[string]struct {
		change func(*Config)
		want   string
	}{
		"TLS and roles":       {func(*Config) {}, ""},
		"TLS alone":           {func(c *Config) { c.AuthConfigFile, c.TLSClientCAFile = "", "" }, "--insecure"},
		"roles alone":         {func(c *Config) { c.TLSCertFile, c.TLSKeyFile, c.TLSClientCAFile = "", "", "" }, "--insecure"},
		"no key":              {func(c *Config) { c.TLSKeyFile = "" }, "go together"},
		"CA without TLS":      {func(c *Config) { c.TLSCertFile, c.TLSKeyFile = "", "" }, "needs TLS"},
		"CA without roles":    {func(c *Config) { c.AuthConfigFile = "" }, "keeps nobody out"},
		"another's key":       {func(c *Config) { c.TLSCertFile = c.TLSClientCAFile }, "not a certificate and its key"},
		"a key for a CA":      {func(c *Config) { c.TLSClientCAFile = c.TLSKeyFile }, "holds no certificate"},
		"missing certificate": {func(c *Config) { c.TLSCertFile = filepath.Join(t.TempDir(), "x") }, "--tls-cert: open"},
		"host with a port":    {func(c *Config) { c.AllowedHosts = []string{"a.example:7421"} }, "--allowed-hosts"},
	} {
		cfg := good
		c.change(&cfg)
		if _, err := New(cfg); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: New = %v, want %q", name, err, c.want)
		}
	}
}

func TestAnOpenServerRefusesAForeignHost(t *testing.T) {
	t.Parallel()
	cfg := embeddedConfig(t)
	strict, _ := start(t, cfg)
	cfg.DataDir, cfg.Insecure, cfg.AllowedHosts = t.TempDir(), true, []string{"Tenure.example.org", "*.example.net"}
	insecure, _ := start(t, cfg)
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for host, want := range map[string][2]bool{
		"localhost:7421": {true, true}, "127.0.0.1": {true, true}, "[::1]:7421": {true, true}, "192.0.2.1:80": {true, true},
		"tenure:7421": {false, true}, "tenure.ops.svc": {false, true}, "tenure.ops.svc.cluster.local.": {false, true},
		"tenure.EXAMPLE.org": {false, true}, "a.example.net": {false, true},
		"other.example.org": {}, "anexample.net": {}, "localhost.example.com": {}, "127.0.0.1.example.com": {},
	} {
		for i, s := range []*Server{strict, insecure} {
			for path, served := range map[string]bool{"/v1/agents": want[i], "/healthz": true, "/readyz": true} {
				request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+s.HTTPAddr()+path, nil))(t)
				request.Host = host
				reply := must(client.Do(request))(t) //nolint:bodyclose // reasonIn closes it
				if got := reasonIn(t, reply); served && got != "" || !served && got != api.ReasonPermissionDenied {
					t.Errorf("%s as %s, insecure=%t: got %q, want served=%t", path, host, i == 1, got, served)
				}
			}
		}
	}
}
