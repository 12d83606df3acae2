package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/gen"
	"github.com/tenure-cp/tenure/store/embedded"
)

const bindings = `
bindings:
  - {role: operator, tokens: [operator], commonNames: [admin], spiffeIDs: ["spiffe://example.org/admin"]}
  - {role: reader, tokens: [reader]}
  - {role: reporter, tokens: [reporter], clusters: [default]}
  - {role: agent, tokens: [agent], agents: [a], clusters: [default], namespaces: [prod, ""]}
  - {role: agent, tokens: [agent, rival], agents: [b], preempt: true}
  - {role: editor, tokens: [editor], namespaces: [prod]}
  - {role: editor, tokens: [bridge], namespaces: ["*"], clusters: [eu], agents: [a]}
`

func secretOf(holder string) string { return "the-secret-token-of-" + holder }

func guardedConfig(t *testing.T, ca authority) Config {
	dir := t.TempDir()
	cfg := Config{
		GRPCListen: freePort, HTTPListen: freePort, AuthConfigFile: filepath.Join(dir, "auth.yaml"),
		TLSCertFile: filepath.Join(dir, "tls.crt"), TLSKeyFile: filepath.Join(dir, "tls.key"), TLSClientCAFile: filepath.Join(dir, "ca.crt"),
	}
	ca.install(t, cfg)
	lines := []string{"tokens:"}
	for _, holder := range []string{"operator", "reader", "reporter", "agent", "rival", "admin", "editor", "bridge"} {
		write(t, filepath.Join(dir, holder), secretOf(holder)+"\n")
		lines = append(lines, "  - {name: "+holder+", file: "+holder+"}")
	}
	write(t, cfg.AuthConfigFile, strings.Join(lines, "\n")+bindings)
	return cfg
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// guarded is a server with TLS and roles.
type guarded struct {
	t      *testing.T
	cfg    Config
	ca     authority
	log    *logBuffer
	server *Server
}

func newGuarded(t *testing.T) guarded {
	etcd := must(embedded.Start(t.Context(), embedded.Config{Dir: t.TempDir(), Listen: freePort, UnsafeNoSync: true}))(t)
	t.Cleanup(etcd.Close)
	w := guarded{t: t, ca: newAuthority(t), log: &logBuffer{}}
	w.cfg = guardedConfig(t, w.ca)
	w.cfg.AuditLogFile = filepath.Join(t.TempDir(), "audit.log")
	w.cfg.EtcdEndpoints = []string{etcd.Endpoint()}
	w.cfg.Logger = slog.New(slog.NewTextHandler(w.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	return w.replica()
}

func (w guarded) replica() guarded {
	w.server, _ = start(w.t, w.cfg)
	return w
}

// visitor calls a server through both of its ports.
type visitor struct {
	guarded
	conn    *grpc.ClientConn
	http    *http.Client
	headers []string // in pairs
}

func (w guarded) withCertificate(certificate tls.Certificate, headers ...string) visitor {
	config := &tls.Config{
		RootCAs:              x509.NewCertPool(),
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil },
	}
	config.RootCAs.AddCert(w.ca.Leaf)
	v := visitor{guarded: w, headers: headers, http: &http.Client{Transport: &http.Transport{TLSClientConfig: config}}}
	v.conn = must(grpc.NewClient(w.server.GRPCAddr(), grpc.WithTransportCredentials(credentials.NewTLS(config))))(w.t)
	w.t.Cleanup(func() {
		v.conn.Close()
		v.http.CloseIdleConnections()
	})
	return v
}

func (w guarded) sending(headers ...string) visitor {
	return w.withCertificate(tls.Certificate{}, headers...)
}

func (w guarded) as(holder string) visitor {
	return w.sending("authorization", "Bearer "+secretOf(holder))
}

// rpcs holds every method of the API, by its bare name.
var rpcs = sync.OnceValue(func() map[string]protoreflect.MethodDescriptor {
	found := map[string]protoreflect.MethodDescriptor{}
	protoregistry.GlobalFiles.RangeFilesByPackage("tenure.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			for methods, j := file.Services().Get(i).Methods(), 0; j < methods.Len(); j++ {
				found[string(methods.Get(j).Name())] = methods.Get(j)
			}
		}
		return true
	})
	return found
})

