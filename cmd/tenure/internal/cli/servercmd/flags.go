package servercmd

import (
	"cmp"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tenure-cp/tenure/server"
)

func addLimitFlags(flags *pflag.FlagSet, limits *server.Limits) {
	flags.Float64Var(&limits.CallerRate, "caller-rate", 0, "how many calls or batch items each caller may send in a second (default no limit)")
	flags.IntVar(&limits.CallerBurst, "caller-burst", 0, "how many of those may come at once (default a second's worth)")
	flags.IntVar(&limits.MaxInFlight, "max-in-flight", server.DefaultMaxInFlight, "how much work runs at once, in batch items")
	flags.IntVar(&limits.MaxWatches, "max-watches", server.DefaultMaxWatches, "how many watches may be open")
	flags.IntVar(&limits.MaxWaits, "max-waits", server.DefaultMaxWaits, "how many acquires with a wait may be open")
}

func addClusterFlags(flags *pflag.FlagSet, cluster *server.Cluster) {
	flags.StringVar(&cluster.Node, "node", "", "this server's name in --peers")
	flags.StringSliceVar(&cluster.Peers, "peers", nil, "every node of a cluster of embedded etcds, this one too, as NAME=HOST:PORT")
	flags.StringVar(&cluster.Listen, "peer-listen", "", "the address for the other nodes (default this node's own in --peers)")
	flags.StringVar(&cluster.CertFile, "peer-cert", "", "a PEM file with the certificate that this node shows the others")
	flags.StringVar(&cluster.KeyFile, "peer-key", "", "a PEM file with the key of --peer-cert")
	flags.StringVar(&cluster.CACertFile, "peer-cacert", "", "a PEM file with the authorities that sign the nodes' certificates, and no others")
}

func addTelemetryFlags(flags *pflag.FlagSet, config *server.Config) {
	flags.StringVar(&config.OTLPEndpoint, "otlp-endpoint", "", "send traces to the OTLP/gRPC collector at this URL (default $OTEL_EXPORTER_OTLP_ENDPOINT)")
	flags.BoolVar(&config.Pprof, "pprof", false, "serve Go's profiles at /debug/pprof/")
}

// standardCollector returns the collector that OpenTelemetry's own variables name, if any. They are
// often set for all of a cluster's programs, so a protocol that the server lacks does not stop it.
func standardCollector(log *slog.Logger) string {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	collector, protocol := setting("ENDPOINT"), cmp.Or(setting("PROTOCOL"), "grpc")
	if collector == "" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || os.Getenv("OTEL_TRACES_EXPORTER") == "none" {
		return ""
	}
	if protocol != "grpc" {
		log.Warn("sending no traces, since the server speaks OTLP only over gRPC; give --otlp-endpoint", "protocol", protocol)
		return ""
	}
	return collector
}

func addSecurityFlags(flags *pflag.FlagSet, config *server.Config) {
	flags.StringVar(&config.TLSCertFile, "tls-cert", "", "a PEM file with the certificate for both ports")
	flags.StringVar(&config.TLSKeyFile, "tls-key", "", "a PEM file with the key of --tls-cert")
	flags.StringVar(&config.TLSClientCAFile, "tls-client-ca", "", "a PEM file with the authorities that sign clients' certificates")
	flags.StringVar(&config.AuthConfigFile, "auth-config", "", "a YAML file that binds identities to roles (default: every caller is an operator)")
	flags.StringSliceVar(&config.AllowedHosts, "allowed-hosts", nil, "more host names to answer HTTP under, without --auth-config")
	flags.StringVar(&config.AuditLogFile, "audit-log", "", "a file for a JSON line on each operator's action, preemption and denied call; - is stdout")
	flags.BoolVar(&config.Insecure, "insecure", false, "allow listening beyond loopback without TLS or without --auth-config")
}
