package embedded

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/rafthttp"
)

const (
	statePath = "/tenure/state"
	joinPath  = "/tenure/join"
)

// openPort serves the peers. It opens before etcd runs, since the nodes must agree on how to start it.
func (n *node) openPort() error {
	address := n.cfg.Cluster.urlOf(cmp.Or(n.cfg.Cluster.Listen, n.self.Address))
	info := n.cfg.Cluster.tlsInfo()
	roundTripper, err := transport.NewTransport(info, callTimeout)
	if err != nil {
		return err
	}
	roundTripper.DisableKeepAlives = true
	n.client = &http.Client{Transport: roundTripper, Timeout: callTimeout}
	listener, err := rafthttp.NewListener(*address, &info)
	if err != nil {
		return fmt.Errorf("cannot listen for peers on %s: %w; stop the program that has the port, or choose another address with --peer-listen", address.Host, err)
	}
	n.port = &http.Server{Handler: n, ErrorLog: slog.NewLogLogger(n.cfg.Logger.Handler(), slog.LevelDebug)}
	n.serving.Go(func() { _ = n.port.Serve(listener) }) // It returns once the port is closed.
	return nil
}

func (n *node) closePort() {
	_ = n.port.Close() // Its only error is the listener's, and nothing is left to send.
	n.serving.Wait()
}

// ServeHTTP answers a peer.
func (n *node) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	n.mu.Lock()
	server, etcdHandler := n.server, n.etcdHandler
	n.mu.Unlock()
	switch path := r.URL.Path; {
	case r.Header.Get("Origin") != "": // A web page can reach a port on loopback.
		http.Error(w, "this port is for the nodes of the cluster", http.StatusBadRequest)
	case path == statePath:
		reply(w, n.describe())
	case server == nil:
		http.Error(w, "its etcd has not started", http.StatusServiceUnavailable)
	case path == joinPath:
		n.serveJoin(w, r, server)
	case path == "/members":
		serveMembers(w, r, server, etcdHandler)
	default:
		etcdHandler.ServeHTTP(w, r)
	}
}

func (n *node) serveJoin(w http.ResponseWriter, r *http.Request, server *etcdserver.EtcdServer) {
	var request joinRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil || request.ID == 0 {
		http.Error(w, "the request names no node and ID", http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
	defer cancel()
	members, err := n.admit(ctx, server, request)
	if err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	reply(w, members)
}

// serveMembers gives only a current list. A learner takes its ID from the first peer that answers,
// and one that lags would give it that of its former member, whose votes it has forgotten.
func serveMembers(w http.ResponseWriter, r *http.Request, server *etcdserver.EtcdServer, etcdHandler http.Handler) {
	ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
	defer cancel()
	if err := catchUp(ctx, server); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	etcdHandler.ServeHTTP(w, r)
}

func reply[T any](w http.ResponseWriter, value T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // A peer that hears nothing asks again.
}
