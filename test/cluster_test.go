package test

import (
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	etcdtls "go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/tenure-cp/tenure/server/servertest"
	"github.com/tenure-cp/tenure/test/freeport"
)

// etcdConfigVariable makes the test binary an etcd member, so that one can be killed.
const etcdConfigVariable = "TEST_ETCD_CONFIG"

// runEtcdMember serves until the test that started it has gone.
func runEtcdMember(configFile string) error {
	cfg, err := embed.ConfigFromFile(configFile)
	if err != nil {
		return err
	}
	if _, err := embed.StartEtcd(cfg); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// etcdCluster is three members that demand a client certificate, and a login with rights to the prefix alone.
type etcdCluster struct {
	t        *testing.T
	dir      string
	addrs    []string
	members  []*exec.Cmd // nil while stopped
	admin    *clientv3.Client
	tls      etcdtls.TLSInfo
	password string // its file
}

func freeAddr(t *testing.T) string {
	addr, err := freeport.Addr()
	must(t, err)
	return addr
}

func startCluster(t *testing.T) *etcdCluster {
	t.Helper()
	c := &etcdCluster{t: t, dir: t.TempDir(), members: make([]*exec.Cmd, 3)}
	var err error
	c.tls, err = etcdtls.SelfCert(zap.NewNop(), c.dir, []string{"127.0.0.1:0"}, 1, x509.ExtKeyUsageClientAuth)
	must(t, err)
	c.tls.TrustedCAFile = c.tls.CertFile
	var peers, cluster []string
	for i := range c.members {
		c.addrs, peers = append(c.addrs, freeAddr(t)), append(peers, "http://"+freeAddr(t))
		cluster = append(cluster, fmt.Sprintf("etcd-%d=%s", i, peers[i]))
	}
	for i := range c.members {
		must(t, os.WriteFile(c.configFile(i), fmt.Appendf(nil, `
name: etcd-%d
data-dir: %q
listen-client-urls: https://%[3]s
advertise-client-urls: https://%[3]s
listen-peer-urls: %[4]s
initial-advertise-peer-urls: %[4]s
initial-cluster: %s
client-transport-security: {cert-file: %[6]q, key-file: %[7]q, trusted-ca-file: %[6]q, client-cert-auth: true}
enable-grpc-gateway: false
bcrypt-cost: 4
log-level: fatal
`, i, c.configFile(i)+".data", c.addrs[i], peers[i], strings.Join(cluster, ","), c.tls.CertFile, c.tls.KeyFile), 0o600))
		c.start(i)
		t.Cleanup(func() { c.stop(i) })
	}

	ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
	defer cancel()
	setup := c.dial("", c.addrs...)
	for _, user := range []string{"root", "tenure"} {
		must(t, errOf(setup.RoleAdd(ctx, user)))
		must(t, errOf(setup.UserAdd(ctx, user, "s3cret")))
		must(t, errOf(setup.UserGrantRole(ctx, user, user)))
	}
	must(t, errOf(setup.RoleGrantPermission(ctx, "tenure", "/tenure/", "/tenure0", clientv3.PermissionType(clientv3.PermReadWrite))))
	must(t, errOf(setup.AuthEnable(ctx)))
	c.admin, c.password = c.dial("root", c.addrs...), filepath.Join(c.dir, "password")
	must(t, os.WriteFile(c.password, []byte("s3cret\r\n"), 0o600))
	return c
}

func (c *etcdCluster) configFile(i int) string { return filepath.Join(c.dir, fmt.Sprint("etcd-", i)) }

func (c *etcdCluster) dial(user string, addrs ...string) *clientv3.Client {
	tls, err := c.tls.ClientConfig()
	must(c.t, err)
	client, err := clientv3.New(clientv3.Config{Endpoints: addrs, TLS: tls, Username: user, Password: "s3cret", Logger: zap.NewNop()})
	must(c.t, err)
	c.t.Cleanup(func() { client.Close() })
	return client
}

func (c *etcdCluster) start(i int) {
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(environ(), etcdConfigVariable+"="+c.configFile(i)), os.Stderr
	must(c.t, errOf(cmd.StdinPipe()))
	must(c.t, cmd.Start())
	c.members[i] = cmd
}

func (c *etcdCluster) stop(i int) {
	if cmd := c.members[i]; cmd != nil {
		_ = cmd.Process.Kill() // fails only if it has exited
		_ = cmd.Wait()
		c.members[i] = nil
	}
}

// leader waits until all three members answer, and returns the one that leads.
func (c *etcdCluster) leader() (leader int) {
	eventually(c.t, "etcd is whole and has a leader", func() (found bool) {
		ctx, cancel := context.WithTimeout(c.t.Context(), 5*time.Second)
		defer cancel()
		for i, addr := range c.addrs {
			status, err := c.admin.Status(ctx, addr)
			if err != nil {
				return false
			}
			if status.Leader == status.Header.MemberId {
				leader, found = i, true
			}
		}
		return found
	})
	return leader
}

// replica is a server that reaches each etcd member through a proxy of its own.
type replica struct {
	*process
	flags []string
	links []*servertest.Proxy
}

func (c *etcdCluster) addReplica() *replica {
	r := &replica{}
	var endpoints []string
	for _, addr := range c.addrs {
		link := servertest.NewProxy(c.t, addr)
		r.links, endpoints = append(r.links, link), append(endpoints, link.Addr())
	}
	r.flags = []string{
		"--etcd-endpoints", strings.Join(endpoints, ","), "--etcd-cacert", c.tls.CertFile,
		"--etcd-cert", c.tls.CertFile, "--etcd-key", c.tls.KeyFile, "--etcd-username", "tenure", "--etcd-password-file", c.password,
	}
	r.process = serve(c.t, r.flags...)
	return r
}

func (r *replica) restart() {
	r.kill()
	r.process = serve(r.t, append(r.flags, "--grpc-listen", r.grpc, "--http-listen", r.http)...)
}