// routes holds each method's verb and path.
var routes = sync.OnceValue(func() map[string][2]string {
	var spec struct {
		Paths map[string]map[string]struct{ OperationID string }
	}
	if err := json.Unmarshal([]byte(gen.OpenAPI()), &spec); err != nil {
		panic(err)
	}
	found := map[string][2]string{}
	for path, verbs := range spec.Paths {
		for verb, operation := range verbs {
			name := operation.OperationID[strings.LastIndex(operation.OperationID, "_")+1:]
			found[name] = [2]string{strings.ToUpper(verb), strings.ReplaceAll(path, "{name}", "none")}
		}
	}
	return found
})

// open starts a gRPC call, and returns a function that gives its next reply as JSON.
func (v visitor) open(ctx context.Context, name, body string) (next func() (string, error)) {
	method := rpcs()[name]
	request := dynamicpb.NewMessage(method.Input())
	if err := protojson.Unmarshal([]byte(cmp.Or(body, "{}")), request); err != nil {
		v.t.Fatal(err)
	}
	stream := must(v.conn.NewStream(metadata.AppendToOutgoingContext(ctx, v.headers...),
		&grpc.StreamDesc{ServerStreams: method.IsStreamingServer()}, "/"+string(method.Parent().FullName())+"/"+name))(v.t)
	if err := stream.SendMsg(request); err != nil && !errors.Is(err, io.EOF) {
		v.t.Fatal(err)
	}
	return func() (string, error) {
		reply := dynamicpb.NewMessage(method.Output())
		err := stream.RecvMsg(reply)
		return strings.ReplaceAll(protojson.MarshalOptions{}.Format(reply), " ", ""), err
	}
}

func (v visitor) call(name, body string) (string, error) {
	ctx, cancel := context.WithCancel(v.t.Context())
	defer cancel()
	return v.open(ctx, name, body)()
}

func (v visitor) fetch(verb, path, body string) api.Reason {
	request := must(http.NewRequestWithContext(v.t.Context(), verb, "https://"+v.server.HTTPAddr()+path, strings.NewReader(body)))(v.t)
	for i := 0; i < len(v.headers); i += 2 {
		request.Header.Add(v.headers[i], v.headers[i+1])
	}
	return reasonIn(v.t, must(v.http.Do(request))(v.t)) //nolint:bodyclose // reasonIn closes it
}

func reasonIn(t *testing.T, reply *http.Response) api.Reason {
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusOK {
		return ""
	}
	var failure struct{ Details []struct{ Reason api.Reason } }
	if err := json.NewDecoder(reply.Body).Decode(&failure); err != nil || len(failure.Details) == 0 {
		t.Fatalf("%s came without a reason: %v", reply.Status, err)
	}
	return failure.Details[0].Reason
}

// expect makes a call by gRPC and by REST. An empty want stands for getting past the checks of identity and role.
func (v visitor) expect(name, body string, want api.Reason) {
	v.t.Helper()
	_, err := v.call(name, body)
	if err != nil && api.ReasonOf(err) == "" {
		v.t.Fatalf("%s: %v", name, err)
	}
	for port, got := range map[string]api.Reason{"gRPC": api.ReasonOf(err), "REST": v.fetch(routes()[name][0], routes()[name][1], body)} {
		if got != want && (want != "" || got == denied || got == unknown) {
			v.t.Errorf("%s %s by %s with %q: got %q, want %q", name, body, port, v.headers, got, want)
		}
	}
}

// field makes a call that must work, and returns the first text field of that name in its reply.
func (v visitor) field(name, body, key string) string {
	v.t.Helper()
	_, rest, _ := strings.Cut(must(v.call(name, body))(v.t), `"`+key+`":"`)
	value, _, _ := strings.Cut(rest, `"`)
	return value
}
