package agentclient_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"
	"google.golang.org/protobuf/proto"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/server/servertest"
)

// meter counts the bytes of the messages that a client receives.
type meter struct{ received atomic.Int64 }

func (*meter) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (*meter) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*meter) HandleConn(context.Context, stats.ConnStats)                       {}

func (m *meter) HandleRPC(_ context.Context, event stats.RPCStats) {
	if payload, ok := event.(*stats.InPayload); ok {
		m.received.Add(int64(payload.WireLength))
	}
}

// gate sees each message of a watch before the library does.
type gate func(*tenurev1.WatchClaimsResponse)

// steeredWatch lets a test change a watch's request, and delay its messages.
type steeredWatch struct {
	grpc.ClientStream
	steer func(*tenurev1.WatchClaimsRequest) gate
	gate  gate
}

func (w *steeredWatch) SendMsg(message any) error {
	if request, ok := message.(*tenurev1.WatchClaimsRequest); ok {
		w.gate = w.steer(request)
	}
	return w.ClientStream.SendMsg(message)
}

func (w *steeredWatch) RecvMsg(message any) error {
	err := w.ClientStream.RecvMsg(message)
	if reply, ok := message.(*tenurev1.WatchClaimsResponse); ok && w.gate != nil {
		w.gate(reply)
	}
	return err
}

func steerWatches(steer func(*tenurev1.WatchClaimsRequest) gate) grpc.DialOption {
	return grpc.WithChainStreamInterceptor(
		func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
			stream, err := open(ctx, desc, conn, method, options...)
			return &steeredWatch{ClientStream: stream, steer: steer}, err
		})
}

// unnumbered makes a server answer as one that knows nothing of numbered configs.
func unnumbered() []grpc.DialOption {
	return []grpc.DialOption{
		steerWatches(func(request *tenurev1.WatchClaimsRequest) gate {
			request.NumberConfigs = false
			return nil
		}),
		intercept("BatchAcquire", func(ctx context.Context, request any, send func(context.Context) error) error {
			request.(*tenurev1.BatchAcquireRequest).NumberConfigs = false
			return send(ctx)
		}),
	}
}

func reportAll(t *testing.T, client *agentclient.Client, all []agentclient.Request) {
	t.Helper()
	facts := make([]agentclient.Facts, len(all))
	for i, request := range all {
		facts[i].Object = request.Object
	}
	must(t, client.ReportObjects(bounded(t), facts))
}

func TestConfigTravelsAndIsKeptOnce(t *testing.T) {
	t.Parallel()
	const objects, configBytes = 600, 4 << 10
	gold, silver := strings.Repeat("g", configBytes), strings.Repeat("s", configBytes)
	for name, server := range map[string]struct {
		options     []grpc.DialOption
		least, most int64 // bytes for each object
	}{
		"numbered":   {nil, 0, configBytes / 4},
		"unnumbered": {unnumbered(), 2 * configBytes, 4 * configBytes},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			address, wanted := servertest.Start(t).GRPCAddr(), requests("web", objects)
			operator := connect(t, address)
			applyGeneral(t, operator, tenurev1.Policy_IMMEDIATE, gold)
			reportAll(t, operator, wanted)

			var traffic meter
			member := join(t, connect(t, address, append(server.options, grpc.WithStatsHandler(&traffic))...), "a")
			results := member.BatchAcquire(bounded(t), wanted)
			wantShared := func(config string) {
				for _, result := range results {
					must(t, result.Err)
					eventually(t, "the config is applied", func() bool { return tierOf(result.Claim.Config()) == config })
					if result.Claim.KeptConfig() != results[0].Claim.KeptConfig() {
						t.Fatalf("%s has a config of its own", result.Claim.Object())
					}
					clear(result.Claim.Config().GetFields()) // which must not reach the next claim
				}
			}
			wantShared(gold)
			applyGeneral(t, operator, tenurev1.Policy_IMMEDIATE, silver)
			wantShared(silver)
			if each := traffic.received.Load() / objects; each < server.least || each > server.most {
				t.Errorf("received %d bytes for each object, want %d to %d", each, server.least, server.most)
			}
		})
	}
}

// Each config comes twice, and together they are more than a reader has to keep.
func TestEveryClaimGetsItsOwnConfigWhenNumbersStartAgain(t *testing.T) {
	t.Parallel()
	const objects, configBytes = 200, 60 << 10
	configOf := func(i int) string { return fmt.Sprint(i/2, strings.Repeat("x", configBytes)) }
	ctx, client := bounded(t), connect(t, servertest.Start(t).GRPCAddr())
	wanted := make([]agentclient.Request, objects)
	for i := range wanted {
		wanted[i].Object = object(fmt.Sprintf("web%03d", i))
		wanted[i].Options = []agentclient.AcquireOption{agentclient.WithConfig(tier(configOf(i)))}
	}
	for i, result := range join(t, client, "a").BatchAcquire(ctx, wanted) {
		must(t, result.Err)
		if tierOf(result.Claim.Config()) != configOf(i) {
			t.Fatalf("claim %d was granted with another's config", i)
		}
	}

	seen := 0
	for event, err := range client.WatchClaims(ctx, agentclient.ClaimFilter{Agent: "a"}) {
		must(t, err)
		if event.Type == agentclient.Synced {
			break
		}
		if !proto.Equal(event.Claim, stored(t, client, wanted[seen].Object.Name)) {
			t.Fatalf("the watch shows claim %d otherwise than a read does", seen)
		}
		clear(event.Claim.GetConfig().GetFields()) // which must not reach the next event
		seen++
	}
	if seen != objects {
		t.Errorf("the watch showed %d claims, want %d", seen, objects)
	}
}
