package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tenure-cp/tenure/store"
)

// The values that a [Config]'s empty fields stand for.
const (
	DefaultGRPCListen       = "127.0.0.1:7420"
	DefaultHTTPListen       = "127.0.0.1:7421"
	DefaultEtcdPrefix       = store.DefaultPrefix
	DefaultCompaction       = 5 * time.Minute
	DefaultHistoryRetention = time.Hour
)

// Config says where a server listens and keeps its data. It needs either DataDir or EtcdEndpoints.
type Config struct {
	// GRPCListen and HTTPListen are addresses in the form host:port. Port 0 picks a free one.
	GRPCListen string
	HTTPListen string
	// Insecure allows listening beyond loopback without TLS, or without AuthConfigFile.
	Insecure bool

	// TLSCertFile and TLSKeyFile put TLS on both ports, and TLSClientCAFile verifies
	// clients' certificates. They are PEM files, which are read again when they change.
	TLSCertFile, TLSKeyFile, TLSClientCAFile string
	// AuthConfigFile binds identities to roles. Without it, every caller is an operator.
	AuthConfigFile string
	// AllowedHosts are further names, such as "*.example.org", that HTTP is served under without AuthConfigFile.
	AllowedHosts []string
	// AuditLogFile gets a line of JSON for each operator's action, preemption and denied call. "-" is stdout, and empty is none.
	AuditLogFile string

	// DataDir holds the embedded etcd's data.
	DataDir string
	// DataQuotaBytes is how large the embedded etcd's database may grow. Zero means 8 GiB.
	DataQuotaBytes int64
	// Cluster joins the embedded etcd to those of other replicas.
	Cluster Cluster
	// EtcdEndpoints name an etcd cluster to use in place of the embedded one.
	EtcdEndpoints []string
	// EtcdAccess holds the TLS files and the login for that cluster.
	EtcdAccess EtcdAccess
	// EtcdPrefix starts every key. Servers that share a cluster and a prefix are replicas.
	EtcdPrefix string
	// KeepFormat leaves the store in format 1, so that a release that knows no other can still open it.
	KeepFormat bool

	// Compaction is how much of etcd's history is kept, for watches to resume from.
	Compaction time.Duration
	// NoCompaction leaves compacting to whoever else uses the etcd cluster.
	NoCompaction bool

	// MaxClaimsPerAgent and MaxMembersPerAgent limit what one agent can have. Zero means no limit.
	MaxClaimsPerAgent  int
	MaxMembersPerAgent int
	// Limits protect this replica from overload.
	Limits Limits

	// HistoryRetention is how long a free claim's history is kept.
	HistoryRetention time.Duration
	// OTLPEndpoint is the URL of a collector that takes traces as OTLP over gRPC. Empty sends none.
	OTLPEndpoint string
	// Pprof serves Go's profiles at /debug/pprof/, to operators.
	Pprof bool
	// Logger gets the server's log. Nil discards it.
	Logger *slog.Logger
}

func (c Config) withDefaults() Config {
	c.GRPCListen = cmp.Or(c.GRPCListen, DefaultGRPCListen)
	c.HTTPListen = cmp.Or(c.HTTPListen, DefaultHTTPListen)
	c.AllowedHosts = slices.Clone(c.AllowedHosts)
	c.Cluster.Peers = slices.Clone(c.Cluster.Peers)
	c.EtcdEndpoints = slices.Clone(c.EtcdEndpoints)
	c.EtcdPrefix = cmp.Or(c.EtcdPrefix, DefaultEtcdPrefix)
	c.HistoryRetention = cmp.Or(c.HistoryRetention, DefaultHistoryRetention)
	c.Compaction = cmp.Or(c.Compaction, DefaultCompaction)
	if c.NoCompaction {
		c.Compaction = 0
	}
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c
}

func (c Config) embedsEtcd() bool { return len(c.EtcdEndpoints) == 0 }

// validate names the flags of "tenure serve" in its errors, since that is where most configs come from.
func (c Config) validate() error {
	switch {
	case c.embedsEtcd() && c.DataDir == "":
		return errors.New("there is nowhere to keep data; give --data-dir or --etcd-endpoints")
	case !c.embedsEtcd() && c.DataDir != "":
		return errors.New("--data-dir is for the embedded etcd, which --etcd-endpoints replaces; give only one of them")
	case slices.ContainsFunc(c.EtcdEndpoints, func(e string) bool { return e == "" || e != strings.TrimSpace(e) }):
		return fmt.Errorf("--etcd-endpoints %q has an empty entry or stray spaces; write host:port,host:port", strings.Join(c.EtcdEndpoints, ","))
	case c.embedsEtcd() && c.NoCompaction:
		return errors.New("--no-compaction is for an etcd that something else compacts, and nothing else uses the embedded one; leave it out")
	case min(c.Compaction.Nanoseconds(), c.DataQuotaBytes, int64(c.MaxClaimsPerAgent), int64(c.MaxMembersPerAgent)) < 0:
		return errors.New("--compaction, --data-quota-bytes, --max-claims-per-agent and --max-members-per-agent cannot be negative")
	case c.HistoryRetention < 0:
		return fmt.Errorf("--history-retention %s is negative; give a duration such as 1h", c.HistoryRetention)
	}
	return cmp.Or(c.Limits.validate(), c.validateCollector(), c.validateCluster(), c.EtcdAccess.validate(c.EtcdEndpoints),
		c.validateSecurity(), c.validateListen(grpcFlag, c.GRPCListen), c.validateListen(httpFlag, c.HTTPListen))
}

func (c Config) validateListen(flag, addr string) error {
	host, port, err := net.SplitHostPort(addr)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("%s %q is not an address; write host:port, with a port from 0 to 65535", flag, addr)
	}
	if !c.mayLeaveLoopback() && !isLoopback(host) {
		return fmt.Errorf("%s %q is beyond loopback, where others could take claims or read tokens; give --tls-cert, --tls-key and --auth-config, or accept that with --insecure", flag, addr)
	}
	return nil
}

// onlyLoopback reports whether no other machine or container can reach the server.
func (c Config) onlyLoopback() bool {
	grpcHost, _, _ := net.SplitHostPort(c.GRPCListen) // Both addresses are valid.
	httpHost, _, _ := net.SplitHostPort(c.HTTPListen)
	return isLoopback(grpcHost) && isLoopback(httpHost)
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && ip.IsLoopback())
}
