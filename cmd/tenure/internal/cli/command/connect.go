package command

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/output"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

const (
	// defaultEndpoint is where "tenure serve" listens unless it is told otherwise.
	defaultEndpoint = "127.0.0.1:7420"
	// policyChangeWait is how long the server may keep a policy change waiting for its objects.
	policyChangeWait = 10 * time.Second
)

// Connection is a command's way to the server.
type Connection struct {
	// Logger takes the client's log. It is nil for a command that keeps none.
	Logger *slog.Logger
	// Interceptors see each unary call of the client, and its answer.
	Interceptors []grpc.UnaryClientInterceptor

	cmd         *cobra.Command
	endpoints   []string
	timeout     time.Duration
	outage      outage
	credentials agentclient.Config // only its fields for TLS and the token

	// unanswered is why the latest call reached no server, if it did not.
	unanswered atomic.Pointer[status.Status]
}

// AddConnectionFlags gives cmd the flags that say how to reach a server.
func AddConnectionFlags(cmd *cobra.Command) *Connection {
	c := Connection{cmd: cmd, outage: outage{cmd: cmd}}
	cmd.Flags().StringSliceVar(&c.endpoints, "endpoints", []string{defaultEndpoint}, "the servers' gRPC addresses")
	cmd.Flags().DurationVar(&c.timeout, "timeout", 10*time.Second, "how long to wait for each answer")
	cmd.Flags().BoolVar(&c.credentials.TLS, "tls", false, "use TLS, and trust the system's CAs unless --cacert is given")
	cmd.Flags().StringVar(&c.credentials.CACertFile, "cacert", "", "use TLS, and trust the CAs in this PEM file")
	cmd.Flags().StringVar(&c.credentials.CertFile, "cert", "", "use TLS, and show this client certificate")
	cmd.Flags().StringVar(&c.credentials.KeyFile, "key", "", "the key of --cert")
	cmd.Flags().StringVar(&c.credentials.TokenFile, "token-file", "", "send the bearer token in this file")
	return &c
}

// Timeout returns how long each call may take.
func (c *Connection) Timeout() time.Duration { return c.timeout }

// Use calls work with a client, and puts what it fails with into the user's terms.
func (c *Connection) Use(work func(*agentclient.Client) error) error {
	if err := RequirePositive("timeout", c.timeout); err != nil {
		return err
	}
	config := c.credentials
	config.Endpoints, config.Logger = c.endpoints, c.Logger
	config.DialOptions = []grpc.DialOption{
		grpc.WithChainUnaryInterceptor(c.Interceptors...),
		grpc.WithChainUnaryInterceptor(c.intercept),
		grpc.WithChainStreamInterceptor(c.outage.intercept),
	}
	if c.Logger == nil { // otherwise the client logs them
		config.OnWarning = c.showWarning
	}
	client, err := agentclient.New(config)
	if err != nil {
		return Usagef("--%w", err) // the message starts with the flag's name
	}
	defer client.Close()
	return c.Explain(work(client))
}

func (c *Connection) showWarning(text string) { c.cmd.PrintErrln("Warning: " + output.Escape(text)) }

// intercept bounds each call rather than the whole command, so that a long list
// does not time out. Silence counts as Unavailable, which makes the client move on.
func (c *Connection) intercept(
	ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	if message, ok := request.(proto.Message); ok {
		if _, err := proto.Marshal(message); err != nil { // gRPC would call this an internal error
			return api.Errorf(api.ReasonInvalidArgument, "an argument or flag cannot be sent (%v); write it in UTF-8", err)
		}
	}
	timeout := c.timeout
	switch request := request.(type) {
	case *tenurev1.AcquireRequest:
		timeout += request.GetWait().AsDuration()
	case *tenurev1.ApplyPoliciesRequest, *tenurev1.DeletePolicyRequest, *tenurev1.ActivatePolicyRequest:
		timeout += policyChangeWait
	}
	deadline := time.Now().Add(timeout)
	bounded, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()

	err := invoke(bounded, method, request, reply, conn, options...)
	if err != nil && !time.Now().Before(deadline) {
		err = status.Errorf(codes.Unavailable, "no answer within the --timeout of %s", c.timeout)
	}
	if status.Code(err) == codes.Unavailable && api.ReasonOf(err) == "" {
		c.unanswered.Store(status.Convert(err))
	} else {
		c.unanswered.Store(nil)
	}
	return err
}

// Explain adds the address and the next step to a failure to connect or to log in. Other errors stay as they are.
func (c *Connection) Explain(err error) error {
	if last := c.unanswered.Load(); last != nil && errors.Is(err, agentclient.ErrUnavailable) {
		if advice := c.adviceOnTLS(last.Message()); advice != "" {
			return fmt.Errorf("cannot connect to %s (%s); %s", strings.Join(c.endpoints, ", "), rootCause(last), advice)
		}
		return c.Unreachable(rootCause(last))
	}
	if api.ReasonOf(err) == api.ReasonUnauthenticated && c.credentials.TokenFile == "" && c.credentials.CertFile == "" {
		return fmt.Errorf("%w (give --token-file, or --cert and --key)", err)
	}
	return err
}

// rootCause finds the system's own words, such as "connection refused", behind several layers of gRPC's.
func rootCause(s *status.Status) string {
	layers := strings.Split(s.Message(), ": ")
	return strings.Trim(layers[len(layers)-1], `"\`)
}

// FromStub gives the error of a generated stub the form that the client's own calls return.
func FromStub(err error) error {
	if refusal, ok := api.AsError(err); ok {
		return refusal
	}
	if status.Code(err) == codes.Unavailable {
		return agentclient.ErrUnavailable
	}
	return err
}

// Unreachable returns the error for servers that do not answer.
func (c *Connection) Unreachable(cause string) error {
	return fmt.Errorf("cannot reach a server at %s (%s); start one with 'tenure serve', or set --endpoints or %s",
		strings.Join(c.endpoints, ", "), cause, VariableFor("endpoints"))
}

// Probe fails if no server answers a read. It goes before a call that would wait for one for ever.
func Probe(ctx context.Context, client *agentclient.Client) error {
	_, err := client.GetClaim(ctx, api.Object{Kind: "Probe", Name: "tenure"})
	return err
}
