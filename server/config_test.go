package server

import (
	"strings"
	"testing"
)

func TestNewChecksTheConfig(t *testing.T) {
	for _, c := range []struct {
		name string
		cfg  Config
		want string // in the error; empty if there is none
	}{
		{"defaults", Config{DataDir: "d"}, ""},
		{"loopback by other names", Config{DataDir: "d", GRPCListen: "localhost:0", HTTPListen: "[::1]:0"}, ""},
		{"every interface, allowed", Config{DataDir: "d", GRPCListen: ":7420", Insecure: true}, ""},
		{"no host", Config{DataDir: "d", GRPCListen: ":7420"}, "--insecure"},
		{"every interface", Config{DataDir: "d", HTTPListen: "0.0.0.0:7421"}, `--http-listen "0.0.0.0:7421" is beyond loopback`},
		{"every IPv6 interface", Config{DataDir: "d", GRPCListen: "[::]:7420"}, "--insecure"},
		{"host name", Config{DataDir: "d", GRPCListen: "localhost.example:7420"}, "--insecure"},
		{"port alone", Config{DataDir: "d", GRPCListen: "7420"}, "write host:port"},
		{"port too high", Config{DataDir: "d", GRPCListen: "127.0.0.1:74200"}, "65535"},
		{"no store", Config{}, "--data-dir or --etcd-endpoints"},
		{"two stores", Config{DataDir: "d", EtcdEndpoints: []string{"127.0.0.1:2379"}}, "only one"},
		{"empty endpoint", Config{EtcdEndpoints: []string{"127.0.0.1:2379", ""}}, "empty entry"},
		{"two clusters", Config{EtcdEndpoints: []string{"127.0.0.1:2379"}, Cluster: Cluster{Peers: []string{"a"}}}, "--peers makes a cluster"},
		{"node in format 1", Config{DataDir: "d", KeepFormat: true, Cluster: Cluster{Peers: []string{"a"}}}, "--keep-format"},
		{"node alone", Config{DataDir: "d", Cluster: Cluster{Node: "a"}}, "--peers"},
		{"clients as peers", Config{DataDir: "d", TLSClientCAFile: "ca", Cluster: Cluster{CACertFile: "ca"}}, "an authority of their own"},
		{"negative retention", Config{DataDir: "d", HistoryRetention: -1}, "--history-retention"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := New(c.cfg)
			if (err == nil) != (c.want == "") || (err != nil && !strings.Contains(err.Error(), c.want)) {
				t.Errorf("New = %v, want %q", err, c.want)
			}
		})
	}
}
