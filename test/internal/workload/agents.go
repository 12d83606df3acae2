package workload

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tenure-cp/tenure/agentclient"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
	"github.com/tenure-cp/tenure/test/internal/check"
)

// TTL is every member's, and the shortest that a server accepts.
const TTL = 2 * time.Second

// steadyAgent is never frozen, so that its holds often last for as long as it takes to resume.
const steadyAgent = "blue"

const shardedAgent = check.ShardedAgent

var agents = []struct {
	name    string
	mode    tenurev1.Agent_Mode
	members int
}{
	{"red", tenurev1.Agent_ALL_ACTIVE, 1},
	{steadyAgent, tenurev1.Agent_ALL_ACTIVE, 1},
	{check.SingleAgent, tenurev1.Agent_SINGLE_ACTIVE, 2},
	{shardedAgent, tenurev1.Agent_SHARDED, 2},
}

// CreateAgents creates an agent of each mode, and returns the members that are to run.
func CreateAgents(ctx context.Context, operator *agentclient.Client, seed uint64) ([]Member, error) {
	var members []Member
	for _, agent := range agents {
		settings := &tenurev1.Agent{Name: agent.name, Mode: agent.mode, DrainTimeout: durationpb.New(TTL)}
		if agent.name == shardedAgent && seed%2 == 0 {
			settings.RebalanceDelay, settings.RejoinGrace = durationpb.New(TTL/2), durationpb.New(TTL/2)
		}
		if err := Retry(ctx, func(ctx context.Context) error {
			return errOf(operator.ApplyAgent(ctx, settings, agentclient.ApplyOptions{}))
		}); err != nil {
			return nil, fmt.Errorf("create the agent %s: %w", agent.name, err)
		}
		for range agent.members {
			i := len(members)
			members = append(members, Member{Agent: agent.name, Name: fmt.Sprint(agent.name, "-", i), Seed: seed<<8 + uint64(i)})
		}
	}
	return members, nil
}
