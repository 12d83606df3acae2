package cli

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
	"github.com/tenure-cp/tenure/server"
)

// connection is a command's way to the server.
type connection struct {
	cmd         *cobra.Command
	endpoints   []string
	timeout     time.Duration
	outage      outage
	credentials agentclient.Config // only its fields for TLS and the token
	logger      *slog.Logger       // nil for a command that keeps no log

	// unanswered is why the latest call reached no server, if it did not.
	unanswered atomic.Pointer[status.Status]
}

func addConnectionFlags(cmd *cobra.Command) *connection {
	c := connection{cmd: cmd, outage: outage{cmd: cmd}}
	cmd.Flags().StringSliceVar(&c.endpoints, "endpoints", []string{server.DefaultGRPCListen}, "the servers' gRPC addresses")
	cmd.Flags().DurationVar(&c.timeout, "timeout", 10*time.Second, "how long to wait for each answer")
	cmd.Flags().BoolVar(&c.credentials.TLS, "tls", false, "use TLS, and trust the system's CAs unless --cacert is given")
	cmd.Flags().StringVar(&c.credentials.CACertFile, "cacert", "", "use TLS, and trust the CAs in this PEM file")
	cmd.Flags().StringVar(&c.credentials.CertFile, "cert", "", "use TLS, and show this client certificate")
	cmd.Flags().StringVar(&c.credentials.KeyFile, "key", "", "the key of --cert")
	cmd.Flags().StringVar(&c.credentials.TokenFile, "token-file", "", "send the bearer token in this file")
	return &c
}

// use calls work with a client, and puts what it fails with into the user's terms.
func (c *connection) use(work func(*agentclient.Client) error) error {
	if err := requirePositive("timeout", c.timeout); err != nil {
		return err
	}
	config := c.credentials
	config.Endpoints, config.Logger = c.endpoints, c.logger
	config.DialOptions = []grpc.DialOption{grpc.WithChainUnaryInterceptor(c.intercept), grpc.WithChainStreamInterceptor(c.outage.intercept)}
	if c.logger == nil { // otherwise the client logs them
		config.OnWarning = c.showWarning
	}
	client, err := agentclient.New(config)
	if err != nil {
		return usagef("--%w", err) // the message starts with the flag's name
	}
	defer client.Close()
	return c.explain(work(client))
}

func (c *connection) showWarning(text string) { c.cmd.PrintErrln("Warning: " + output.Escape(text)) }

// intercept bounds each call rather than the whole command, so that a long list
// does not time out. Silence counts as Unavailable, which makes the client move on.
func (c *connection) intercept(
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
		timeout += settleWait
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

func (c *connection) explain(err error) error {
	if last := c.unanswered.Load(); last != nil && errors.Is(err, agentclient.ErrUnavailable) {
		if advice := c.adviceOnTLS(last.Message()); advice != "" {
			return fmt.Errorf("cannot connect to %s (%s); %s", strings.Join(c.endpoints, ", "), rootCause(last), advice)
		}
		return c.unreachable(rootCause(last))
	}
	if api.ReasonOf(err) == api.ReasonUnauthenticated && c.credentials.TokenFile == "" && c.credentials.CertFile == "" {
		return fmt.Errorf("%w (give --token-file, or --cert and --key)", err)
	}
	return err
}

// adviceOnTLS gives the next step if a server is there, and the two ends disagree. gRPC passes on only the failure's text.
func (c *connection) adviceOnTLS(failure string) string {
	plain := !c.credentials.TLS && c.credentials.CACertFile == "" && c.credentials.CertFile == ""
	switch {
	case strings.Contains(failure, "x509: "):
		return "give --cacert the CA that signed the server's certificate, and --endpoints a name that is in it"
	case strings.Contains(failure, "remote error: tls: "):
		return "give a --cert that is current, and signed by the server's --tls-client-ca"
	case strings.Contains(failure, "does not look like a TLS handshake"):
		return "the server has no TLS, so leave out --tls, --cacert and --cert"
	case plain && strings.Contains(failure, "error reading server preface"):
		return "if the server has TLS, give --cacert or --tls; otherwise check that --endpoints names its gRPC port"
	default:
		return ""
	}
}

// rootCause finds the system's own words, such as "connection refused", behind several layers of gRPC's.
func rootCause(s *status.Status) string {
	layers := strings.Split(s.Message(), ": ")
	return strings.Trim(layers[len(layers)-1], `"\`)
}

// fromStub gives the error of a generated stub the form that the client's own calls return.
func fromStub(err error) error {
	if refusal, ok := api.AsError(err); ok {
		return refusal
	}
	if status.Code(err) == codes.Unavailable {
		return agentclient.ErrUnavailable
	}
	return err
}

func (c *connection) unreachable(cause string) error {
	return fmt.Errorf("cannot reach a server at %s (%s); start one with 'tenure serve', or set --endpoints or %s",
		strings.Join(c.endpoints, ", "), cause, variableFor("endpoints"))
}

// probe fails if no server answers a read. It goes before a call that would wait for one for ever.
func probe(ctx context.Context, client *agentclient.Client) error {
	_, err := client.GetClaim(ctx, api.Object{Kind: "Probe", Name: "tenure"})
	return err
}
