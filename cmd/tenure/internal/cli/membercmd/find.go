package membercmd

import (
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/tenure-cp/tenure/agentclient"
	"github.com/tenure-cp/tenure/api"
	"github.com/tenure-cp/tenure/cmd/tenure/internal/cli/command"
	tenurev1 "github.com/tenure-cp/tenure/gen/tenure/v1"
)

// FindByName looks a member up by name. A name has one record, since one that returns replaces the old.
func FindByName(ctx context.Context, client *agentclient.Client, agent, name string) (*tenurev1.Member, error) {
	if err := api.ValidateAgentName("the member's agent", agent); err != nil {
		return nil, err
	}
	for member, err := range client.ListMembers(ctx, agentclient.MemberFilter{Agent: agent}) {
		if err != nil || member.GetName() == name {
			return member, err
		}
	}
	return nil, fmt.Errorf("agent %q has no member named %q; 'tenure member list --agent %[1]s' shows its members", agent, name)
}

func getMember(ctx context.Context, client *agentclient.Client, argument string) (*tenurev1.Member, error) {
	if agent, name, byName := strings.Cut(argument, "/"); byName {
		return FindByName(ctx, client, agent, name)
	}
	if member, err := FindByUID(ctx, client, "", argument); member != nil || err != nil {
		return member, err
	}
	return nil, fmt.Errorf("no member has the uid %q; write AGENT/NAME, or find the uid with 'tenure member list'", argument)
}

// FindByUID looks among an agent's members, or all if agent is empty. It returns nil if there is none.
func FindByUID(ctx context.Context, client *agentclient.Client, agent, uid string) (*tenurev1.Member, error) {
	if uid == "" {
		return nil, nil
	}
	for member, err := range client.ListMembers(ctx, agentclient.MemberFilter{Agent: agent}) {
		if err != nil || member.GetUid() == uid {
			return member, err
		}
	}
	return nil, nil
}

// Names completes AGENT/NAME.
func Names(ctx context.Context, client *agentclient.Client, typed string) iter.Seq[string] {
	agent, _, complete := strings.Cut(typed, "/")
	if !complete {
		agent = ""
	}
	return command.NamesOf(client.ListMembers(ctx, agentclient.MemberFilter{Agent: agent}), Format)
}

// UIDs completes the uid of a member.
func UIDs(ctx context.Context, client *agentclient.Client, _ string) iter.Seq[string] {
	return command.NamesOf(client.ListMembers(ctx, agentclient.MemberFilter{}), (*tenurev1.Member).GetUid)
}
