// Package kubetest runs a real kube-apiserver on loopback, for Tenure's own tests and
// benchmarks. It has RBAC and admission, but no nodes, and no controllers unless they are asked for.
package kubetest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/tenure-cp/tenure/store/embedded"
	"github.com/tenure-cp/tenure/test/freeport"
)

const startTimeout = 3 * time.Minute

// Config says how to run the API server. Its zero value suits tests.
type Config struct {
	// EtcdEndpoint is the HOST:PORT of the etcd to use. If empty, one runs in this process, without fsync.
	EtcdEndpoint string
	// Args are further flags for kube-apiserver.
	Args []string
}

// Cluster is a running API server.
type Cluster struct {
	dir    string
	admin  *rest.Config
	etcd   *embedded.Etcd
	cmd    *exec.Cmd
	exited chan struct{}

	controllers *exec.Cmd
}

// Start returns once the API server is ready. That takes seconds, so share one
// between a package's tests, and give each a namespace. ctx bounds the start alone.
func Start(ctx context.Context, cfg Config) (*Cluster, error) {
	binary, err := Program(ctx, apiServer)
	if err != nil {
		return nil, err
	}
	for tries := 1; ; tries++ {
		c := &Cluster{}
		if c.dir, err = os.MkdirTemp("", "kubetest"); err != nil {
			return nil, err
		}
		if err = c.start(ctx, binary, cfg); err == nil {
			return c, nil
		}
		c.Stop()
		// The port was free when it was chosen, but anyone could take it before kube-apiserver did.
		if tries == 3 || !strings.Contains(err.Error(), "address already in use") {
			return nil, fmt.Errorf("start %s: %w", apiServer, err)
		}
	}
}

func (c *Cluster) start(ctx context.Context, binary string, cfg Config) (err error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if cfg.EtcdEndpoint == "" {
		if c.etcd, err = embedded.Start(ctx, embedded.Config{Dir: c.file("etcd"), Listen: "127.0.0.1:0", UnsafeNoSync: true}); err != nil {
			return err
		}
		cfg.EtcdEndpoint = c.etcd.Endpoint()
	}
	port, err := freePort()
	if err != nil {
		return err
	}
	if err := c.writeCredentials(port); err != nil {
		return err
	}
	log, err := os.Create(c.file("log"))
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := exec.Command(binary, append([]string{
		"--etcd-servers=http://" + cfg.EtcdEndpoint,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + port,
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/16",
		"--cert-dir=" + c.dir, "--tls-cert-file=" + c.file("tls.crt"), "--tls-private-key-file=" + c.file("tls.key"),
		"--token-auth-file=" + c.file("tokens.csv"), "--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + c.file("tls.key"), "--service-account-signing-key-file=" + c.file("tls.key"),
		"--disable-admission-plugins=ServiceAccount", // no controller makes the default one
	}, cfg.Args...)...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, dieWithParent()
	if err := cmd.Start(); err != nil {
		return err
	}
	c.cmd, c.exited = cmd, make(chan struct{})
	go func() {
		_ = cmd.Wait() // Its log says more than its exit code.
		close(c.exited)
	}()
	return c.awaitReady(ctx)
}

func (c *Cluster) file(name string) string { return filepath.Join(c.dir, name) }

func freePort() (string, error) {
	addr, err := freeport.Addr()
	if err != nil {
		return "", err
	}
	_, port, err := net.SplitHostPort(addr)
	return port, err
}

func (c *Cluster) writeCredentials(port string) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return err
	}
	c.admin = &rest.Config{
		Host: "https://127.0.0.1:" + port, BearerToken: rand.Text(), QPS: -1,
		TLSClientConfig: rest.TLSClientConfig{CAData: certificate},
	}
	return errors.Join(
		cert.WriteCert(c.file("tls.crt"), certificate),
		keyutil.WriteKey(c.file("tls.key"), key),
		os.WriteFile(c.file("tokens.csv"), []byte(c.admin.BearerToken+",admin,admin,system:masters\n"), 0o600),
	)
}

func (c *Cluster) awaitReady(ctx context.Context) error {
	client, err := rest.HTTPClientFor(c.admin)
	if err != nil {
		return err
	}
	defer client.CloseIdleConnections()
	for {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.admin.Host+"/readyz", nil)
		if err != nil {
			return err
		}
		if resp, err := client.Do(req); err == nil {
			if resp.Body.Close(); resp.StatusCode == http.StatusOK {
				return nil
			}
		}
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-c.exited:
		case <-ctx.Done():
		}
		log, _ := os.ReadFile(c.file("log"))
		return fmt.Errorf("it did not become ready; its log ends:\n%s", log[max(0, len(log)-4000):])
	}
}

// RESTConfig returns a new config for a cluster administrator, with no client-side rate limit.
func (c *Cluster) RESTConfig() *rest.Config { return rest.CopyConfig(c.admin) }

// WriteKubeconfig writes a kubeconfig for the holder of a bearer token, or for the administrator if it is empty.
func (c *Cluster) WriteKubeconfig(path, token string) error {
	if token == "" {
		token = c.admin.BearerToken
	}
	const name = "kubetest"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: c.admin.Host, CertificateAuthorityData: c.admin.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}

// StartControllers runs the named controllers of kube-controller-manager, such as "garbage-collector-controller". Call it once.
func (c *Cluster) StartControllers(ctx context.Context, names ...string) error {
	binary, err := Program(ctx, controllerManager)
	if err != nil {
		return err
	}
	if err := c.WriteKubeconfig(c.file("kubeconfig"), ""); err != nil {
		return err
	}
	cmd := exec.Command(binary, "--kubeconfig="+c.file("kubeconfig"), "--controllers="+strings.Join(names, ","),
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=200", "--horizontal-pod-autoscaler-sync-period=1s")
	cmd.SysProcAttr = dieWithParent()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w", controllerManager, err)
	}
	c.controllers = cmd
	return nil
}

// Stop ends the API server and its controllers, and removes its files.
func (c *Cluster) Stop() {
	if c.controllers != nil {
		_ = c.controllers.Process.Kill() // It fails only if the process has ended.
		_ = c.controllers.Wait()
	}
	if c.cmd != nil {
		_ = c.cmd.Process.Kill() // It fails only if the process has ended.
		<-c.exited
	}
	if c.etcd != nil {
		c.etcd.Close()
	}
	_ = os.RemoveAll(c.dir) // It is in the temporary folder.
}
