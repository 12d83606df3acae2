package agentclient

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"github.com/tenure-cp/tenure/agentclient/internal/failover"
	"github.com/tenure-cp/tenure/agentclient/internal/retry"
	"github.com/tenure-cp/tenure/api"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// Object is anything that can be owned. Kind and Name are required.
type Object = api.Object

// Config describes a [Client].
type Config struct {
	// Endpoints are the gRPC addresses of servers that share one store, such as
	// "127.0.0.1:7420". The client uses the first, and moves on when one fails.
	Endpoints []string
	// Logger is told of faults that the client deals with by itself, and of the server's
	// warnings about suspicious input, each at most once an hour. Nil means silence.
	Logger *slog.Logger
	// OnWarning, unless nil, gets those warnings in place of Logger. It must be safe for concurrent use.
	OnWarning func(text string)

	// TLS turns TLS on. So does any of the three PEM files, which are read again for each connection.
	TLS bool
	// CACertFile holds the CAs to trust in place of the system's.
	CACertFile string
	// CertFile and KeyFile hold a client certificate.
	CertFile, KeyFile string
	// TokenFile holds a bearer token, and is read again every few seconds. It needs TLS beyond loopback.
	TokenFile string

	// DialOptions follow the client's own, and so override them.
	DialOptions []grpc.DialOption
}

// Client is a connection to Tenure.
type Client struct {
	conn     *failover.Conn
	log      *logger
	format   *storeFormat
	claims   tenurev1.ClaimServiceClient
	members  tenurev1.MemberServiceClient
	agents   tenurev1.AgentServiceClient
	policies tenurev1.PolicyServiceClient
	objects  tenurev1.ObjectServiceClient

	clockRate float64 // 1 outside the simulator
}

// New checks config and returns a client, which connects on first use.
func New(config Config) (*Client, error) {
	if len(config.Endpoints) == 0 {
		return nil, api.Invalid("endpoints", "is empty; give a server's gRPC address, such as \"127.0.0.1:7420\"")
	}
	for _, endpoint := range config.Endpoints {
		isURL := strings.HasPrefix(endpoint, "http://") || strings.HasPrefix(endpoint, "https://")
		if endpoint == "" || isURL || strings.ContainsAny(endpoint, ", \t\n") {
			return nil, api.Invalid("endpoints", "holds %q, which is not one gRPC address; write HOST:PORT, as in \"127.0.0.1:7420\"", endpoint)
		}
	}
	credentials, err := config.credentialOptions()
	if err != nil {
		return nil, err
	}
	format, log := &storeFormat{}, &logger{}
	log.set(config.Logger)
	own := append(dialDefaults(), grpc.WithChainUnaryInterceptor(format.intercept))
	conn, err := failover.New(slices.Clone(config.Endpoints), slices.Concat(own, credentials, config.warningOptions(log), config.DialOptions))
	if err != nil {
		return nil, err
	}
	return &Client{
		conn:     conn,
		log:      log,
		format:   format,
		claims:   tenurev1.NewClaimServiceClient(conn),
		members:  tenurev1.NewMemberServiceClient(conn),
		agents:   tenurev1.NewAgentServiceClient(conn),
		policies: tenurev1.NewPolicyServiceClient(conn),
		objects:  tenurev1.NewObjectServiceClient(conn),

		clockRate: 1,
	}, nil
}

func dialDefaults() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(api.MaxResponseBytes)),
		// gRPC's own backoff starts at a second, which is half of the shortest lease.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 25 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 200 * time.Millisecond},
			MinConnectTimeout: 3 * time.Second,
		}),
		// Frees the calls of a client that has no heartbeat to notice silence for it.
		// Fixed windows spare the connection the pings with which gRPC would size them.
		grpc.WithStaticStreamWindowSize(1 << 20), grpc.WithStaticConnWindowSize(4 << 20),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
	}
}

// Close ends the connection. Stop the client's members first, so that they can deregister.
func (c *Client) Close() error { return c.conn.Close() }

// Conn returns the connection, for use with the generated stubs. It fails over like the
// client, but never repeats a call that may have reached a server.
func (c *Client) Conn() grpc.ClientConnInterface { return c.conn }

// attempt makes one call that must be answered in time, and leaves an endpoint that stays silent.
func (c *Client) attempt(ctx context.Context, timeout time.Duration, call func(context.Context, grpc.ClientConnInterface) error) error {
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	link := c.conn.Link()
	err := call(bounded, link)
	if err != nil && ended(bounded) != nil && ctx.Err() == nil {
		link.Leave()
	}
	return err
}

// repeatable makes a call that is safe to repeat but may take long. It moves on from an endpoint
// that fails, and not from one that is slow.
func repeatable[Request, Reply any](
	ctx context.Context, c *Client, call func(context.Context, Request, ...grpc.CallOption) (Reply, error), request Request,
) (Reply, error) {
	for left := c.conn.Len(); ; left-- {
		if reply, err := call(ctx, request); left == 0 || !retry.Unanswered(err) || ended(ctx) != nil {
			return reply, translate(ctx, err)
		}
	}
}

// readAttempt is how long a read waits for an endpoint while there is another to try.
const readAttempt = 3 * time.Second

// read makes a call that changes nothing, and gives each endpoint one chance to answer it.
func read[Request, Reply any](
	ctx context.Context, c *Client, call func(context.Context, Request, ...grpc.CallOption) (Reply, error), request Request,
) (Reply, error) {
	for range c.conn.Len() - 1 {
		var reply Reply
		err := c.attempt(ctx, readAttempt, func(ctx context.Context, _ grpc.ClientConnInterface) (err error) {
			reply, err = call(ctx, request)
			return err
		})
		if !retry.Unanswered(err) || ended(ctx) != nil {
			return reply, translate(ctx, err)
		}
	}
	reply, err := call(ctx, request) // with nowhere else to go, a slow server gets all of the caller's time
	if c.conn.Len() == 1 && api.ReasonOf(err) == api.ReasonStoreUnavailable {
		reply, err = call(ctx, request) // a new connection to the one address may reach another replica
	}
	return reply, translate(ctx, err)
}
