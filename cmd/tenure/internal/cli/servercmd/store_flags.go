package servercmd

import (
	"github.com/spf13/pflag"

	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	"github.com/tenure-cp/tenure/server"
)

// addStoreFlags adds the flags that say where the data is, for the commands that reach etcd themselves.
func addStoreFlags(flags *pflag.FlagSet, config *server.Config) {
	flags.StringVar(&config.DataDir, "data-dir", "./tenure-data", "where the embedded etcd keeps its data")
	flags.StringSliceVar(&config.EtcdEndpoints, "etcd-endpoints", nil, "the addresses of an etcd cluster, to use in place of the embedded one")
	flags.StringVar(&config.EtcdPrefix, "etcd-prefix", server.DefaultEtcdPrefix, "the prefix of every key in etcd")
	flags.Int64Var(&config.DataQuotaBytes, "data-quota-bytes", 0, "how large the embedded etcd may grow (default 8 GiB)")
	access := &config.EtcdAccess
	flags.StringVar(&access.CACertFile, "etcd-cacert", "", "use TLS to etcd, and trust the CAs in this PEM file")
	flags.StringVar(&access.CertFile, "etcd-cert", "", "the client certificate to show etcd")
	flags.StringVar(&access.KeyFile, "etcd-key", "", "the key of --etcd-cert")
	flags.StringVar(&access.Username, "etcd-username", "", "the etcd user to log in as")
	flags.StringVar(&access.PasswordFile, "etcd-password-file", "", "the file that holds that user's password")
}

// chooseStore leaves config with a data directory or with etcd's endpoints, never both.
func chooseStore(flags *pflag.FlagSet, config *server.Config) error {
	embedded, external := command.OriginOf(flags.Lookup("data-dir")), command.OriginOf(flags.Lookup("etcd-endpoints"))
	switch {
	case len(config.EtcdEndpoints) == 0 || embedded > external:
		config.EtcdEndpoints = nil
	case external > embedded:
		config.DataDir = ""
	default:
		return command.Usagef("--data-dir is for the embedded etcd and --etcd-endpoints for a cluster; give only one of them")
	}
	return nil
}
